"""What goes to the audit topic, one JSON object a record. docs/audit.md gives the format."""

from msgspec import Struct

FORMAT_VERSION = 1


class Holding(Struct, gc=False):
    """One acknowledged Kafka batch, and its share of one file."""

    topic: str
    partition: int
    first_offset: int  # -1 if the broker did not say
    count: int  # of the whole batch, as is the checksum
    checksum: int
    records: int  # those of this file
    start: int  # they lie within these bytes of it
    end: int


class Entry(Struct, kw_only=True, tag_field="kind"):
    version: int = FORMAT_VERSION
    id: str = ""  # an entry that is sent twice counts once
    host: str = ""
    time: float = 0.0


class FileEntry(Entry, kw_only=True):
    stream: str
    lane: str
    file: str
    path: str
    start: int
    end: int


class Started(FileEntry, tag="start"):
    """The lane answers for the file from here on."""


class Ended(FileEntry, tag="end"):
    """The file's final length."""


class Stored(FileEntry, kw_only=True, tag="range"):
    """Every record of the range was delivered, filtered or dead-lettered."""

    kafka: bool = False
    records: int = 0
    filtered: int = 0
    dead_lettered: int = 0
    dead_letters: list[tuple[int, int]] = []  # the offset and length of the first ones
    batches: list[Holding] = []


class Lost(FileEntry, kw_only=True, tag="lost"):
    """Gone, but for what the lane had read. An empty range stands for an unknown length."""

    cause: str


class Dropped(Entry, kw_only=True, tag="dropped"):
    """Entries that piled up while the audit topic took none."""

    since: float
    until: float
    entries: int
    losses: int  # how many of them declared a loss


AnyEntry = Started | Ended | Stored | Lost | Dropped
