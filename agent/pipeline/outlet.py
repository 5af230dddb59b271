"""Joins one stream to its lanes."""

import asyncio
import time
from collections.abc import Callable, Mapping

from agent.chunkers.processor import Processor
from agent.model import Batch, Gauge, Position, Receipt
from agent.pipeline.lane import Lane

_BURSTS_PER_SECOND = 10


class _Throttle:
    """A lane as a rate-limited stream sees it: after a batch, not hungry until that batch's time is up."""

    def __init__(self, lane: Lane, rate: float, wake: Callable[[], None]) -> None:
        self._lane = lane
        self._rate = rate
        self._wake = wake
        self._free_at = 0.0

    @property
    def hungry(self) -> bool:
        return self._lane.hungry and time.monotonic() >= self._free_at

    @property
    def has_room(self) -> bool:
        return self._lane.has_room and time.monotonic() >= self._free_at

    def stalled_for(self) -> float:
        return self._lane.stalled_for()

    def spend(self, records: int, now: float) -> None:
        self._free_at = max(self._free_at, now - 1 / _BURSTS_PER_SECOND) + records / self._rate
        if self._free_at > now:
            asyncio.get_running_loop().call_later(self._free_at - now + 0.002, self._wake)


class StreamOutlet:
    def __init__(
        self,
        processor: Processor,
        lanes: Mapping[str, Lane],
        rate_limit: float | None,
        wake: Callable[[], None],
    ) -> None:
        self.processor = processor
        self._lanes = lanes
        self._throttles = (
            {key: _Throttle(lane, rate_limit, wake) for key, lane in lanes.items()} if rate_limit else {}
        )
        self.lanes: Mapping[str, Gauge] = self._throttles or lanes
        self.most_records = max(1, int(rate_limit / _BURSTS_PER_SECOND)) if rate_limit else None

    def deliver(self, batch: Batch, position: Position, receipts: Mapping[str, Receipt]) -> None:
        now = time.monotonic()
        for key, parcel in self.processor.process(batch, receipts).items():
            self._lanes[key].put(parcel, receipts[key], position)
            if self._throttles:
                self._throttles[key].spend(len(parcel.batch.records), now)

    def flush(self) -> None:
        for lane in self._lanes.values():
            lane.flush()
