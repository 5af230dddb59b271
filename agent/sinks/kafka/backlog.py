"""The records of one send that go to one partition, cut into batches and traced back to their parcels."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from agent.model import Failure, Verdict
from agent.sinks.kafka.encoding import HEADER_BYTES, MAX_RECORD_OVERHEAD, MAX_RECORDS, size_alone

Slot = tuple[str, int]  # a topic and one of its partitions
Share = tuple[int, Sequence[int]]  # a parcel of the send, and some of its payloads, both by index


class Backlog:
    """Records leave from the front, as accepted or failed."""

    def __init__(self, slot: Slot, has_bodies: bool = False) -> None:
        self.slot = slot
        self.has_bodies = has_bodies  # rather than bare values
        self.failures: list[Failure] = []
        self.trouble = ""  # why the last attempt stopped
        self._values: list[bytes] = []
        self._shares: list[Share] = []
        self._ends: list[int] = []  # of each share in _values
        self._size = 0
        self._start = 0

    def __len__(self) -> int:
        return len(self._values) - self._start

    def add(self, share: Share, values: list[bytes], size: int) -> None:
        self._values += values
        self._shares.append(share)
        self._ends.append(len(self._values))
        self._size += size

    def next_batch(self, max_bytes: int, preferred: list[bytes] | None) -> list[bytes]:
        """The values at the front that fit in a batch, or `preferred` if the front is just that.

        Values too large for any batch are refused on the way, so the result may be empty.
        """
        values = self._values
        room = max_bytes - HEADER_BYTES
        fits_whole = self._size + MAX_RECORD_OVERHEAD * len(values) <= room
        while not fits_whole and self:
            if (size := size_alone(len(values[self._start]), self.has_bodies)) <= max_bytes:
                break
            self.fail(1, Verdict.REFUSED, f"the record needs {size} bytes and max_batch_bytes is {max_bytes}")
        start = self._start
        if preferred and values[start : start + len(preferred)] == preferred:
            return preferred
        front = values[start : start + min(MAX_RECORDS, max(1, room // MAX_RECORD_OVERHEAD))]
        if fits_whole:
            return front
        sizes = list(accumulate(map(len, front)))
        count = bisect_right(range(len(front)), room, key=lambda i: sizes[i] + MAX_RECORD_OVERHEAD * (i + 1))
        return front[: count or 1]

    def front(self, count: int) -> Iterator[Share]:
        """Whose the next records are."""
        start, stop = self._start, self._start + count
        while start < stop:
            place = bisect_right(self._ends, start)
            first = self._ends[place - 1] if place else 0
            end = min(stop, self._ends[place])
            parcel, indexes = self._shares[place]
            yield parcel, indexes[start - first : end - first]
            start = end

    def accept(self, count: int) -> None:
        self._start += count

    def fail(self, count: int, verdict: Verdict, reason: str) -> None:
        self.failures += [Failure(*share, verdict, reason) for share in self.front(count)]
        self._start += count

    def give_back(self) -> list[Share]:
        """Remove all that is left, so that it can go to another partition."""
        shares = list(self.front(len(self)))
        self._start = len(self._values)
        return shares
