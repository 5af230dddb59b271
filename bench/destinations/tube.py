"""A tube on a beanstalkd that keeps a binlog."""

import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bench.errors import TrialFailed
from tests.servers.beanstalkd import TUBE, Beanstalkd

_JOBS_AT_ONCE = 1000


class Tube:
    def __init__(self) -> None:
        with ExitStack() as stack:
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="tailrace-binlog-"))
            self._server = stack.enter_context(Beanstalkd(directory))
            self._stack = stack.pop_all()
        self.settings: dict[str, object] = {"type": "beanstalk", "server": self._server.address, "tube": TUBE}

    def arrivals(self) -> Iterator[list[bytes]]:
        """Takes many jobs in each round trip, which a client library does not."""
        left = self._server.count(states=("ready",))
        with (
            socket.create_connection(("127.0.0.1", self._server.port)) as line,
            line.makefile("rb") as replies,
        ):

            def expect(word: bytes) -> list[bytes]:
                if not (reply := replies.readline()).startswith(word):
                    raise TrialFailed(f"the tube could not be read back: {reply!r}")
                return reply.split()[1:]

            line.sendall(b"watch %b\r\n" % TUBE.encode())
            expect(b"WATCHING")
            while count := min(left, _JOBS_AT_ONCE):
                line.sendall(b"reserve-with-timeout 0\r\n" * count)
                bodies = {}
                for _ in range(count):
                    job, size = expect(b"RESERVED")
                    bodies[job] = replies.read(int(size) + 2)
                line.sendall(b"".join(b"delete %b\r\n" % job for job in bodies))
                for _ in bodies:
                    expect(b"DELETED")
                left -= count
                # Killed between a job's header and its body, beanstalkd recovers it as NULs without a CRLF.
                yield [body[:-2] for body in bodies.values() if body.endswith(b"\r\n")]

    @contextmanager
    def outage(self, number: int) -> Iterator[None]:
        """By turns the server is killed or frozen."""
        server = self._server
        begin, end = (server.freeze, server.thaw) if number % 2 else (server.stop, server.start)
        begin()
        yield
        end()

    def close(self) -> None:
        self._stack.close()
