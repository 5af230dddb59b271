"""Turn what lanes store, and what becomes of files, into entries. Nothing here is done per record."""

import os
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeVar

from agent.model import Parcel, Placement, Position, Receipt
from agent.pipeline.witness import Witness
from agent.sources.files.tracked import Cursor
from agent.state.audit import AuditedFile
from agent.state.records import FileRecord
from agent.state.store import Store
from agent.telemetry.audit.entries import Ended, FileEntry, Holding, Lost, Started, Stored
from agent.telemetry.audit.outbox import Outbox

E = TypeVar("E", bound=FileEntry)

_MOST_BATCHES = 256  # an entry that has this many takes in no further range
_MOST_DEAD_LETTERS = 256  # named in one entry; all are counted


@lru_cache(maxsize=4096)
def _text(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")


def _about(kind: type[E], record: FileRecord, lane: str, start: int, end: int, **more: Any) -> E:
    path = _text(record.name)
    return kind(stream=record.stream, lane=lane, file=record.id, path=path, start=start, end=end, **more)


class Recorder:
    """Follows every file of an agent. It is the rosters' `FileWitness`."""

    def __init__(self, store: Store, outbox: Outbox) -> None:
        self.files = {file.id: file for file in store.load(AuditedFile)}
        self._store = store
        self._outbox = outbox
        self._latest: dict[tuple[str, str], Stored] = {}  # by file and lane, since the last commit
        store.witness = self
        store.before_commit.append(self._seal)

    def _seal(self) -> None:
        for record in self._store.changed(FileRecord):
            self.note_lanes(record)
        self._latest.clear()
        self._outbox.seal()

    def note_lanes(self, record: FileRecord) -> None:
        # A new file or lane is committed before it is read, so its watermark is still its first offset.
        known = file.lanes if (file := self.files.get(record.id)) else []
        if known != (lanes := list(record.marks)):
            for lane, mark in record.marks.items():
                if lane not in known:
                    self._outbox.add(_about(Started, record, lane, mark.sent, mark.sent))
            self.files[record.id] = AuditedFile(record.id, lanes)
            self._store.put(record.id, self.files[record.id])

    def lost(self, record: FileRecord, lanes: Iterable[str], start: int, end: int, cause: str) -> None:
        self.note_lanes(record)
        for lane in lanes:
            self._outbox.add(_about(Lost, record, lane, start, end, cause=cause))

    def ended(self, record: FileRecord) -> None:
        if not self.files.pop(record.id, None):
            return
        self._store.delete(AuditedFile, record.id)
        for lane, mark in record.marks.items():
            if record.lost_from is None and mark.sent < record.size:
                # Left out on purpose: the padding at its end, or the log of a pod that is not selected.
                self._outbox.add(_about(Stored, record, lane, mark.sent, record.size))
            self._outbox.add(_about(Ended, record, lane, record.size, record.size))

    def stored(self, entry: Stored) -> None:
        last = self._latest.get(key := (entry.file, entry.lane))
        if (
            last
            and (last.end, last.kafka) == (entry.start, entry.kafka)
            and len(last.batches) < _MOST_BATCHES
        ):
            last.end = entry.end
            last.records += entry.records
            last.filtered += entry.filtered
            last.dead_lettered += entry.dead_lettered
            last.dead_letters += entry.dead_letters[: _MOST_DEAD_LETTERS - len(last.dead_letters)]
            last.batches += entry.batches
        else:
            self._latest[key] = entry
            self._outbox.add(entry)


class LaneRecorder(Witness):
    """Holds back what a lane's sink has accepted until it is stored."""

    def __init__(
        self, lane: str, recorder: Recorder, is_kafka: Callable[[], bool], joins_lines: Callable[[str], bool]
    ) -> None:
        """`joins_lines` says whether a stream reads container logs."""
        self._joins_lines = joins_lines
        self._lane = lane
        self._recorder = recorder
        self._ask_if_kafka = is_kafka
        self._is_kafka = False
        self._holdings: dict[int, list[Holding]] = {}  # these two by the id of a batch in flight
        self._refused: dict[int, list[tuple[int, int]]] = {}
        self._open: dict[str, Stored] = {}  # by file
        self._reached: dict[Cursor, int] = {}
        self._accepted: list[Stored] = []

    def sink_changed(self) -> None:
        self._is_kafka = self._ask_if_kafka()

    def placed(self, placement: Placement) -> None:
        count = sum(len(indexes) for _, indexes in placement.shares)
        where = placement.topic, placement.partition, placement.first_offset, count, placement.checksum
        for parcel, indexes in placement.shares:
            batch = parcel.batch
            holding = Holding(*where, len(indexes), batch.start, batch.end)
            self._holdings.setdefault(id(batch), []).append(holding)

    def refused(self, parcel: Parcel) -> None:
        batch, offsets = parcel.batch, parcel.batch.offsets()
        places = [(offsets[row], len(batch.records[row])) for row in parcel.rows]
        self._refused.setdefault(id(batch), []).extend(places)

    def accepted(self, parcel: Parcel, receipt: Receipt, position: Position) -> None:
        batch, origin = parcel.batch, parcel.batch.origin
        holdings, dead = self._holdings.pop(id(batch), ()), self._refused.pop(id(batch), [])
        if origin.id not in self._recorder.files:
            return  # a queue or standard input, which has no ranges
        entry = self._open.pop(origin.id, None) or Stored(
            stream=origin.stream, lane=self._lane, file=origin.id, path=_text(origin.path),
            start=batch.start, end=batch.end, kafka=self._is_kafka,
        )  # fmt: skip
        read = batch.filtered + len(batch.records) + len(batch.rejects)
        entry.records += len(parcel.payloads) - len(dead)
        entry.filtered += read - len(parcel.payloads) - len(parcel.rejects)
        entry.batches += holdings
        if dead or parcel.rejects:
            dead += [(reject.offset, reject.size) for reject in parcel.rejects]
            entry.dead_lettered += len(dead)
            entry.dead_letters = (entry.dead_letters + dead)[:_MOST_DEAD_LETTERS]
        if not isinstance(receipt, Cursor):
            self._open[origin.id] = entry  # a batch comes in parts where its routing changes
            return
        if batch.routings or self._joins_lines(origin.stream):
            # A part has not the whole span, and container logs are read ahead of their open records.
            before = self._reached.get(receipt, receipt.file.record.marks.get(self._lane, position).sent)
            entry.start, entry.end = min(before, position.sent), position.sent
        self._reached[receipt] = position.sent
        self._accepted.append(entry)

    def settled(self) -> None:
        for entry in self._accepted:
            self._recorder.stored(entry)
        self._accepted.clear()
        self._reached.clear()

    def voided(self) -> None:
        for held in self._holdings, self._refused, self._open, self._reached, self._accepted:
            held.clear()
