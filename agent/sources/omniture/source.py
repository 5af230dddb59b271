"""Archives and manifests as a source. Each is read from its start, and what a lane has stored is skipped."""

import asyncio
import os
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from functools import partial

from msgspec import Struct

from agent.bell import Bell
from agent.model import Batch, Origin, Outlet, Position
from agent.sources.omniture.batches import batches_of
from agent.sources.omniture.local import local_delivery
from agent.sources.rules import Rules
from agent.sources.stdin import UNSTORED_BYTES, Progress
from agent.state.store import Store


class DeliveryRecord(Struct):
    """The watermarks of one delivery. They count the bytes of its data files, one after another."""

    key: str  # its stream and real path
    version: str  # its size and time; another is another delivery
    marks: dict[str, int] = {}  # by lane
    size: int | None = None  # known once it has been read to its end without a fault


class _Unstored(Struct):
    batch: Batch
    position: Position  # these run on from one delivery to the next
    record: DeliveryRecord
    mark: int
    lanes: set[str]  # that have yet to store it


class DeliverySource:
    def __init__(self, stream: str, paths: Sequence[str], rules: Rules, outlet: Outlet, store: Store) -> None:
        self._stream = stream
        self._paths = paths
        self._rules = rules
        self._outlet = outlet
        self._store = store
        self._progress = {lane: Progress(partial(self._release, lane)) for lane in outlet.lanes}
        self._unstored: deque[_Unstored] = deque()
        self._read = self._stored = 0
        self._problems: list[str] = []
        self._bell = Bell()
        self._done = False

    async def run(self) -> None:
        saved = {record.key: record for record in self._store.load(DeliveryRecord)}
        for path in map(os.path.abspath, self._paths):
            try:
                status, key = os.stat(path), f"{self._stream}:{os.path.realpath(path)}"
                version = f"{status.st_size}:{status.st_mtime_ns}"
                if not (record := saved.get(key)) or record.version != version:
                    record = DeliveryRecord(key, version)
                if record.size is None or self._lanes_short_of(record, record.size):
                    await self._deliver(self._batches(path, version, status.st_mtime), record)
            except OSError as error:
                self._problems.append(str(error))
        self._done = True
        await asyncio.Future()

    def _lanes_short_of(self, record: DeliveryRecord, mark: int) -> dict[str, Progress]:
        return {lane: each for lane, each in self._progress.items() if record.marks.get(lane, 0) < mark}

    async def _deliver(self, batches: Iterator[Batch], record: DeliveryRecord) -> None:
        mark = 0
        while batch := await asyncio.to_thread(lambda: next(batches, None)):
            mark += batch.end - batch.start
            if not (receipts := self._lanes_short_of(record, mark)):
                continue
            while not self._may_deliver(receipts):
                await self._bell.wait()
            self._read += batch.end - batch.start
            position = Position(self._read, self._read)
            self._unstored.append(_Unstored(batch, position, record, mark, set(receipts)))
            self._outlet.deliver(batch, position, receipts)
        record.size = mark
        self._store.put(record.key, record)

    def _batches(self, path: str, version: str, changed_at: float) -> Iterator[Batch]:
        def origin_of(name: str) -> Origin:
            file = os.path.join(os.path.dirname(path), name)
            # The same when it is shipped again, so that an index ends up with one copy.
            return Origin(self._stream, f"{file}:{version}", file, path)

        for batch in batches_of(local_delivery(path), self._rules, origin_of):
            batch.first_seen = [(0, changed_at)]
            if self._rules.feeds:
                self._rules.feeds.schema_of(batch.origin)  # a bad header stops the delivery, not each row
            yield batch

    def _may_deliver(self, lanes: Collection[str]) -> bool:
        if self._read - self._stored >= UNSTORED_BYTES:
            self._outlet.flush()
            return False
        return all(self._outlet.lanes[lane].hungry for lane in lanes)

    def _release(self, lane: str) -> None:
        for each in self._unstored:
            if lane in each.lanes and each.position <= self._progress[lane].position:
                each.lanes.remove(lane)
                each.record.marks[lane] = each.mark
                self._store.put(each.record.key, each.record)
        while self._unstored and not self._unstored[0].lanes:
            self._stored = self._unstored.popleft().position.offset
        self._bell.ring()

    def wake(self) -> None:
        self._bell.ring()

    def rewind(self, lane: str) -> None:
        for each in list(self._unstored):  # an empty one is stored at once
            if lane in each.lanes:
                self._outlet.deliver(each.batch, each.position, {lane: self._progress[lane]})

    def finish(self) -> None:
        """It always reads to the end."""

    def exhausted(self, ignoring: Collection[str] = ()) -> bool:
        return self._done or any(lane in self._progress for lane in ignoring)

    def problems(self) -> Collection[str]:
        return self._problems


def find_deliveries(paths: Sequence[str]) -> tuple[list[str], list[str]]:
    """The archives and manifests to read, and all the files that reading them covers."""
    found, listed = [], set()
    for path in dict.fromkeys(map(os.path.abspath, filter(os.path.isfile, paths))):
        delivery = local_delivery(path)
        if delivery.kind != "rows":
            found.append(path)
            listed |= {os.path.join(os.path.dirname(path), file.name) for file in delivery.listed}
    return [path for path in found if path not in listed], sorted({*found, *listed})
