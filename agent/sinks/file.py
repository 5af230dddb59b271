"""The file sink: appends whole lines, and syncs them before they count as stored."""

import errno
import fcntl
import os
import stat
import struct
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from agent.blocking import BlockingCalls
from agent.config.schema import FileConfig
from agent.model import Failure, Parcel, Sink, SinkError
from agent.sinks.streams import Stream, join_lines
from agent.trouble import describe

SYNC_DELAY = 0.2
FILE_MODE = 0o640

# These cannot be opened by name when they are sockets, as under systemd.
_STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/fd/1": 1, "/dev/stderr": 2, "/dev/fd/2": 2}

_CLAIM_ATTRIBUTE = "user.tailrace.claim"
_CLAIM_FORMAT = struct.Struct(">QQHI")
_CLAIM_HEAD_BYTES = 64
_SECTOR = 512
_SCAN_BYTES = 1 << 16

_sync_data = getattr(os, "fdatasync", os.fsync)


class _Claim(NamedTuple):
    """A span of the file that only we write to, noted in an extended attribute before each write.

    After a crash it tells a line that we tore from somebody else's line that lacks its newline.
    """

    start: int
    end: int
    head_length: int
    head_crc: int  # the attribute outlives a truncation, so it has to vouch for the content

    def save(self, descriptor: int) -> None:
        if hasattr(os, "setxattr"):
            with suppress(OSError):  # without it a torn line is ended rather than removed
                os.setxattr(descriptor, _CLAIM_ATTRIBUTE, _CLAIM_FORMAT.pack(*self))

    @classmethod
    def load(cls, descriptor: int) -> "_Claim | None":
        if hasattr(os, "getxattr"):
            with suppress(OSError, struct.error):
                return cls(*_CLAIM_FORMAT.unpack(os.getxattr(descriptor, _CLAIM_ATTRIBUTE)))
        return None

    def explains(self, descriptor: int, size: int) -> bool:
        """Whether the file ends where it does because our write was cut short."""
        # A kill or a power cut stops a write at a block boundary. Any other size may include foreign text.
        return (
            self.start < size < self.end
            and size % _SECTOR == 0
            and zlib.crc32(os.pread(descriptor, self.head_length, self.start)) == self.head_crc
        )


class _LineFile:
    """An open regular file that other sinks and processes may also append to."""

    def __init__(self, path: str) -> None:
        self._unsynced_directories = make_directories(os.path.dirname(os.path.realpath(path)))
        flags = os.O_APPEND | os.O_CREAT | os.O_NOCTTY
        try:
            self.descriptor = os.open(path, flags | os.O_RDWR, FILE_MODE)
            self._readable = True
        except PermissionError:
            self.descriptor = os.open(path, flags | os.O_WRONLY, FILE_MODE)
            self._readable = False
        self._claim: _Claim | None = None  # as of our last whole write

    def write(self, lines: bytes) -> None:
        """Append all of the lines or none."""
        self._lock(fcntl.LOCK_EX)
        try:
            size = os.fstat(self.descriptor).st_size
            claim, self._claim = self._claim, None
            if claim is None or claim.end != size:
                size = self._end_last_line(size)
                head = lines[:_CLAIM_HEAD_BYTES]
                claim = _Claim(size, size, len(head), zlib.crc32(head))
            claim = claim._replace(end=size + len(lines))
            claim.save(self.descriptor)
            self._append(lines, size)
            self._claim = claim
        finally:
            self._lock(fcntl.LOCK_UN)

    def sync(self) -> None:
        _sync_data(self.descriptor)
        while self._unsynced_directories:
            sync_if_possible(self._unsynced_directories[-1])
            self._unsynced_directories.pop()

    def _lock(self, operation: int) -> None:
        try:
            fcntl.flock(self.descriptor, operation)
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOTSUP, errno.ENOSYS):
                raise

    def _append(self, lines: bytes, size: int) -> None:
        written = 0
        try:
            while written < len(lines):
                written += os.write(self.descriptor, memoryview(lines)[written:])
        except OSError:
            # With any other size, a writer that ignores the lock has text after ours.
            if written and os.fstat(self.descriptor).st_size == size + written:
                with suppress(OSError):
                    os.ftruncate(self.descriptor, size)
            raise

    def _end_last_line(self, size: int) -> int:
        """Remove an unfinished last line if it is ours, or else finish it. Returns the new size."""
        if not size or not self._readable or os.pread(self.descriptor, 1, size - 1) == b"\n":
            return size
        claim = _Claim.load(self.descriptor)
        if claim and claim.explains(self.descriptor, size):
            line_start = self._last_line_start(claim.start, size)
            with suppress(PermissionError):  # an append-only file
                os.ftruncate(self.descriptor, line_start)
                return line_start
        return size + os.write(self.descriptor, b"\n")

    def _last_line_start(self, earliest: int, end: int) -> int:
        while end > earliest:
            start = max(earliest, end - _SCAN_BYTES)
            if (newline := os.pread(self.descriptor, end - start, start).rfind(b"\n")) >= 0:
                return start + newline + 1
            end = start
        return earliest


def make_directories(directory: str) -> list[str]:
    """Returns the directories whose entries lead to a new file in this one."""
    changed = [directory]
    while not os.path.exists(changed[-1]):
        changed.append(os.path.dirname(changed[-1]))
    if len(changed) > 1:
        os.makedirs(directory, exist_ok=True)
    return changed


def sync_if_possible(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except (PermissionError, FileNotFoundError, NotADirectoryError):
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # a file system that has no such thing
            raise
    finally:
        os.close(descriptor)


def _open_stream(path: str, mode: int) -> Stream:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except OSError as error:
        if error.errno == errno.ENXIO and stat.S_ISFIFO(mode):
            raise OSError(error.errno, "nothing is reading from this pipe") from None
        raise
    return Stream(descriptor)


def require_writable(path: str) -> None:
    """Opens nothing: the reader of a pipe would take our closing it for the end."""
    existing = path = os.path.realpath(path)
    while True:
        try:
            is_directory = stat.S_ISDIR(os.stat(existing).st_mode)
            break
        except FileNotFoundError:
            existing = os.path.dirname(existing)
    if is_directory and existing == path:
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not os.access(existing, os.W_OK, effective_ids=True):
        code = errno.EROFS if os.statvfs(existing).f_flag & os.ST_RDONLY else errno.EACCES
        raise OSError(code, f"cannot write to {existing}: {os.strerror(code)}")


class FileSink(Sink):
    """All I/O happens on the sink's own thread, so a hung disk or a full pipe stalls nothing else."""

    def __init__(self, config: FileConfig) -> None:
        self._path = config.path
        self._calls = BlockingCalls()
        self._target: _LineFile | Stream | None = None
        self._unsynced_since: float | None = None
        self._sync_failure: OSError | None = None
        self._unreported = b""  # written by a send that was cancelled before it could say so

    async def send(self, parcels: Sequence[Parcel]) -> Sequence[Failure]:
        await self._run(partial(self._write, join_lines(parcels)))
        self._unreported = b""
        return ()

    def store_in(self) -> float:
        since = self._unsynced_since
        return 0.0 if since is None else max(0.0, since + SYNC_DELAY - time.monotonic())

    async def store(self) -> None:
        if self._unsynced_since is not None or self._sync_failure:
            await self._run(self._store)

    async def probe(self, patience: float) -> str:
        if self._path not in _STANDARD_STREAMS:
            await self._run(partial(require_writable, self._path))
        return f"{self._path} is writable"

    async def close(self) -> None:
        self._calls.stop(self._let_go)

    async def _run(self, call: Callable[[], None]) -> None:
        try:
            await self._calls.run(call)
        except OSError as error:
            raise SinkError(f"{self._path}: {describe(error)}") from error

    def _write(self, lines: bytes) -> None:
        if new := lines.removeprefix(self._unreported):
            target = self._current_target()
            try:
                target.write(new)
            except BrokenPipeError:
                self._let_go()  # which empties the pipe: its next reader must not start in mid-line
                raise
            if isinstance(target, _LineFile) and self._unsynced_since is None:
                self._unsynced_since = time.monotonic()
        self._unreported = lines

    def _current_target(self) -> _LineFile | Stream:
        if self._path in _STANDARD_STREAMS:
            return Stream.standard(_STANDARD_STREAMS[self._path])
        try:
            named = os.stat(self._path)
        except FileNotFoundError:
            named = None
        if self._target and not (named and os.path.samestat(named, os.fstat(self._target.descriptor))):
            self._sync()
            self._let_go()
        if self._target is None:
            if named is None or stat.S_ISREG(named.st_mode):
                self._target = _LineFile(self._path)
            else:
                self._target = _open_stream(self._path, named.st_mode)
        return self._target

    def _sync(self) -> None:
        if isinstance(self._target, _LineFile) and self._unsynced_since is not None:
            try:
                self._target.sync()
            except OSError as error:
                # The kernel reports lost writes only once, and it is `store` that has to tell.
                self._sync_failure = error
                self._unreported = b""
        self._unsynced_since = None

    def _store(self) -> None:
        self._sync()
        failure, self._sync_failure = self._sync_failure, None
        if failure:
            self._let_go()  # a stale handle stays stale
            raise failure

    def _let_go(self) -> None:
        target, self._target = self._target, None
        if target:
            with suppress(OSError):
                os.close(target.descriptor)
