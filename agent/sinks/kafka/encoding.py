"""Kafka's v2 record batch, built with no Python code run per record.

A record with no key, no headers and the timestamp of its batch is

    length  attributes=0  timestamp delta=0 | offset delta | key length=-1  value length | value | headers=0

The first and third parts depend on the value's length and are looked up; the second is the same in
every batch; the last is folded into the first part of the next record. One join puts them together.

A record with a key or headers comes here as a *body*: all that follows the offset delta, ready made.
"""

from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial, reduce
from operator import itemgetter
from struct import Struct
from typing import Any, NamedTuple

from google_crc32c import extend as extend_crc

from agent.formats.varints import varint
from agent.sinks.kafka.compression import Codec

_UNCHECKED = Struct(">qiibI")  # base offset, length, leader epoch, magic, CRC of all that follows
_CHECKED = Struct(">hiqqqhii")  # attributes, last offset delta, first and last time, stamp, count
_BEFORE_LENGTH = 12  # bytes that the length field does not count

HEADER_BYTES = _UNCHECKED.size + _CHECKED.size
MAX_RECORDS = 16384  # in one batch; bounds the table of offsets
MAX_RECORD_OVERHEAD = 17
NULL = b"\x01"  # a length of -1

# Records are joined in runs, because a join takes 80 bytes of scratch memory a piece.
# Offsets grow by a byte at 64 and at 8192, so runs end there too.
_RUN_ENDS = (64, *range(1024, MAX_RECORDS + 1, 1024))
_LISTED_LENGTHS, _MAX_REMEMBERED_LENGTHS = 768, 4096


class Stamp(NamedTuple):
    """What lets a broker recognise a batch that it already has."""

    producer_id: int
    epoch: int
    sequence: int


def sized(data: bytes | None) -> bytes:
    """A key, a value, or either half of a header."""
    return NULL if data is None else varint(len(data)) + data


def encode_header(name: str, value: bytes | None) -> bytes:
    return sized(name.encode()) + sized(value)


def _before_body(offset_width: int, length: int) -> bytes:
    return varint(2 + offset_width + length) + b"\0\0"


def _before_value(length: int) -> bytes:
    return b"\x01" + varint(length)


def _before_offset(offset_width: int, length: int) -> bytes:
    return b"\0" + varint(3 + offset_width + len(_before_value(length)) + length) + b"\0\0"


def size_alone(length: int, is_body: bool = False) -> int:
    """The bytes of an uncompressed batch with one value, or body, of this length."""
    if is_body:
        return HEADER_BYTES + len(_before_body(1, length)) + 1 + length
    return HEADER_BYTES + len(_before_offset(1, length)) + 1 + len(_before_value(length)) + length


class _ByLength:
    """Remembers a function of a value's length."""

    def __init__(self, compute: Callable[[int], bytes]) -> None:
        self._compute = compute
        self._known: dict[int, bytes] = {}  # a subclass with __missing__ would slow every hit

    @cached_property
    def _short(self) -> list[bytes]:
        return list(map(self._compute, range(_LISTED_LENGTHS)))

    def look_up(self, getter: Callable[[Any], Any], values: list[bytes]) -> tuple[bytes, ...]:
        if len(values) == 1:  # an itemgetter of one gives no tuple
            return (self._compute(len(values[0])),)
        try:
            return tuple(getter(self._short))  # at half the cost of a dict
        except IndexError:
            return tuple(self._of_any_length(getter, values))

    def _of_any_length(self, getter: Callable[[Any], Any], values: list[bytes]) -> Any:
        known = self._known
        try:
            return getter(known)
        except KeyError:
            if len(known) > _MAX_REMEMBERED_LENGTHS:
                known.clear()
            for length in set(map(len, values)).difference(known):
                known[length] = self._compute(length)
            return getter(known)


_BEFORE_VALUE = _ByLength(_before_value)
_BEFORE_OFFSET = {width: _ByLength(partial(_before_offset, width)) for width in (1, 2, 3)}
_BEFORE_BODY = {width: _ByLength(partial(_before_body, width)) for width in (1, 2, 3)}
_LENGTH = _ByLength(varint)


@cache
def _run_layout(start: int, end: int) -> tuple[list[bytes], _ByLength]:
    """Four pieces for each record of a run, with the offsets filled in."""
    pieces = [b""] * (4 * (end - start))
    pieces[1::4] = map(varint, range(start, end))
    return pieces, _BEFORE_OFFSET[len(pieces[1])]


def make_bodies(keys: Iterable[bytes], values: list[bytes], headers: Iterable[bytes]) -> list[bytes]:
    """`keys` are `sized`, and each of `headers` is a count followed by that many."""
    if not values:
        return []
    lengths = _LENGTH.look_up(itemgetter(*map(len, values)), values)
    return list(map(b"".join, zip(keys, lengths, values, headers)))


def encode_bodies(bodies: list[bytes]) -> list[bytes]:
    """The records section of a batch."""
    runs = []
    start = 0
    for end in _RUN_ENDS:
        run = bodies[start:end]
        offsets = _run_layout(start, end)[0][1 : 4 * len(run) : 4]
        pieces = run * 3
        pieces[0::3] = _BEFORE_BODY[len(offsets[0])].look_up(itemgetter(*map(len, run)), run)
        pieces[1::3] = offsets
        pieces[2::3] = run
        runs.append(b"".join(pieces))
        if end >= len(bodies):
            return runs
        start = end
    raise ValueError(f"a batch holds at most {MAX_RECORDS} records")


def encode_values(values: list[bytes]) -> list[bytes]:
    """The records section of a batch without keys or headers."""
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


def checksum(buffers: Iterable[bytes], seed: int = 0) -> int:
    return reduce(extend_crc, buffers, seed)


def audit_checksum(body: list[bytes], framed: list[bytes]) -> int:
    """A seed in the upper 32 bits, and in the lower the CRC of the records section from that seed.

    The CRC of an uncompressed batch is just that, seeded with its header's: no second pass is needed.
    """
    if framed[1] is not body[0]:
        return checksum(body)
    return checksum([framed[0][_UNCHECKED.size :]]) << 32 | int(_UNCHECKED.unpack_from(framed[0])[-1])


def frame_batch(
    body: list[bytes], count: int, timestamp_ms: int, stamp: Stamp, codec: Codec | None
) -> list[bytes]:
    """The batch around a records section, as buffers to be written one after the other."""
    attributes = 0
    if codec:
        plain = b"".join(body)
        packed = codec.compress(plain)
        # Compression must never take a batch over the size that it was cut to.
        if len(packed) < len(plain):
            body, attributes = [packed], codec.attribute
    checked = _CHECKED.pack(attributes, count - 1, timestamp_ms, timestamp_ms, *stamp, count)
    crc = checksum((checked, *body))
    size = HEADER_BYTES + sum(map(len, body))
    return [_UNCHECKED.pack(0, size - _BEFORE_LENGTH, -1, 2, crc) + checked, *body]
