"""An agent's condition at one moment. Metrics, `status` and heartbeats are all made from it."""

from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest

from msgspec import Struct, field

from agent import __version__
from agent.trouble import Troubles

MOST_LISTED = 5  # files or problems, so that a snapshot's size does not follow the number of files


class Problem(Struct):
    subject: str
    cause: str
    since: float | None = None


def problems_of(troubles: Troubles) -> list[Problem]:
    return [Problem(subject, cause, troubles.since[subject]) for subject, cause in troubles.causes.items()]


class Books(Struct):
    """Entered when a lane stores a batch, so `read` is always the sum of the rest."""

    read: int = 0
    delivered: int = 0
    filtered: int = 0
    dead_lettered: int = 0

    def add(self, other: "Books") -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name) + getattr(other, name))


class Flow(Struct):
    """One stream's records on one lane."""

    records: Books = field(default_factory=Books)
    bytes: Books = field(default_factory=Books)  # of the input, not of its encoding
    lag_bytes: int = 0
    lag_seconds: float = 0.0
    paused: bool = False


class StreamState(Struct):
    flows: dict[str, Flow] = {}  # by lane
    lost_bytes: dict[str, int] = {}  # by cause
    missing_bytes: int = 0  # from saved state: unsent, in files that are no longer to be found
    chunker_hits: dict[str, int] = {}
    oddities: dict[str, int] = {}  # malformed, undecodable and the like
    files: int = 0
    pinned_bytes: int = 0  # of deleted files that only our descriptors keep on disk
    unreadable: int = 0
    problems: list[Problem] = []  # the first few of those

    def set_problems(self, problems: list[Problem]) -> None:
        self.unreadable, self.problems = len(problems), problems[:MOST_LISTED]


class LaneState(Struct):
    errors: int = 0
    sends: list[int] = []  # by duration: one count for each of SEND_BUCKETS, and one for longer ones
    send_seconds: float = 0.0
    problem: Problem | None = None


class Progress(Struct):
    """One lane's way through one file."""

    stored: int
    lag_bytes: int = 0
    lag_seconds: float = 0.0
    is_held: bool = False  # all that is left is an unfinished record


class FileState(Struct):
    stream: str
    path: str
    size: int
    lanes: dict[str, Progress]
    note: str | None = None

    @property
    def lag_bytes(self) -> int:
        return max((progress.lag_bytes for progress in self.lanes.values()), default=0)


class Snapshot(Struct):
    taken_at: float
    version: str = __version__
    process: int | None = None  # None if it was made from saved state
    started_at: float | None = None
    streams: dict[str, StreamState] = {}
    lanes: dict[str, LaneState] = {}
    worst_files: list[FileState] = []
    spool_bytes: int = 0
    dead_letter_bytes: int = 0
    descriptors: int = 0
    polling: bool = False  # file events were wanted, and cannot be had
    state_problem: Problem | None = None
    worker_restarts: int = 0

    def add_counters(self, other: "Snapshot") -> None:
        """Take in what a worker has counted, for the streams and lanes that are here."""
        for name in self.streams.keys() & other.streams.keys():
            ours, theirs = self.streams[name], other.streams[name]
            ours.chunker_hits = _sum(ours.chunker_hits, theirs.chunker_hits, ours.chunker_hits)
            ours.oddities = _sum(ours.oddities, theirs.oddities, ours.oddities | theirs.oddities)
            for key in ours.flows.keys() & theirs.flows.keys():
                ours.flows[key].records.add(theirs.flows[key].records)
                ours.flows[key].bytes.add(theirs.flows[key].bytes)
        for key in self.lanes.keys() & other.lanes.keys():
            lane, more = self.lanes[key], other.lanes[key]
            lane.errors += more.errors
            lane.sends = [a + b for a, b in zip_longest(lane.sends, more.sends, fillvalue=0)]
            lane.send_seconds += more.send_seconds

    def add_conditions(self, other: "Snapshot") -> None:
        """Take in what holds only while that worker lives."""
        for name in self.streams.keys() & other.streams.keys():
            ours, theirs = self.streams[name], other.streams[name]
            ours.problems = ours.problems or theirs.problems
            ours.unreadable = max(ours.unreadable, theirs.unreadable)
            for key in ours.flows.keys() & theirs.flows.keys():
                flow = ours.flows[key]
                flow.lag_bytes += theirs.flows[key].lag_bytes
                flow.lag_seconds = max(flow.lag_seconds, theirs.flows[key].lag_seconds)
        for key in self.lanes.keys() & other.lanes.keys():
            self.lanes[key].problem = self.lanes[key].problem or other.lanes[key].problem


class Finding(Struct):
    """What one stream makes of a path: either it follows the file, or has a reason not to."""

    stream: str
    file: FileState | None = None
    reason: str | None = None


class FileReport(Struct):
    path: str
    taken_at: float
    running: bool
    findings: list[Finding]
    waiting: dict[str, dict[str, str]] = {}  # by stream and lane: why it is not moving


def _sum(first: dict[str, int], second: dict[str, int], keys: Iterable[str]) -> dict[str, int]:
    total = Counter(first) + Counter(second)
    return {key: total[key] for key in keys}
