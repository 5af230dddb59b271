"""The stdout sink, and the means to write to any descriptor that may block for as long as it likes."""

import asyncio
import errno
import fcntl
import os
import re
import select
import stat
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

from agent.model import Failure, Parcel, Sink

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

_Job = tuple[Callable[[], None], asyncio.Future[Exception | None]]


class BlockingCalls:
    """Runs calls in turn on a thread that, unlike an executor's, does not hold up the exit."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[_Job | None] | None = None
        self._last: asyncio.Future[Exception | None] | None = None

    async def run(self, call: Callable[[], None]) -> None:
        """If cancelled, a call that has begun goes on, and the next one waits for it."""
        if self._last and not self._last.done():
            await asyncio.shield(self._last)
        if self._jobs is None:
            self._jobs = SimpleQueue()
            threading.Thread(target=self._serve, args=[self._jobs], name="sink", daemon=True).start()
        outcome = self._last = asyncio.get_running_loop().create_future()
        self._jobs.put((call, outcome))
        if error := await asyncio.shield(outcome):
            raise error

    def stop(self, last_call: Callable[[], None] = lambda: None) -> None:
        """End the thread once it is free, without waiting for that."""
        if self._jobs:
            self._jobs.put((last_call, asyncio.get_running_loop().create_future()))
            self._jobs.put(None)
            self._jobs = None

    @staticmethod
    def _serve(jobs: "SimpleQueue[_Job | None]") -> None:
        while job := jobs.get():
            call, outcome = job
            result = None
            try:
                call()
            except Exception as error:
                result = error
            del job, call  # they hold the data
            with suppress(RuntimeError):  # the loop has closed
                outcome.get_loop().call_soon_threadsafe(outcome.set_result, result)


class Stream:
    """A pipe, terminal or device, which may be shared: its flags are left as they are."""

    _turns: dict[tuple[int, int], threading.Lock] = {}

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        status = os.fstat(descriptor)
        self._is_pipe = stat.S_ISFIFO(status.st_mode)
        self._is_terminal = os.isatty(descriptor)
        self._turn = self._turns.setdefault((status.st_dev, status.st_ino), threading.Lock())

    @classmethod
    def standard(cls, descriptor: int) -> "Stream":
        if (sys.__stdout__ if descriptor == 1 else sys.__stderr__) is None:
            # It was closed at the start, so its number now belongs to some file of ours.
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))
        return cls(descriptor)

    def write(self, lines: bytes) -> None:
        rest = memoryview(_escape_controls(lines) if self._is_terminal else lines)
        # A pipe mixes long writes, so sinks take turns, and so do processes.
        with self._turn:
            self._lock_pipe(fcntl.LOCK_EX)
            try:
                while rest:
                    try:
                        rest = rest[os.write(self.descriptor, rest) :]
                    except BlockingIOError:  # whoever shares it has made it non-blocking
                        self._wait_for_room()
            finally:
                self._lock_pipe(fcntl.LOCK_UN)

    def _lock_pipe(self, operation: int) -> None:
        if self._is_pipe:
            with suppress(OSError):  # not every system can lock one
                fcntl.lockf(self.descriptor, operation)

    def _wait_for_room(self) -> None:
        poll = select.poll()
        poll.register(self.descriptor, select.POLLOUT)
        poll.poll()


def _escape_controls(lines: bytes) -> bytes:
    text = lines.decode(errors="backslashreplace")
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text).encode()


def join_lines(parcels: Sequence[Parcel]) -> bytes:
    lines: list[bytes] = []
    for parcel in parcels:
        lines += parcel.payloads
    lines.append(b"")
    return b"\n".join(lines)


class StdoutSink(Sink):
    deadline = None  # a pager may wait for its user

    def __init__(self) -> None:
        self._calls = BlockingCalls()
        self._stream: Stream | None = None

    async def send(self, parcels: Sequence[Parcel]) -> Sequence[Failure]:
        self._stream = self._stream or Stream.standard(1)
        await self._calls.run(partial(self._stream.write, join_lines(parcels)))
        return ()

    async def close(self) -> None:
        self._calls.stop()
