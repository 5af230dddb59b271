"""A LogMessage's other fields as columns. A *tail* is what follows a frame's message."""

import struct
from collections import defaultdict
from functools import lru_cache
from itertools import chain, repeat
from operator import itemgetter
from typing import Any

from agent.formats import thrift

MOST_VALUES = 256  # in a frame, unknown fields included
COLUMNS = {
    (thrift.KEY, thrift.BINARY): "_key",
    (thrift.NANOS, thrift.I64): "_nanos",
    (thrift.CHECKSUM, thrift.I64): "_checksum",
    (thrift.AUDIT_HEADERS, thrift.STRUCT): "_audit_headers",
}
_NAMES = COLUMNS | {(thrift.MESSAGE, thrift.BINARY): ""}
_WIDEST = 512
_FEWEST = 4  # tails for which it pays to work out a layout

Columns = dict[str, list[Any]]


def read_values(data: bytes, at: int) -> dict[str, Any]:
    """By column name, and the message under the empty name. Raises ThriftError."""
    values, end = {}, at
    for id_, kind, start, end in thrift.walk(data, at, len(data), MOST_VALUES - 2):
        if (name := _NAMES.get((id_, kind))) is not None:
            values[name] = thrift.decode_value(kind, data, start, end)
    if end + 1 != len(data):
        raise thrift.ThriftError("bytes follow the struct")
    return values


def read_tails(tails: list[bytes]) -> tuple[int, Columns]:
    """How many of them, from the first, are well formed, and the columns of those."""
    if len(tails) < _FEWEST:
        return _one_by_one(tails)
    if (columns := _alike(tails)) is None:
        columns = _in_groups(tails)
    return _one_by_one(tails) if columns is None else (len(tails), columns)


def _alike(tails: list[bytes]) -> Columns | None:
    """A column at a time, if all are laid out alike."""
    first, count = tails[0], len(tails)
    joined, width = b"".join(tails), len(first)
    if width > _WIDEST or len(joined) != width * count or max(map(len, tails)) != width:
        return None
    try:
        fields = list(thrift.walk(first, 0, width, MOST_VALUES - 2))
        if (fields[-1][3] if fields else 0) + 1 != width:
            return None
        for place in _layout_bytes(first, 0, width):
            if joined[place::width].count(first[place]) != count:
                return None
    except thrift.ThriftError:
        return None
    columns = {}
    for id_, kind, start, end in fields:
        if (name := _NAMES.get((id_, kind))) in ("", "_key"):
            return None
        if name:
            cell = _cell(start, "q" if kind == thrift.I64 else f"{end - start}s", width - end)
            columns[name] = list(chain.from_iterable(cell.iter_unpack(joined)))
    return columns


def _in_groups(tails: list[bytes]) -> Columns | None:
    """Tails of one size and first field are nearly always alike. None if any is malformed."""
    shapes = list(zip(map(len, tails), map(itemgetter(slice(3)), tails)))
    groups = defaultdict(list)
    for shape, tail in zip(shapes, tails):
        groups[shape].append(tail)
    found = {}
    for shape, group in groups.items():
        if len(group) < _FEWEST or (columns := _alike(group)) is None:
            count, columns = _one_by_one(group)
            if count < len(group):
                return None
        found[shape] = columns
    merged = {}
    for name in set().union(*found.values()):
        cells = {shape: iter(columns.get(name) or repeat(None)) for shape, columns in found.items()}
        merged[name] = list(map(next, map(cells.__getitem__, shapes)))
    return merged


def _one_by_one(tails: list[bytes]) -> tuple[int, Columns]:
    rows = []
    for tail in tails:
        try:
            values = read_values(tail, 0)
        except thrift.ThriftError:
            break
        if "" in values or "_key" in values:
            break
        rows.append(values)
    return len(rows), {name: [row.get(name) for row in rows] for name in set().union(*rows)}


@lru_cache(256)
def _cell(before: int, code: str, after: int) -> struct.Struct:
    return struct.Struct(f">{before}x{code}{after}x")


def _layout_bytes(data: bytes, at: int, limit: int) -> list[int]:
    """The places of a struct's types, ids and lengths: of all but its plain values."""
    places = [limit - 1]
    for _, kind, start, end in thrift.walk(data, at, limit):
        places += range(start - 3, start)
        if kind == thrift.STRUCT:
            places += _layout_bytes(data, start, end)
        elif kind >= thrift.BINARY:
            places += range(start, start + 4 if kind == thrift.BINARY else end)
    return places
