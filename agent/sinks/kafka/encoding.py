"""Kafka's v2 record batch, built with no Python code run per record.

A record with no key, no headers and the timestamp of its batch is

    length  attributes=0  timestamp delta=0 | offset delta | key length=-1  value length | value | headers=0

The first and third parts depend on the value's length and are looked up; the second is the same in
every batch; the last is folded into the first part of the next record. One join puts them together.
"""

from collections.abc import Callable
from functools import cache, partial
from operator import itemgetter
from struct import Struct
from typing import Any, NamedTuple

from google_crc32c import extend as extend_crc

from agent.sinks.kafka.compression import Codec

_UNCHECKED = Struct(">qiibI")  # base offset, length, leader epoch, magic, CRC of all that follows
_CHECKED = Struct(">hiqqqhii")  # attributes, last offset delta, first and last time, stamp, count
_BEFORE_LENGTH = 12  # bytes that the length field does not count

HEADER_BYTES = _UNCHECKED.size + _CHECKED.size
MAX_RECORDS = 16384  # in one batch; bounds the table of offsets
MAX_RECORD_OVERHEAD = 17

# Records are joined in runs, because a join takes 80 bytes of scratch memory a piece.
# Offsets grow by a byte at 64 and at 8192, so runs end there too.
_RUN_ENDS = (64, *range(1024, MAX_RECORDS + 1, 1024))
_MAX_REMEMBERED_LENGTHS = 4096


class Stamp(NamedTuple):
    """What lets a broker recognise a batch that it already has."""

    producer_id: int
    epoch: int
    sequence: int


def _varint(number: int) -> bytes:
    rest = number << 1  # zigzag, for a number that is not negative
    encoded = bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    encoded.append(rest)
    return bytes(encoded)


def _before_value(length: int) -> bytes:
    return b"\x01" + _varint(length)


def _before_offset(offset_width: int, length: int) -> bytes:
    return b"\0" + _varint(3 + offset_width + len(_before_value(length)) + length) + b"\0\0"


def size_alone(length: int) -> int:
    """The bytes of an uncompressed batch with one value of this length."""
    return HEADER_BYTES + len(_before_offset(1, length)) + 1 + len(_before_value(length)) + length


class _ByLength:
    """Remembers a function of a value's length."""

    def __init__(self, compute: Callable[[int], bytes]) -> None:
        self._compute = compute
        self._known: dict[int, bytes] = {}  # a subclass with __missing__ would slow every hit

    def look_up(self, getter: Callable[[dict[int, bytes]], Any], values: list[bytes]) -> tuple[bytes, ...]:
        known = self._known
        try:
            found = getter(known)
        except KeyError:
            if len(known) > _MAX_REMEMBERED_LENGTHS:
                known.clear()
            for length in set(map(len, values)).difference(known):
                known[length] = self._compute(length)
            found = getter(known)
        return tuple(found) if len(values) > 1 else (found,)  # an itemgetter of one gives no tuple


_BEFORE_VALUE = _ByLength(_before_value)
_BEFORE_OFFSET = {width: _ByLength(partial(_before_offset, width)) for width in (1, 2, 3)}


@cache
def _run_layout(start: int, end: int) -> tuple[list[bytes], _ByLength]:
    """Four pieces for each record of a run, with the offsets filled in."""
    pieces = [b""] * (4 * (end - start))
    pieces[1::4] = map(_varint, range(start, end))
    return pieces, _BEFORE_OFFSET[len(pieces[1])]


def _encode_records(values: list[bytes]) -> list[bytes]:
    runs = []
    start = 0
    for end in _RUN_ENDS:
        layout, before_offset = _run_layout(start, end)
        run = values[start:end]
        getter = itemgetter(*map(len, run))
        pieces = layout[: 4 * len(run)]
        pieces[0::4] = before_offset.look_up(getter, run)
        pieces[2::4] = _BEFORE_VALUE.look_up(getter, run)
        pieces[3::4] = run
        if not start:
            pieces[0] = pieces[0][1:]
        if end >= len(values):
            pieces.append(b"\0")
            runs.append(b"".join(pieces))
            return runs
        runs.append(b"".join(pieces))
        start = end
    raise ValueError(f"a batch holds at most {MAX_RECORDS} records")


def encode_batch(values: list[bytes], timestamp_ms: int, stamp: Stamp, codec: Codec | None) -> list[bytes]:
    """One batch of one or more values, as buffers to be written one after the other."""
    body = _encode_records(values)
    attributes = 0
    if codec:
        plain = b"".join(body)
        packed = codec.compress(plain)
        # Compression must never take a batch over the size that it was cut to.
        if len(packed) < len(plain):
            body, attributes = [packed], codec.attribute
    count = len(values)
    checked = _CHECKED.pack(attributes, count - 1, timestamp_ms, timestamp_ms, *stamp, count)
    crc = extend_crc(0, checked)
    size = HEADER_BYTES
    for buffer in body:
        crc = extend_crc(crc, buffer)
        size += len(buffer)
    return [_UNCHECKED.pack(0, size - _BEFORE_LENGTH, -1, 2, crc) + checked, *body]
