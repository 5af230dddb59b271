"""Archives and manifests as a source. They are read once through, and keep no watermarks."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence

from agent.bell import Bell
from agent.formats.framing import NOT_A_RECORD
from agent.formats.omniture.rows import row_texts
from agent.model import Batch, Origin, Outlet, Position
from agent.sources.cutter import reject_oversize
from agent.sources.omniture.local import local_delivery
from agent.sources.oversize import Oversize, too_large
from agent.sources.rules import Rules
from agent.sources.stdin import UNSTORED_BYTES, Progress


class DeliverySource:
    def __init__(self, stream: str, paths: Sequence[str], rules: Rules, outlet: Outlet) -> None:
        self._stream = stream
        self._paths = paths
        self._rules = rules
        self._outlet = outlet
        self._progress = {lane: Progress(self._release) for lane in outlet.lanes}
        self._unstored: deque[tuple[Batch, Position]] = deque()
        self._read = self._stored = 0  # positions run on from one file to the next
        self._problems: list[str] = []
        self._bell = Bell()
        self._done = False

    async def run(self) -> None:
        for path in self._paths:
            try:
                await self._deliver(self._batches(path))
            except OSError as error:
                self._problems.append(str(error))
        self._done = True
        await asyncio.Future()

    async def _deliver(self, batches: Iterator[Batch]) -> None:
        while batch := await asyncio.to_thread(lambda: next(batches, None)):
            while not self._may_deliver():
                await self._bell.wait()
            self._read += batch.end - batch.start
            position = Position(self._read, self._read)
            self._unstored.append((batch, position))
            self._outlet.deliver(batch, position, self._progress)

    def _batches(self, path: str) -> Iterator[Batch]:
        rules, path = self._rules, os.path.abspath(path)
        status, limit = os.stat(path), rules.max_record_bytes
        oversize, start = None, 0
        for span in local_delivery(path).rows(rules.charset, limit):
            file = os.path.join(os.path.dirname(path), span.file)
            # The same when it is shipped again, so that an index ends up with one copy.
            origin = Origin(self._stream, f"{file}:{status.st_size}:{status.st_mtime_ns}", file, path)
            texts = row_texts(span.rows, span.charset, keep_escapes=rules.keeps_escapes)
            records = list(map(str.encode, texts))
            batch = Batch(origin, span.start, span.end, records, span.offsets.copy, time.time())
            batch.first_seen = [(0, status.st_mtime)]
            reject_oversize(batch, limit)
            if span.oversize is not None:
                if not oversize:
                    oversize, start = Oversize(span.start, span.charset, rules.scratch_dir), span.start
                oversize.append(span.oversize)
                if not span.ends_row:
                    continue
                reject = too_large(start, oversize.finish(), oversize.body, limit)
                reject.reason = NOT_A_RECORD + reject.reason
                batch.start, batch.rejects, oversize = start, [reject], None
            if rules.feeds:
                rules.feeds.schema_of(origin)  # a bad header stops the delivery, not each of its rows
            yield batch

    def _may_deliver(self) -> bool:
        if self._read - self._stored >= UNSTORED_BYTES:
            self._outlet.flush()
            return False
        return all(lane.hungry for lane in self._outlet.lanes.values())

    def _release(self) -> None:
        self._stored = min(progress.position.offset for progress in self._progress.values())
        while self._unstored and self._unstored[0][1].offset <= self._stored:
            self._unstored.popleft()
        self._bell.ring()

    def wake(self) -> None:
        self._bell.ring()

    def rewind(self, lane: str) -> None:
        if progress := self._progress.get(lane):
            for batch, position in self._unstored:
                if position > progress.position:
                    self._outlet.deliver(batch, position, {lane: progress})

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
