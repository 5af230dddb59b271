"""Thrift's TBinaryProtocol, and Singer's structs in it. Standard library only, for `agent.client`."""

import struct
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, NamedTuple

BOOL, BYTE, DOUBLE, I16, I32, I64 = 2, 3, 4, 6, 8, 10
BINARY, STRUCT, MAP, SET, LIST = 11, 12, 13, 14, 15
KEY, MESSAGE, NANOS, CHECKSUM, AUDIT_HEADERS = 1, 2, 3, 4, 5  # the fields of a LogMessage

_CODES = {BOOL: "?", BYTE: "b", DOUBLE: "d", I16: "h", I32: "i", I64: "q"}
_SCALARS = {kind: struct.Struct(">" + code) for kind, code in _CODES.items()}
_FIELD, _LENGTH, _LIST, _MAP = map(struct.Struct, (">Bh", ">I", ">BI", ">BBI"))
_BINARY_FIELD, _I64_FIELD = struct.Struct(">BhI").pack, struct.Struct(">Bhq").pack
_DEEPEST = 16
_ONE_MESSAGE = _FIELD.pack(LIST, 1) + _LIST.pack(BINARY, 1)

Field = tuple[int, int, Any]  # id, type, value


class ThriftError(ValueError):
    """The bytes are not the struct that was expected."""


class Truncated(ThriftError):
    """They could be the start of it."""

    def __init__(self, needed: int) -> None:
        super().__init__("the struct is cut short")
        self.needed = needed  # it reaches this offset at least


def encode_struct(fields: Iterable[Field]) -> bytes:
    """A field whose value is None is left out.

    A BINARY is bytes or text, a STRUCT is already encoded, and a LIST is (type, values).
    """
    parts = [
        _FIELD.pack(kind, id_) + _encode(kind, value) for id_, kind, value in fields if value is not None
    ]
    return b"".join(parts) + b"\0"


def _encode(kind: int, value: Any) -> bytes:
    if kind == BINARY:
        data: bytes = value.encode("utf-8", "replace") if isinstance(value, str) else value
        return _LENGTH.pack(len(data)) + data
    if kind == STRUCT:
        return bytes(value)
    if kind == LIST:
        inner, values = value
        return _LIST.pack(inner, len(values)) + b"".join(_encode(inner, item) for item in values)
    return _SCALARS[kind].pack(value)


def decode_value(kind: int, data: bytes, start: int, end: int) -> Any:
    """Of a span that `walk` gave."""
    if kind in _SCALARS:
        return _SCALARS[kind].unpack_from(data, start)[0]
    if kind == BINARY:
        return data[start + 4 : end]
    if kind not in (LIST, SET):
        return data[start:end]
    (inner, count), items = _LIST.unpack_from(data, start), []
    start += _LIST.size
    for _ in range(count):
        after = _skip(inner, data, start, end, 0, repeat(True))
        items.append(decode_value(inner, data, start, after))
        start = after
    return items


def walk(
    data: bytes, at: int, limit: int, most_values: int | None = None
) -> Iterator[tuple[int, int, int, int]]:
    """Each field of the struct at `at`: id, type, and where its value starts and ends.

    Nothing is copied, and nothing past `limit` is looked at. `most_values` bounds the work.
    """
    return _walk(data, at, limit, 0, repeat(True) if most_values is None else repeat(True, most_values))


def _walk(
    data: bytes, at: int, limit: int, depth: int, steps: Iterator[bool]
) -> Iterator[tuple[int, int, int, int]]:
    while kind := data[_within(at + 1, limit) - 1]:
        start = _within(at + _FIELD.size, limit)
        id_, at = _FIELD.unpack_from(data, at)[1], _skip(kind, data, start, limit, depth, steps)
        yield id_, kind, start, at


def _within(end: int, limit: int) -> int:
    if end > limit:
        raise Truncated(end)
    return end


def _skip(kind: int, data: bytes, at: int, limit: int, depth: int, steps: Iterator[bool]) -> int:
    if not next(steps, False):
        raise ThriftError("the struct has too many values")
    if kind in _SCALARS:
        return _within(at + _SCALARS[kind].size, limit)
    if kind == BINARY:
        return _within(_within(at + 4, limit) + _LENGTH.unpack_from(data, at)[0], limit)
    if depth == _DEEPEST:
        raise ThriftError("the struct is nested too deeply")
    if kind == STRUCT:
        return max((end for *_, end in _walk(data, at, limit, depth + 1, steps)), default=at) + 1
    if kind not in (LIST, SET, MAP):
        raise ThriftError(f"{kind} is not a Thrift type")
    head = _MAP if kind == MAP else _LIST
    start = _within(at + head.size, limit)
    *kinds, count = head.unpack_from(data, at)
    _within(start + count, limit)  # each item takes a byte at least
    for _ in range(count):
        for inner in kinds:
            start = _skip(inner, data, start, limit, depth + 1, steps)
    return start


class LoggingAuditHeaders(NamedTuple):
    host: str
    log_name: str
    pid: int
    session: int  # epoch milliseconds, as is `timestamp`
    sequence: int
    timestamp: int
    tracked: bool | None = None  # None leaves the field out

    def encode(self) -> bytes:
        return encode_struct(zip(range(1, 8), _HEADER_TYPES, self))

    @classmethod
    def decode(cls, data: bytes) -> "LoggingAuditHeaders":
        found = {
            (id_, kind): decode_value(kind, data, *span) for id_, kind, *span in walk(data, 0, len(data))
        }
        values: list[Any] = [found.get(field) for field in enumerate(_HEADER_TYPES, 1)]
        if None in values[:6]:
            raise ThriftError("the audit headers lack a required field")
        values[:2] = [text.decode("utf-8", "replace") for text in values[:2]]
        return cls(*values)


_HEADER_TYPES = BINARY, BINARY, I32, I64, I32, I64, BOOL


def encode_frame(
    message: bytes,
    key: bytes | None = None,
    nanos: int | None = None,
    checksum: int | None = None,
    audit_headers: bytes | None = None,
) -> bytes:
    """A LogMessage as it stands in a file, behind its length."""
    # Spelt out, since applications call it for each message: `encode_struct` takes four times as long.
    head = _BINARY_FIELD(BINARY, MESSAGE, len(message))
    if key is not None:
        head = _BINARY_FIELD(BINARY, KEY, len(key)) + key + head
    tail = b"" if nanos is None else _I64_FIELD(I64, NANOS, nanos)
    if checksum is not None:
        tail += _I64_FIELD(I64, CHECKSUM, checksum)
    if audit_headers is not None:
        tail += _FIELD.pack(STRUCT, AUDIT_HEADERS) + audit_headers
    return b"".join((_LENGTH.pack(len(head) + len(message) + len(tail) + 1), head, message, tail, b"\0"))


def text_messages(texts: list[bytes], host: str, filename: str, zone: str | None) -> list[bytes]:
    """Each as one of Singer's TextMessages. Their strings are UTF-8, so other bytes become U+FFFD."""
    if not all(map(bytes.isascii, texts)):
        texts = [text if text.isascii() else text.decode("utf-8", "replace").encode() for text in texts]
    rest = encode_struct([(2, BINARY, host), (3, BINARY, filename), (5, BINARY, zone)])
    sizes = list(map(len, texts))
    around = {size: (_ONE_MESSAGE + _LENGTH.pack(size), rest) for size in set(sizes)}
    return list(map(bytes.join, texts, map(around.__getitem__, sizes)))
