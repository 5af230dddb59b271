"""What is remembered about a file. These are the rows of the watermark database, format version 1."""

from typing import Any

from msgspec import Struct

from agent.model import Position


class Anchor(Struct, frozen=True, array_like=True, gc=False):
    """A checksum of the `length` bytes before offset `end`."""

    end: int
    length: int
    crc: int


class Fingerprint(Struct, omit_defaults=True):
    head: Anchor | None = None
    tails: list[Anchor] = []  # ascending; the last is at the furthest point seen


class Carried(Struct, frozen=True):
    """A container's line or record that was still open at the end of a generation."""

    stream: str  # stdout or stderr
    time: str
    last_time: str
    text: bytes
    is_fragment: bool  # or else a multiline record


class FileRecord(Struct, omit_defaults=True):
    id: str
    stream: str
    name: str  # what events call it
    log: str  # the real path of the live file that it is, or is a generation of
    path: str  # the real path at which it was last seen
    device: int
    inode: int
    order: int  # among the generations of its log; older is lower
    fingerprint: Fingerprint
    marks: dict[str, Position]  # by lane
    size: int = 0  # of its content, as far as known
    marked_charset: str | None = None
    compression: str | None = None
    complete: bool = False  # a compressed file has been read to `size`, its end
    skipped: bool = False  # a generation from before the first start: remembered so as to stay unread
    started_late: bool = False  # `start: end` passed over its beginning
    packed_size: int = 0  # of a compressed file, on disk
    missing_since: float | None = None
    lost_from: int | None = None  # its bytes from here on have been reported as lost
    inherited: list[Carried] = []  # comes before its first line; kept until every lane is past
    handed_over: list[tuple[int, int]] = []  # the offset and size of each text that its successor inherited
    first_seen: list[tuple[int, float]] = []  # see Batch
    routings: list[tuple[int, str]] = []  # see Batch
    fields: dict[str, Any] = {}  # of its pod, kept so that they outlast it


class Running(Struct):
    """Removed by a clean stop. After a crash it gives the last day on which the stream ran."""

    stream: str
    day: int


class StreamRecord(Struct):
    name: str
    paths: tuple[str, ...]
    exclude: tuple[str, ...]
    name_regex: str | None = None


class RoutingRecord(Struct):
    """A stream's routings by id: the present one, and each that some file's slower lanes still need."""

    stream: str
    present: str
    routings: dict[str, dict[str, Any]]
