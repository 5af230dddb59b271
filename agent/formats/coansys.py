"""The protobuf messages of CoAnSys's statistics generator.

KeyValue is a pair here, without its comment and language. Messages nest to a fixed depth, and the caller
bounds their size.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from agent.formats.varints import read_unsigned, unsigned_varint

Pairs = list[tuple[str, str]]

MAX_FIELDS = 100_000  # in a message that is read

_VARINT, _SIZED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}


class MessageError(ValueError):
    """The bytes are not the message that was expected."""


class InputEntry(NamedTuple):
    label: str
    fields: Pairs

    def encode(self) -> bytes:
        return _text(1, self.label) + _pairs(2, self.fields)


class Statistics(NamedTuple):
    timestamp: int  # milliseconds
    partitions: Pairs
    statistics: Pairs

    def encode(self) -> bytes:
        return _number(1, self.timestamp) + _pairs(2, self.partitions) + _pairs(3, self.statistics)


class SelectedStatistics(NamedTuple):
    selected_stat: str
    sort_order: str
    limit: int
    fixed_partitions: Pairs
    stats: list[Statistics]

    def encode(self) -> bytes:
        head = _text(1, self.selected_stat) + _text(2, self.sort_order) + _number(3, self.limit)
        rows = b"".join(_sized(5, row.encode()) for row in self.stats)
        return head + _pairs(4, self.fixed_partitions) + rows


def decode_entry(data: bytes) -> InputEntry:
    label, fields = None, []
    try:
        for number, value in _sized_fields(data):
            if number == 1:
                label = value.decode()
            elif number == 2:
                pair = dict(_sized_fields(value))
                fields.append((pair[1].decode(), pair[2].decode()))
    except KeyError:
        raise MessageError("a field lacks its key or its value") from None
    except UnicodeDecodeError:
        raise MessageError("it holds text that is not UTF-8") from None
    if label is None:
        raise MessageError("it has no label")
    return InputEntry(label, fields)


def _sized_fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Strings and messages by field number. Fields of other types are unknown ones, and are skipped."""
    at = 0
    for _ in range(MAX_FIELDS + 1):
        if at == len(data):
            return
        tag, at = _read_varint(data, at)
        wire_type = tag & 7
        if wire_type == _SIZED:
            size, at = _read_varint(data, at)
        elif wire_type == _VARINT:
            size, at = 0, _read_varint(data, at)[1]
        elif wire_type in _FIXED_WIDTHS:
            size = _FIXED_WIDTHS[wire_type]
        else:
            raise MessageError(f"it has a field of wire type {wire_type}")
        if size > len(data) - at:
            raise MessageError("it is cut short")
        if wire_type == _SIZED:
            yield tag >> 3, data[at : at + size]
        at += size
    raise MessageError(f"it has more than {MAX_FIELDS} fields")


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    try:
        return (data[at], at + 1) if data[at] < 0x80 else read_unsigned(data, at)
    except (IndexError, OverflowError):
        raise MessageError("a number in it has no end") from None


def _number(field: int, number: int) -> bytes:
    return unsigned_varint(field << 3 | _VARINT) + unsigned_varint(number % (1 << 64))


def _sized(field: int, data: bytes) -> bytes:
    return unsigned_varint(field << 3 | _SIZED) + unsigned_varint(len(data)) + data


def _text(field: int, text: str) -> bytes:
    return _sized(field, text.encode(errors="replace"))


def _pairs(field: int, pairs: Iterable[tuple[str, str]]) -> bytes:
    return b"".join(_sized(field, _text(1, key) + _text(2, value)) for key, value in pairs)
