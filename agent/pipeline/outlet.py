"""Joins one stream to its lanes."""

import asyncio
import io
import logging
import time
import traceback
from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import replace

from agent.chunkers.processor import Processor
from agent.model import Batch, Parcel, Position, Receipt, Reject
from agent.pipeline.lane import Lane

log = logging.getLogger("tailrace")

_BURSTS_PER_SECOND = 10
_BATCH_SECONDS = 0.1
_FIRST_BATCH_RECORDS = 1000.0


class Valve:
    """A lane as one stream sees it: shut while paused, and under a rate limit until a batch's time is up."""

    def __init__(self, lane: Lane) -> None:
        self.lane = lane
        self.paused = False
        self.free_at = 0.0

    @property
    def _is_open(self) -> bool:
        return not self.paused and (not self.free_at or time.monotonic() >= self.free_at)

    @property
    def hungry(self) -> bool:
        return self.lane.hungry and self._is_open

    @property
    def has_room(self) -> bool:
        return self.lane.has_room and self._is_open

    def stalled_for(self) -> float:
        return self.lane.stalled_for()


class _NoReceipt:
    """For a part of a batch that is not its last."""

    def stored(self, position: Position) -> None:
        pass


_NO_RECEIPT = _NoReceipt()


class StreamOutlet:
    processor: Processor

    def __init__(self, wake: Callable[[], None]) -> None:
        self.lanes: dict[str, Valve] = {}
        self._affordable = _FIRST_BATCH_RECORDS
        self._wake = wake
        self._past: Mapping[str, Processor] = {}
        self._rate: float | None = None

    def connect(
        self,
        processor: Processor,
        past: Mapping[str, Processor],
        lanes: Mapping[str, Lane],
        rate: float | None,
    ) -> None:
        """`past` holds the processors of earlier routings, by id."""
        self.processor, self._past, self._rate = processor, past, rate
        self.lanes = {key: self.lanes.get(key) or Valve(lane) for key, lane in lanes.items()}

    @property
    def most_records(self) -> int:
        return max(
            1, int(min(self._affordable, self._rate / _BURSTS_PER_SECOND if self._rate else self._affordable))
        )

    def deliver(self, batch: Batch, position: Position, receipts: Mapping[str, Receipt]) -> None:
        began = time.monotonic()
        parts = list(self._by_routing(batch)) if batch.routings else [(batch, self.processor)]
        for part, processor in parts:
            parcels = _process(processor, part, [key for key in receipts if key in processor.shapes])
            for key, receipt in receipts.items():
                parcel, valve = parcels.get(key) or Parcel(part, (), [], 0), self.lanes[key]
                valve.lane.put(parcel, receipt if part is parts[-1][0] else _NO_RECEIPT, position)
                if self._rate:
                    self._spend(valve, len(parcel.batch.records) / self._rate)
        # Costly records, as for a runaway regex, come in small batches, so that other streams get turns.
        affordable = len(batch.records) * _BATCH_SECONDS / max(1e-6, time.monotonic() - began)
        if affordable < len(batch.records) or affordable > self._affordable:
            self._affordable = min(affordable, self._affordable * 8 + 1)

    def _by_routing(self, batch: Batch) -> Iterator[tuple[Batch, Processor]]:
        offsets, start = batch.offsets(), 0
        for until, key in [*batch.routings, (batch.end + 1, "")]:
            part = batch.only([row for row, offset in enumerate(offsets) if start <= offset < until])
            part.rejects = [reject for reject in batch.rejects if start <= reject.offset < until]
            part.start, part.end = (max(batch.start, min(batch.end, edge)) for edge in (start, until))
            if part.records or part.rejects or not key:
                yield part, self._past.get(key, self.processor)
            start = until

    def _spend(self, valve: Valve, seconds: float) -> None:
        now = time.monotonic()
        valve.free_at = max(valve.free_at, now - 1 / _BURSTS_PER_SECOND) + seconds
        if valve.free_at > now:
            asyncio.get_running_loop().call_later(valve.free_at - now + 0.002, self._wake)

    def flush(self) -> None:
        for valve in self.lanes.values():
            valve.lane.flush()


def _process(processor: Processor, batch: Batch, lanes: list[str]) -> dict[str, Parcel]:
    """A record that trips a fault of ours is a dead letter, lest it end the agent at every start."""
    try:
        return processor.process(batch, lanes)
    except Exception as fault:
        # Without its message, which may quote a record that is not yet redacted.
        place = traceback.extract_tb(fault.__traceback__)[-1]
        log.error("a fault in Tailrace: %s at %s:%s", type(fault).__name__, place.filename, place.lineno)
    offsets, sound, rejects = batch.offsets(), [], list(batch.rejects)
    batch = replace(batch, offsets=lambda: offsets)
    for row, record in enumerate(batch.records):
        try:
            processor.process(batch.only([row]), lanes)
            sound.append(row)
        except Exception as error:
            rejects.append(
                Reject(offsets[row], f"a fault in Tailrace ({type(error).__name__})", io.BytesIO(record))
            )
    return processor.process(replace(batch.only(sound), rejects=rejects), lanes)
