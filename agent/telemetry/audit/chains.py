"""Judge whether each lane's ranges of each file are unbroken. No I/O."""

from collections.abc import Iterable, Iterator, Sequence
from math import inf
from typing import Literal

from msgspec import Struct

from agent.telemetry.audit.entries import FileEntry, Lost, Started, Stored

Kind = Literal["gap", "missing", "altered", "lost", "repeat", "unverifiable"]
FAILURES: tuple[Kind, ...] = "gap", "missing", "altered", "lost"


class Finding(Struct):
    kind: Kind
    reason: str
    host: str
    stream: str = ""
    lane: str = ""
    file: str = ""
    path: str = ""
    start: int = 0
    end: int = 0


class Blind(Struct):
    """A time from which some of a host's entries are not to be had."""

    since: float
    until: float
    reason: str


def finding(kind: Kind, entry: FileEntry, start: int, end: int, reason: str) -> Finding:
    return Finding(kind, reason, entry.host, entry.stream, entry.lane, entry.file, entry.path, start, end)


def judge_chain(entries: Sequence[FileEntry], blinds: Sequence[Blind]) -> Iterator[Finding]:
    """`entries` are all of one lane and one file."""
    stored = sorted((e for e in entries if isinstance(e, Stored)), key=lambda e: (e.start, e.end))
    yield from _holes(entries, blinds)
    yield from _repeats(stored)
    for loss in (entry for entry in entries if isinstance(entry, Lost)):
        if loss.start == loss.end:
            yield finding("lost", loss, loss.start, loss.end, f"{loss.cause}; the rest of an archive")
        for start, end in _uncovered(loss.start, loss.end, stored):
            yield finding("lost", loss, start, end, loss.cause)
    for entry in stored:
        placed = sum(holding.records for holding in entry.batches)
        if entry.kafka and placed != entry.records:
            reason = f"Kafka acknowledged {placed} records for {entry.records}"
            yield finding(
                "gap" if placed < entry.records else "repeat", entry, entry.start, entry.end, reason
            )


def _holes(entries: Sequence[FileEntry], blinds: Sequence[Blind]) -> Iterator[Finding]:
    starts = {entry.start for entry in entries if isinstance(entry, Started)}
    reached, reached_at = min(starts, default=0), -inf
    for entry in sorted(entries, key=lambda entry: (entry.start, entry.end)):
        if entry.start > reached:
            # The entries that would fill it were made between those on its two sides, unless a
            # rewind made the first side later: then they may be of any age.
            early, late = (reached_at if reached_at <= entry.time else -inf), entry.time
            excuse = next((b.reason for b in blinds if b.since <= late and early <= b.until), None)
            if entry.start in starts:
                excuse = "the lane or the audit was not configured then"
            kind: Kind = "unverifiable" if excuse else "gap"
            yield finding(kind, entry, reached, entry.start, excuse or "no entry accounts for it")
        if entry.end > reached or (entry.end == reached and reached_at == -inf):
            reached, reached_at = entry.end, entry.time


def _repeats(stored: Sequence[Stored]) -> Iterator[Finding]:
    reached, last = 0, None
    for entry in stored:
        if entry.start < (end := min(reached, entry.end)):
            if last and entry.start <= last.end:
                last.end = max(last.end, end)
            else:
                yield from [last] if last else []
                last = finding("repeat", entry, entry.start, end, "stored more than once")
        reached = max(reached, entry.end)
    yield from [last] if last else []


def _uncovered(start: int, end: int, stored: Iterable[Stored]) -> Iterator[tuple[int, int]]:
    for entry in stored:
        if start < (until := min(entry.start, end)):
            yield start, until
        start = max(start, entry.end)
    if start < end:
        yield start, end
