"""What travels from sources to sinks, and the protocols between the stages."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum, auto
from operator import itemgetter
from typing import IO, Any, Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

T = TypeVar("T")


def pick(column: Sequence[T], rows: Sequence[int]) -> list[T]:
    """Of a list and a range of all its rows, this is the list itself."""
    if isinstance(rows, range) and rows.step == 1 and isinstance(column, list):
        return column if len(rows) == len(column) else column[rows.start : rows.stop]
    return list(itemgetter(*rows)(column)) if len(rows) > 1 else [column[row] for row in rows]


def compose(rows: Sequence[int], indexes: Sequence[int]) -> Sequence[int]:
    """As `pick`, but ranges stay ranges."""
    return (
        rows[indexes.start : indexes.stop : indexes.step]
        if isinstance(indexes, range)
        else pick(rows, indexes)
    )


class ConfigError(Exception):
    """A mistake in the configuration or on the command line. Exit status 2."""


class RunError(Exception):
    """A failure at run time whose message is all that the user needs. Exit status 1."""


class Position(Struct, frozen=True, order=True, array_like=True, gc=False):
    """How far a file has been read or stored.

    `offset` is always the start of a record. `sent` is past it only when the unfinished record
    there was shipped as it stood; if the file then grows, that record ships again, whole.
    """

    offset: int = 0
    sent: int = 0


class Origin(Struct, frozen=True):
    """Where a batch was read."""

    stream: str
    id: str  # follows a file through rename, copy, compression and the spool
    path: str  # the name under which a glob first matched it, or else its log's
    log: str = ""  # the same for all generations of one log
    inode: int = 0
    fields: Mapping[str, Any] = {}  # added to every JSON event
    groups: Mapping[str, str] = {}  # what name_regex found in the live file's name, by name and by number

    @property
    def is_file(self) -> bool:
        """Whether its progress is a watermark, rather than an answer to whoever sent it."""
        return bool(self.inode)


class Reject(Struct):
    """Bytes that cannot become a record, on their way to the dead letters."""

    offset: int
    reason: str
    body: IO[bytes]  # a file, since it may be of any size
    size: int = 0  # lanes share `body`, so only the writer of dead letters may move within it

    def __post_init__(self) -> None:
        self.size = self.body.seek(0, os.SEEK_END)
        self.body.seek(0)


class Batch(Struct):
    """The records of one unbroken span of one origin."""

    origin: Origin
    start: int
    end: int
    records: list[bytes]
    offsets: Callable[[], Sequence[int]]  # where each record starts; few sinks need to ask
    read_at: float
    rejects: Sequence[Reject] = ()
    # From each offset on, a time of the day on which those bytes were first seen. Unlike `read_at`
    # it is the same when they are read again. Kept only for sinks that name indexes by it.
    first_seen: Sequence[tuple[int, float]] = ()
    filtered: int = 0  # records of the span that the stream chose to leave out
    replay_for: str | None = None  # dead letters: the lane that they were meant for
    columns: Mapping[str, list[Any]] = {}  # what the framing gave each record; fields, unless named _x
    # Records before each offset go by the routing with that id, which was in force when another
    # lane passed them. All later ones go by the present routing.
    routings: Sequence[tuple[int, str]] = ()
    size: int = 0  # of the records or a little more, if that is known without measuring them

    def only(self, rows: Sequence[int]) -> "Batch":
        return replace(
            self,
            records=pick(self.records, rows),
            size=0,
            offsets=lambda: pick(self.offsets(), rows),
            columns={name: pick(column, rows) for name, column in self.columns.items()},
        )


class Parcel(Struct):
    """The records of a batch that go to one lane, in that lane's encoding."""

    batch: Batch
    rows: Sequence[int]  # for each payload, its index in batch.records
    payloads: list[bytes]
    size: int  # of the payloads, or a little more
    fields: Mapping[str, Sequence[Any]] = {}  # those that the sink wants; None where an event has none
    rejects: Sequence[Reject] = ()  # the batch's, if they are this lane's dead letters

    def pick(self, indexes: Sequence[int]) -> "Parcel":
        payloads = pick(self.payloads, indexes)
        fields = {name: pick(column, indexes) for name, column in self.fields.items()}
        return Parcel(self.batch, compose(self.rows, indexes), payloads, sum(map(len, payloads)), fields)


class Verdict(Enum):
    RETRY = auto()  # may succeed later; also when it is unknown whether the records arrived
    TOO_LARGE = auto()  # may succeed in smaller sends; a record too large alone is refused
    REFUSED = auto()  # will never succeed


class Failure(Struct):
    """Some records of one send that the destination did not take."""

    parcel: int  # index in the parcels that were sent
    indexes: Sequence[int]  # in that parcel's payloads, ascending
    verdict: Verdict
    reason: str


class Placement(Struct):
    """Where Kafka put one acknowledged batch."""

    topic: str
    partition: int
    first_offset: int  # -1 if the broker knew the batch for a repeat and did not say
    checksum: int  # of the batch's records section, uncompressed: see kafka.encoding.audit_checksum
    shares: Sequence[tuple[Parcel, Sequence[int]]]  # in order: whose payloads, by index, it holds
    time: int  # epoch milliseconds


class SinkError(Exception):
    """Nothing of this send can be counted on. The message names the cause."""


class Sink:
    """Encodes and sends. Retries, back-off, splitting and dead letters are the lane's job.

    A lane makes one call at a time. The constructor does no I/O: connect on the first send.
    """

    send_bytes: int = 1 << 20  # the payload bytes that one send should carry at most
    deadline: float | None = 30.0  # a call that takes longer is cancelled and counts as failed
    on_placed: Callable[[Placement], None] | None = None  # for audits; only Kafka calls it

    async def send(self, parcels: Sequence[Parcel]) -> Sequence[Failure]:
        """Hand over the records in order. All that no failure names are *accepted*.

        Raising SinkError or OSError, or being cancelled, means that all will be sent again.
        """
        raise NotImplementedError

    def store_in(self) -> float:
        """Seconds until `store` should be called for what has been accepted."""
        return 0.0

    async def store(self) -> None:
        """Make all that was accepted durable. If this raises, all of it is read and sent again."""

    async def probe(self, patience: float) -> str:
        """Say what is at the destination, or raise SinkError. Writes and creates nothing.

        `patience` is how many seconds to wait for any one answer.
        """
        raise NotImplementedError

    async def close(self) -> None:
        """Let go of everything promptly, whatever state the destination is in."""


Note = dict[str, Any]  # plain data that JSON can hold


class StagingSink(Sink):
    """Stores in two steps, with the watermarks saved between them, so that a crash repeats nothing.

    After any failure of `send` or `stage` the lane calls `resume`, and sends again all that is unstaged.
    """

    async def resume(self, owner: str, note: Note | None) -> None:
        """Called before the first send. Drop all that is unpublished, and go on from the latest note.

        `owner` is a word that is this lane's alone and outlasts restarts: mark temporary data with it.
        """
        raise NotImplementedError

    async def stage(self) -> Note:
        """Make all that was accepted durable but not yet visible, and return what `publish` needs."""
        raise NotImplementedError

    async def publish(self, note: Note) -> None:
        """Make it visible. May be repeated, also by a later process and before `resume`."""
        raise NotImplementedError

    async def store(self) -> None:
        """For callers that keep no watermarks."""
        await self.publish(await self.stage())


class Receipt(Protocol):
    """A source's claim on one lane's acknowledgements, which come in the order of delivery."""

    def stored(self, position: Position) -> None:
        """The lane has stored everything that was delivered under this receipt, up to `position`."""


class Gauge(Protocol):
    """What a source may know of a lane."""

    @property
    def hungry(self) -> bool:
        """Worth a read of its own."""

    @property
    def has_room(self) -> bool:
        """Can take a share of a read made for another lane."""

    @property
    def paused(self) -> bool:
        """Held by an operator or a decider."""

    def stalled_for(self) -> float:
        """Seconds for which it has held records without getting any accepted."""


class Outlet(Protocol):
    """One stream's way into the pipeline."""

    @property
    def lanes(self) -> Mapping[str, Gauge]: ...

    @property
    def most_records(self) -> int | None:
        """For one batch, where more would make a long burst or hold up other streams."""

    def deliver(self, batch: Batch, position: Position, receipts: Mapping[str, Receipt]) -> None:
        """Queue the batch on each lane named in `receipts`."""

    def flush(self) -> None:
        """Have the lanes store what they hold without waiting for their sinks' own time."""


class Source(Protocol):
    async def run(self) -> None:
        """Deliver until cancelled."""

    def wake(self) -> None:
        """A lane has become hungry."""

    def rewind(self, lane: str) -> None:
        """The lane has dropped all that it had not stored: deliver that again."""

    def finish(self) -> None:
        """Read to the end of what is there now, unfinished records included."""

    def exhausted(self, ignoring: Collection[str] = ()) -> bool:
        """After `finish`: whether all is delivered that can be without the lanes in `ignoring`."""

    def problems(self) -> Collection[str]:
        """Input that could not be read, each with its cause."""
