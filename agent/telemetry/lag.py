"""How far each lane is behind in a stream's files, in bytes and in time."""

import heapq
import os
from collections.abc import Iterable, Mapping

from agent.sources.files.tracked import Cursor, TrackedFile
from agent.telemetry.snapshot import MOST_LISTED, FileState, Progress, StreamState

_MOST_SIGHTINGS = 32

Sightings = list[tuple[int, float]]  # ascending: a size, and a time by which the file had reached it
OldestReads = Mapping[str, Mapping[tuple[str, str], float]]  # by lane, then by stream and origin


class LagClock:
    """Files do not say when each byte was written, so this remembers the sizes that it has seen.

    An age is never overstated. Nothing is kept for a file that every lane has stored.
    """

    def __init__(self) -> None:
        self._sightings: dict[str, Sightings] = {}

    def keep_only(self, ids: Iterable[str]) -> None:
        self._sightings = {key: self._sightings[key] for key in ids if key in self._sightings}

    def measure(self, file: TrackedFile, reads: OldestReads, now: float) -> FileState:
        record = file.record
        size, written_at = _size_and_time(file, now)
        state = FileState(record.stream, record.path, size, {}, _note(file))
        sightings = self._sightings.setdefault(record.id, [])
        stored = min((mark.sent for mark in record.marks.values()), default=size)
        sightings[:] = [sighting for sighting in sightings if stored < sighting[0] <= size]
        if not sightings or sightings[-1][0] < size:
            sightings.append((size, written_at))
        if len(sightings) > _MOST_SIGHTINGS:
            del sightings[1:-1:2]
        for lane, cursor in file.cursors.items():
            progress = state.lanes[lane] = Progress(record.marks[lane].sent)
            if progress.stored < size and is_behind(cursor):
                seen_at = next(at for reached, at in sightings if reached > progress.stored)
                read_at = reads.get(lane, {}).get((record.stream, record.id), now)
                progress.is_held = cursor.settled
                progress.lag_bytes = size - progress.stored
                progress.lag_seconds = max(0.0, now - min(seen_at, read_at))
        return state


def is_behind(cursor: Cursor) -> bool:
    return not cursor.settled or cursor.cutter.due is not None


def _size_and_time(file: TrackedFile, now: float) -> tuple[int, float]:
    """The record's size is as of the last read or scan, and a lane that is stuck makes no reads."""
    record = file.record
    size, written_at = record.size, file.signature[1] / 1e9 if file.signature else now
    if record.compression:
        size = size if record.complete else max(size + 1, record.packed_size)
    elif file.descriptor is not None and not file.changed:
        status = os.fstat(file.descriptor)
        size, written_at = max(size, status.st_size), status.st_mtime
    return size, written_at


def _note(file: TrackedFile) -> str | None:
    if file.spooled:
        return "deleted; its rest is in the spool"
    return "deleted, and still open" if file.deleted_at is not None else file.damage


def add_lag(stream: StreamState, files: Iterable[FileState]) -> None:
    for file in files:
        for lane, progress in file.lanes.items():
            if flow := stream.flows.get(lane):
                flow.lag_bytes += progress.lag_bytes
                flow.lag_seconds = max(flow.lag_seconds, progress.lag_seconds)


def worst(files: Iterable[FileState]) -> list[FileState]:
    return [file for file in heapq.nlargest(MOST_LISTED, files, key=lambda f: f.lag_bytes) if file.lag_bytes]
