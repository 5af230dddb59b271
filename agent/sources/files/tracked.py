"""A file that is being followed: its record, its descriptor, and a checked way to its content."""

import errno
import fcntl
import os
from typing import Protocol

from agent.formats.charsets import marked_charset
from agent.formats.framing import Ending
from agent.model import Origin, Position
from agent.sources.cutter import Cutter
from agent.sources.cutters import make_cutter
from agent.sources.files import identity
from agent.sources.files.archives import Archive
from agent.sources.files.descriptors import Descriptors
from agent.sources.files.discovery import FileKey, Sighting
from agent.sources.files.opening import open_log
from agent.sources.files.probe import ARCHIVE_SAMPLE_BYTES
from agent.sources.files.spool import Spooled
from agent.sources.rules import Rules
from agent.state.records import FileRecord
from agent.state.store import Store

_ZEROS_BYTES = 1 << 20


class Changed(Exception):
    """The file at hand is no longer the one that we were reading. A scan will sort it out."""


class Surroundings(Protocol):
    rules: Rules
    store: Store
    descriptors: Descriptors

    def origin_of(self, record: FileRecord) -> Origin: ...
    def note_growth(self, record: FileRecord) -> None: ...


class Cursor:
    """One lane's progress through one file. It is also that lane's receipt."""

    __slots__ = "archive", "cutter", "file", "lane", "unread"

    def __init__(self, file: "TrackedFile", lane: str, cutter: Cutter) -> None:
        self.file = file
        self.lane = lane
        self.cutter = cutter
        self.unread = False  # there may be something to read
        self.archive: Archive | None = None

    def stored(self, position: Position) -> None:
        if self.file.cursors.get(self.lane) is self:
            record = self.file.record
            record.marks[self.lane] = position
            if record.inherited and min(record.marks.values()).offset:
                record.inherited = []
            if record.handed_over and min(record.marks.values()).offset >= record.size:
                record.handed_over = []
            self.file.save()

    @property
    def settled(self) -> bool:
        """It has read all that there is to read for now, and that is stored."""
        return not self.unread and self.file.record.marks[self.lane] == self.cutter.position


class TrackedFile:
    __slots__ = (
        "_around", "archive", "changed", "cursors", "damage", "deleted_at", "descriptor",
        "misses", "record", "sealed", "signature", "spooled",
    )  # fmt: skip

    def __init__(self, record: FileRecord, around: Surroundings) -> None:
        self.record = record
        self._around = around
        self.descriptor: int | None = None
        self.signature: tuple[int, int, int] | None = None  # of the status at which it was last checked
        self.changed = False  # not to be read until a scan has found it again
        self.misses = 0  # scans in a row that did not find it
        self.deleted_at: float | None = None  # or when it last grew since
        self.sealed = False  # it can never grow again
        self.spooled: Spooled | None = None
        self.archive: Archive | None = None  # lent by the cursor that is reading
        self.damage: str | None = None
        self.cursors: dict[str, Cursor] = {}
        for lane in record.marks:
            self.rewind(lane)

    def rewind(self, lane: str) -> None:
        self.cursors[lane] = Cursor(self, lane, make_cutter(self._around.rules, self.record.marks[lane]))

    def save(self) -> None:
        self._around.store.put(self.record.id, self.record)

    @property
    def key(self) -> FileKey:
        return self.record.device, self.record.inode

    @property
    def unstored_bytes(self) -> int:
        record = self.record
        return max(0, record.size - min((mark.sent for mark in record.marks.values()), default=record.size))

    @property
    def finished(self) -> bool:
        """Every lane has stored everything that is in it now."""
        for cursor in self.cursors.values():
            if not cursor.settled or cursor.cutter.due is not None:
                return False
        return True

    @property
    def is_unread(self) -> bool:
        return not any(cursor.cutter.position.sent for cursor in self.cursors.values())

    def may_have_more(self, cursor: Cursor) -> bool:
        record = self.record
        return cursor.cutter.position.sent < record.size or bool(record.compression and not record.complete)

    # The descriptor

    def hold(self, descriptor: int) -> None:
        self.close()
        self._around.descriptors.add(self)
        self.descriptor = descriptor

    def close(self) -> None:
        if self.descriptor is not None:
            self._around.descriptors.remove(self)
            os.close(self.descriptor)
            self.descriptor = None

    def has_name(self) -> bool:
        return self.descriptor is None or bool(os.fstat(self.descriptor).st_nlink)

    def has_writer(self) -> bool | None:
        """For a deleted file. None if the system will not say."""
        assert self.descriptor is not None
        try:
            # A read lease is refused while anyone has the file open for writing.
            fcntl.fcntl(self.descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(self.descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except BlockingIOError:
            return True
        except (OSError, AttributeError):
            return None
        return False

    def read_raw(self, offset: int, size: int) -> bytes:
        if self.descriptor is None:
            if self.spooled:
                with open(self.spooled.path, "rb", buffering=0) as file:
                    return os.pread(file.fileno(), size, offset + self.spooled.shift)
            self._reopen()
        assert self.descriptor is not None
        return os.pread(self.descriptor, size, offset)

    def _reopen(self) -> None:
        try:
            descriptor = open_log(self.record.path, follow_links=False)
        except FileNotFoundError:
            raise Changed from None
        status = os.fstat(descriptor)
        if (status.st_dev, status.st_ino) != self.key:
            os.close(descriptor)
            raise Changed
        self.hold(descriptor)

    # Identity

    def is_as_last_seen(self, sighting: Sighting) -> bool:
        in_doubt = self.changed or (self.record.skipped and sighting.matched)
        return not in_doubt and (sighting.path, signature_of(sighting.status)) == (
            self.record.path,
            self.signature,
        )

    def require_intact(self) -> None:
        if not identity.is_intact(self.record.fingerprint, self.read_raw):
            raise Changed

    def observe(self, status: os.stat_result) -> bool:
        """Note how a plain file has grown, whether or not any lane reads it. False if it is another."""
        record = self.record
        wants_head = identity.wants_head(record.fingerprint)
        samples = [(0, self.read_raw(0, identity.HEAD_BYTES))] if wants_head else []
        # A compressed copy is recognised by its first megabytes, so one anchor must lie there.
        for end in sorted({min(status.st_size, ARCHIVE_SAMPLE_BYTES), status.st_size}):
            if end > record.size or not record.fingerprint.tails:
                start = max(0, end - identity.TAIL_BYTES)
                samples.append((start, self.read_raw(start, end - start)))
        if not identity.is_intact(record.fingerprint, self.read_raw):
            return False
        for offset, data in samples:
            self.take_in(offset, data)
        self.signature = signature_of(status)
        return True

    def take_in(self, offset: int, data: bytes) -> None:
        record = self.record
        if not offset:
            record.marked_charset = marked_charset(data)
        identity.extend(record.fingerprint, offset, data)
        if data and offset + len(data) > record.size:
            self._around.note_growth(record)
            record.size = offset + len(data)
            self.save()

    # Its content, for the cutter

    @property
    def origin(self) -> Origin:
        return self._around.origin_of(self.record)

    @property
    def marked_charset(self) -> str | None:
        return self.record.marked_charset

    @property
    def closing(self) -> Ending | None:
        if self.archive:
            return Ending.OPEN if self.archive.damage else Ending.FINAL
        if self.descriptor is None and self.spooled and self.spooled.end < self.record.size:
            return Ending.OPEN
        return Ending.FINAL if self.sealed else None

    def read(self, offset: int, size: int) -> bytes | None:
        if self.archive:
            return self._read_archive(self.archive, offset, size)
        data = self.read_raw(offset, size)
        if self.descriptor is not None:
            wants_head = offset and identity.wants_head(self.record.fingerprint)
            head = self.read_raw(0, identity.HEAD_BYTES) if wants_head else None
            # Checked after the read, so that no truncation can come between the two unseen.
            self.require_intact()
            if head:
                self.take_in(0, head)
            self.take_in(offset, data)
        return data

    def _read_archive(self, archive: Archive, offset: int, size: int) -> bytes | None:
        data = archive.read(self.read_raw, offset, size)
        self.damage = archive.damage
        if data:
            self.take_in(offset, data)
        if archive.finished and not self.record.complete:
            self.record.complete = True
            self.save()
        return data

    def data_after(self, offset: int) -> int | None:
        if archive := self.archive:
            return None if (archive.finished or archive.damage) and offset >= archive.size else offset
        if self.descriptor is None:
            return offset if self.spooled and offset < self.spooled.end else None
        zeros = bytes(_ZEROS_BYTES)
        while True:
            try:
                offset = os.lseek(self.descriptor, offset, os.SEEK_DATA)
            except OSError as error:
                if error.errno == errno.ENXIO:
                    return None
            data = os.pread(self.descriptor, _ZEROS_BYTES, offset)
            if not zeros.startswith(data):
                return offset
            if not data:
                return None
            offset += len(data)


def signature_of(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
