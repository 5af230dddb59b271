"""A connection to beanstalkd, for the source and the sink.

greenstalk makes the single calls. It has no pipelining, so runs of commands go straight to its socket.
"""

import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

import greenstalk

from agent.blocking import BlockingCalls
from agent.config.values import split_address

T = TypeVar("T")

_LONGEST_REPLY = 224
_READ_BYTES = 64 << 10


class Session:
    """Blocks. After any exception it is of no more use."""

    def __init__(self, link: socket.socket, tube: str) -> None:
        self._link = link
        self.client = greenstalk.Client(link, encoding=None, use=tube, watch=tube)
        stats = self.client.stats()
        self.server_id = str(stats["id"])  # new each time that the server starts
        self.hostname = str(stats["hostname"])
        self.max_job_bytes = stats["max-job-size"]
        # Each reader takes all the replies to its own commands, so neither buffers the other's.
        self._reader = link.makefile("rb", _READ_BYTES)

    def send(self, commands: Sequence[bytes]) -> None:
        """Either the commands or their replies must fit the socket's buffers, or both ends would wait."""
        rest = memoryview(b"".join(commands))
        while rest:  # unlike in `sendall`, the timeout starts again whenever the server takes some
            rest = rest[self._link.send(rest) :]

    def reply(self) -> bytes:
        line = self._reader.readline(_LONGEST_REPLY)
        if not line.endswith(b"\r\n"):
            raise ConnectionError("the server closed the connection")
        return line[:-2]

    def body(self, size: int) -> bytes:
        data = self._reader.read(size + 2)
        if len(data) < size + 2:
            raise ConnectionError("the server closed the connection")
        return data[:-2]

    def close(self) -> None:
        self._reader.close()
        self.client.close()


class Connection:
    """Lends a session to calls on a thread of its own, and connects when it has none."""

    def __init__(self, server: str, tube: str, timeout: float) -> None:
        self._address = split_address(server)
        self._tube = tube
        self._timeout = timeout
        self._calls = BlockingCalls()
        self._link: socket.socket | None = None
        self._session: Session | None = None

    async def run(self, call: Callable[[Session], T]) -> T:
        """Every failure is an OSError, and ends the session, as does being cancelled."""
        results: list[T] = []
        try:
            await self._calls.run(lambda: results.append(self._call(call)))
        except BaseException:
            self._interrupt()
            raise
        return results.pop()

    def close(self) -> None:
        """The server puts the jobs that were reserved here back in their tube."""
        self._interrupt()
        self._calls.stop(self._disconnect)

    def _call(self, call: Callable[[Session], T]) -> T:
        try:
            return call(self._session or self._connect())
        except Exception as error:
            self._disconnect()
            if isinstance(error, TimeoutError):
                raise ConnectionError(f"no answer in {self._timeout:g}s") from None
            # greenstalk asserts that replies are whole.
            if isinstance(error, greenstalk.Error | AssertionError | ValueError | KeyError):
                raise ConnectionError(f"not the answer expected of beanstalkd: {error!r:.100}") from None
            raise

    def _connect(self) -> Session:
        self._link = socket.create_connection(self._address, self._timeout)
        self._link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._session = Session(self._link, self._tube)
        return self._session

    def _interrupt(self) -> None:
        if link := self._link:
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def _disconnect(self) -> None:
        self._interrupt()
        for part in self._session, self._link:
            if part:
                part.close()
        self._session = self._link = None
