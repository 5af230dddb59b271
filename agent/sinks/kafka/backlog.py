"""The records of one send that go to one partition, cut into batches and traced back to their parcels."""

from bisect import bisect_right
from itertools import accumulate

from agent.model import Failure, Parcel, Verdict
from agent.sinks.kafka.encoding import HEADER_BYTES, MAX_RECORD_OVERHEAD, MAX_RECORDS, size_alone


class Backlog:
    """Records leave from the front, as accepted or failed."""

    __slots__ = ("_ends", "_parcels", "_size", "_start", "_values", "failures", "partition", "trouble")

    def __init__(self, partition: int) -> None:
        self.partition = partition
        self.failures: list[Failure] = []
        self.trouble = ""  # why the last attempt stopped
        self._values: list[bytes] = []
        self._parcels: list[int] = []
        self._ends: list[int] = []  # of each parcel in _values
        self._size = 0
        self._start = 0

    def __len__(self) -> int:
        return len(self._values) - self._start

    def add(self, index: int, parcel: Parcel) -> None:
        self._values += parcel.payloads
        self._parcels.append(index)
        self._ends.append(len(self._values))
        self._size += parcel.size

    def next_batch(self, max_bytes: int, preferred: list[bytes] | None) -> list[bytes]:
        """The values at the front that fit in a batch, or `preferred` if the front is just that.

        Values too large for any batch are refused on the way, so the result may be empty.
        """
        values = self._values
        room = max_bytes - HEADER_BYTES
        fits_whole = self._size + MAX_RECORD_OVERHEAD * len(values) <= room
        while not fits_whole and self and (size := size_alone(len(values[self._start]))) > max_bytes:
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

    def accept(self, count: int) -> None:
        self._start += count

    def fail(self, count: int, verdict: Verdict, reason: str) -> None:
        stop = self._start + count
        while self._start < stop:
            place = bisect_right(self._ends, self._start)
            first = self._ends[place - 1] if place else 0
            end = min(stop, self._ends[place])
            indexes = range(self._start - first, end - first)
            self.failures.append(Failure(self._parcels[place], indexes, verdict, reason))
            self._start = end
