"""The files, one for each hour, that will be closed together."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import IO

from agent.formats.boom.layout import HOUR_SECONDS
from agent.formats.boom.writer import BLOCK_BYTES, SYNC_BYTES, RecordEncoder, block, header

_BUFFERED_BYTES = 8 << 20  # over all hours


class Roll:
    """Finished blocks wait in one nameless file, so any number of hours takes one descriptor."""

    def __init__(self, create_time: int, scratch: IO[bytes]) -> None:
        self.began = time.monotonic()
        self.encoder = RecordEncoder(create_time)
        self.size = 0  # of the finished blocks
        self._scratch = scratch
        self._sync = os.urandom(SYNC_BYTES)
        self._records: defaultdict[int, bytearray] = defaultdict(bytearray)  # all three by hour
        self._counts: Counter[int] = Counter()
        self._extents: dict[int, list[tuple[int, int]]] = {}

    @property
    def hours(self) -> list[int]:
        return list(self._extents)

    def add(self, times: list[int], messages: Sequence[bytes]) -> None:
        for second, record in self.encoder.encode(times, messages):
            hour = second // HOUR_SECONDS
            self._extents.setdefault(hour, [])
            self._records[hour] += record
            self._counts[hour] += 1
            if len(self._records[hour]) >= BLOCK_BYTES:
                self._set_aside(hour)
        if sum(map(len, self._records.values())) > _BUFFERED_BYTES:
            for hour in list(self._records):
                self._set_aside(hour)

    def content(self, hour: int) -> Iterator[bytes]:
        """That hour's whole file. It can be had once."""
        yield header(self._sync)
        for offset, length in self._extents[hour]:
            yield os.pread(self._scratch.fileno(), length, offset)
        if hour in self._records:
            yield self._take_block(hour)

    def close(self) -> None:
        self._scratch.close()

    def _take_block(self, hour: int) -> bytes:
        return block(self._records.pop(hour), self._counts.pop(hour), self._sync)

    def _set_aside(self, hour: int) -> None:
        rest = memoryview(self._take_block(hour))
        self._extents[hour].append((self.size, len(rest)))
        self.size += len(rest)
        while rest:
            rest = rest[self._scratch.write(rest) :]
