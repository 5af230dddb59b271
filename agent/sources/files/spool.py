"""The unsent rest of deleted files. docs/delivery.md gives the format."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from agent.state.disk import json_line, read_header, spare_bytes, sync_directory
from agent.state.records import FileRecord
from agent.trouble import describe

log = logging.getLogger("tailrace")

FORMAT, FORMAT_VERSION = "tailrace-spool", 1
DIRECTORY_NAME = "spool"
_SUFFIX = ".spool"
_STEP_BYTES = 16 << 20  # per call, so that other files get their turns
_PIECE_BYTES = 1 << 20


class Spooled(msgspec.Struct):
    """Holds bytes `start` to `end` of the original, after a header."""

    path: str
    header_bytes: int
    start: int
    end: int

    @property
    def shift(self) -> int:
        return self.header_bytes - self.start


class Spool:
    def __init__(self, state_dir: str, max_bytes: int) -> None:
        self.used = 0
        self._directory = os.path.join(state_dir, DIRECTORY_NAME)
        self._max_bytes = max_bytes
        self._found = {kept.path: (record, kept) for record, kept in self._load()}

    def _load(self) -> Iterator[tuple[FileRecord, Spooled]]:
        os.makedirs(self._directory, mode=0o700, exist_ok=True)
        for entry in os.scandir(self._directory):
            if not entry.name.endswith(_SUFFIX):
                continue
            try:
                with open(entry.path, "rb") as file:
                    header = read_header(file, FORMAT, FORMAT_VERSION)
                    start, size = header["start"], entry.stat().st_size - file.tell()
                    spooled = Spooled(entry.path, file.tell(), start, start + size)
                    record = msgspec.convert(header["file"], FileRecord)
            except (ValueError, KeyError, msgspec.ValidationError) as error:
                log.error("%s is damaged (%s); kept as .damaged", entry.path, describe(error))
                os.rename(entry.path, f"{entry.path}.damaged")
                continue
            self.used += size
            yield record, spooled

    def found(self, stream: str) -> list[tuple[FileRecord, Spooled]]:
        """What is kept for this stream."""
        return [(record, kept) for record, kept in self._found.values() if record.stream == stream]

    def room(self) -> int:
        return min(self._max_bytes - self.used, spare_bytes(self._directory))

    def create(self, record: FileRecord, start: int) -> Spooled:
        path = os.path.join(self._directory, record.id + _SUFFIX)
        header = {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "start": start,
            "file": msgspec.to_builtins(record),
        }
        with open(f"{path}.new", "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            length = file.write(json_line(header))
            file.flush()
            os.fsync(file.fileno())
        os.rename(file.name, path)
        sync_directory(self._directory)
        spooled = Spooled(path, length, start, start)
        self._found[path] = record, spooled
        return spooled

    def extend(self, spooled: Spooled, source: int, end: int) -> bool:
        """Copy some more of descriptor `source`, up to `end`. False if nothing could be copied."""
        before = spooled.end
        goal = before + min(end - before, _STEP_BYTES, self.room())
        with open(spooled.path, "r+b", buffering=0) as file:
            while spooled.end < goal:
                piece = os.pread(source, min(_PIECE_BYTES, goal - spooled.end), spooled.end)
                if not (written := os.pwrite(file.fileno(), piece, spooled.end + spooled.shift)):
                    break
                spooled.end += written
                self.used += written
            os.fsync(file.fileno())
        return spooled.end > before

    def remove(self, spooled: Spooled) -> None:
        with suppress(FileNotFoundError):
            os.unlink(spooled.path)
        self._found.pop(spooled.path, None)
        self.used -= spooled.end - spooled.start
