"""Records that could not be delivered, kept whole. docs/delivery.md gives the format."""

import errno
import fcntl
import os
import shutil
import threading
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

import msgspec

from agent.model import Origin, Reject, RunError
from agent.state.disk import json_line, read_header, read_json_line, spare_bytes, sync_directory

FORMAT, FORMAT_VERSION = "tailrace-dead-letters", 1
DIRECTORY_NAME = "dead-letters"
SUFFIX = ".letters"
_BLOCK = 4096
_COPY_BYTES = 1 << 20
_FIRST_LINE = json_line({"format": FORMAT, "version": FORMAT_VERSION})

_Headed = Iterable[tuple[bytes, Reject]]


class Letter(msgspec.Struct):
    time: float
    sink: str  # the lane
    reason: str
    origin: Origin
    offset: int
    length: int


class DeadLetters:
    """With a state directory, each write is a file of its own that appears whole, so that another
    process may replay or drop it. Without one, all go to one file in the temporary directory."""

    def __init__(self, state_dir: str | None, max_bytes: int) -> None:
        self._directory = state_dir and os.path.join(state_dir, DIRECTORY_NAME)
        self._max_bytes = max_bytes
        self._used: int | None = None
        self._lock = threading.Lock()
        self.location = self._directory
        self.count = 0

    def lift_cap(self) -> None:
        self._max_bytes = 1 << 62

    def write(self, lane: str, rejects: Sequence[tuple[Origin, Reject]]) -> None:
        """Blocks until they are on disk. Raises OSError, having kept none, if there is no room."""
        with self._lock:
            letters = [
                (
                    _heading(Letter(time.time(), lane, reject.reason, origin, reject.offset, reject.size)),
                    reject,
                )
                for origin, reject in rejects
            ]
            size = sum(len(heading) + reject.size + 1 for heading, reject in letters) + _BLOCK
            if self._directory:
                self._write_own_file(self._directory, letters, size)
            else:
                self._append(letters, size)
            self._used = (self._used or 0) + size
            self.count += len(rejects)

    def _write_own_file(self, directory: str, letters: _Headed, size: int) -> None:
        os.makedirs(directory, mode=0o700, exist_ok=True)
        if self._used is None or self._used + size > self._max_bytes:
            self._used = _measure(directory)  # some may have been replayed or dropped
        self._check_room(directory, size)
        name = time.strftime("%Y%m%dT%H%M%S", time.gmtime()) + f"-{time.time_ns() % 10**9:09}{SUFFIX}"
        with _appearing_whole(os.path.join(directory, name)) as file:
            _write_letters(file, letters)

    def _append(self, letters: _Headed, size: int) -> None:
        if not self.location:
            import tempfile

            descriptor, self.location = tempfile.mkstemp(prefix="tailrace-", suffix=SUFFIX)
            os.close(descriptor)
        self._check_room(self.location, size)
        before = os.path.getsize(self.location)
        try:
            with open(self.location, "ab") as file:
                _write_letters(file, letters)
        except OSError:
            os.truncate(self.location, before)
            raise

    def _check_room(self, place: str, size: int) -> None:
        # A record larger than the cap may have the empty store to itself; else it would wait for ever.
        if self._used and self._used + size > self._max_bytes:
            raise OSError(errno.EDQUOT, "max_dead_letter_bytes is reached; replay or drop some")
        if size > spare_bytes(place):
            raise OSError(errno.ENOSPC, "the disk is nearly full")


def _measure(directory: str) -> int:
    used = 0
    for entry in os.scandir(directory):
        with suppress(FileNotFoundError):
            status = entry.stat()
            if entry.name.startswith(".") and status.st_mtime < time.time() - 3600:
                os.unlink(entry.path)  # a crash left it; its records were read again
            else:
                used += status.st_size + _BLOCK
    return used


@contextmanager
def _appearing_whole(path: str) -> Iterator[IO[bytes]]:
    directory = os.path.dirname(path)
    draft = os.path.join(directory, f".{os.urandom(8).hex()}{SUFFIX}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
        os.rename(draft, path)
        sync_directory(directory)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _heading(letter: Letter) -> bytes:
    return json_line(msgspec.to_builtins(letter))


def _write_letters(file: IO[bytes], letters: _Headed) -> None:
    if not file.tell():
        file.write(_FIRST_LINE)
    for heading, reject in letters:
        file.write(heading)
        reject.body.seek(0)
        shutil.copyfileobj(reject.body, file)
        file.write(b"\n")
    file.flush()
    os.fsync(file.fileno())


def id_of(path: str) -> str:
    return os.path.basename(path).removesuffix(SUFFIX)


def letter_files(state_dir: str) -> list[str]:
    directory = os.path.join(state_dir, DIRECTORY_NAME)
    try:
        names = os.listdir(directory)
    except FileNotFoundError:
        return []
    return [os.path.join(directory, name) for name in sorted(names) if not name.startswith(".")]


def read_letters(path: str) -> Iterator[tuple[Letter, IO[bytes]]]:
    """Each letter, with the file placed at the first of its `length` bytes."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        try:
            read_header(file, FORMAT, FORMAT_VERSION)
            while file.tell() < size:
                letter = msgspec.convert(read_json_line(file), Letter)
                following = file.tell() + letter.length + 1
                if letter.length < 0 or following > size:
                    raise ValueError("it ends inside a record")
                yield letter, file
                file.seek(following)
        except (ValueError, msgspec.ValidationError) as error:
            raise RunError(f"{path} is damaged at byte {file.tell()}: {error}") from None


def keep_only(path: str, numbers: Container[int]) -> None:
    """Remove a file's other letters. They are numbered from 0."""
    if not numbers:
        os.unlink(path)
        return
    with _appearing_whole(path) as file:
        file.write(_FIRST_LINE)
        for number, (letter, body) in enumerate(read_letters(path)):
            if number in numbers:
                file.write(_heading(letter))
                for copied in range(0, letter.length, _COPY_BYTES):
                    file.write(body.read(min(_COPY_BYTES, letter.length - copied)))
                file.write(b"\n")
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def sole_editor(state_dir: str | None) -> Iterator[None]:
    """Two replays at once would send letters twice, and remove them by numbers that no longer hold."""
    if not state_dir or not os.path.isdir(directory := os.path.join(state_dir, DIRECTORY_NAME)):
        yield
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RunError(f"another replay of {directory} is running") from None
        yield
    finally:
        os.close(descriptor)
