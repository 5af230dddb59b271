"""Write lines to a pipe, terminal or device."""

import errno
import fcntl
import os
import re
import select
import stat
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

from agent.model import Parcel

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Stream:
    """A pipe, terminal or device, which may be shared: its flags are left as they are."""

    _turns: dict[tuple[int, int], threading.Lock] = {}

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        status = os.fstat(descriptor)
        self._done = b""  # what a write that failed had written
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
        lines = _escape_controls(lines) if self._is_terminal else lines
        if not lines.startswith(self._done):  # not the retry, so end the torn line
            lines = self._done + b"\n" * (not self._done.endswith(b"\n")) + lines
        rest = memoryview(lines)[len(self._done) :]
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
                self._done = lines[: len(lines) - len(rest)] if rest else b""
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
