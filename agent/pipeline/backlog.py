"""What a lane has been given and its sink has not yet accepted, weighed in bytes of memory."""

from collections import deque
from typing import NamedTuple

from agent.model import Batch, Parcel, Position, Receipt

_RECORD_OVERHEAD, _PARCEL_OVERHEAD = 48, 600  # what Python spends on each, in bytes


class Entry(NamedTuple):
    parcel: Parcel
    receipt: Receipt
    position: Position
    weight: int


class Backlog:
    def __init__(self) -> None:
        self.waiting_bytes = 0
        self.in_flight: list[Entry] = []
        self._waiting: deque[Entry] = deque()

    def put(self, parcel: Parcel, receipt: Receipt, position: Position) -> None:
        batch = parcel.batch
        weight = parcel.size + len(parcel.payloads) * _RECORD_OVERHEAD + _PARCEL_OVERHEAD
        if parcel.payloads is not batch.records or parcel.rejects:
            weight += batch.end - batch.start + len(batch.records) * _RECORD_OVERHEAD
        self._waiting.append(Entry(parcel, receipt, position, weight))
        self.waiting_bytes += weight

    def take(self, room: int) -> list[Entry]:
        """Put up to `room` bytes of payloads in flight, but at least one parcel."""
        entries: list[Entry] = []
        while self._waiting and (not entries or self._waiting[0].parcel.size < room):
            entries.append(self._waiting.popleft())
            room -= entries[-1].parcel.size + 1
            self.waiting_bytes -= entries[-1].weight
        self.in_flight = entries
        return entries

    def batches(self) -> list[Batch]:
        """Oldest first."""
        return [entry.parcel.batch for entry in (*self.in_flight, *self._waiting)]
