"""Encode lines as Boom: Avro records of one second each, in deflated blocks."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import groupby

from deflate import deflate_compress

from agent.formats.boom.schema import SCHEMA
from agent.formats.varints import varint

BLOCK_BYTES = 2 << 20  # LogDriver's sync interval
RECORD_LINES = 1000
SYNC_BYTES = 16
_LEVEL = 5  # of libdeflate: about 5% larger than gzip's 6, for a third of the CPU
_LENGTHS_KEPT = 1 << 14


class _Longs(dict[int, bytes]):
    def __missing__(self, number: int) -> bytes:
        encoded = varint(number)
        if number < _LENGTHS_KEPT:
            self[number] = encoded
        return encoded


_LENGTHS = _Longs()
_MS_AND_EVENT_ID = [varint(ms) + b"\0" for ms in range(1000)]


def header(sync: bytes) -> bytes:
    metadata = b"avro.schema", SCHEMA, b"avro.codec", b"deflate"
    return b"Obj\x01" + varint(2) + b"".join(varint(len(text)) + text for text in metadata) + b"\0" + sync


def block(records: bytes | bytearray, count: int, sync: bytes) -> bytes:
    packed = deflate_compress(records, _LEVEL)
    return b"".join([varint(count), varint(len(packed)), packed, sync])


class RecordEncoder:
    """Numbers its records in the order of their lines, whichever files they go to."""

    def __init__(self, create_time: int) -> None:
        self.create_time = create_time
        self._create_time = varint(create_time)
        self._number = 0

    def encode(self, times: list[int], messages: Sequence[bytes]) -> Iterator[tuple[int, bytes]]:
        """Each record with its second. `times` are epoch milliseconds."""
        parts = [b""] * (3 * len(times))
        parts[0::3] = [_MS_AND_EVENT_ID[time % 1000] for time in times]
        parts[1::3] = map(_LENGTHS.__getitem__, map(len, messages))
        parts[2::3] = messages
        for second, first, last in _runs(times):
            for start in range(first, last, RECORD_LINES):
                end = min(last, start + RECORD_LINES)
                self._number += 1
                head = varint(second), self._create_time, varint(self._number), _LENGTHS[end - start]
                yield second, b"".join([*head, b"".join(parts[3 * start : 3 * end]), b"\0"])


def _runs(times: list[int]) -> Iterator[tuple[int, int, int]]:
    """The second, start and end of each run of lines that share a second."""
    start = 0
    if times == sorted(times):
        while start < len(times):
            second = times[start] // 1000
            end = bisect_left(times, (second + 1) * 1000, start)
            yield second, start, end
            start = end
    else:
        for second, run in groupby([time // 1000 for time in times]):
            end = start + len(list(run))
            yield second, start, end
            start = end
