"""Avro's binary values. Reading past the end of the data raises IndexError."""

from collections.abc import Callable
from functools import partial
from typing import Any

from agent.formats.varints import read_unsigned

Reader = Callable[[bytes, int], tuple[Any, int]]  # gives a value, and where the next one starts


class BoomError(ValueError):
    """The bytes are not a sound Boom file."""


def read_long(data: bytes, at: int) -> tuple[int, int]:
    if (value := data[at]) < 0x80:
        at += 1
    else:
        try:
            value, at = read_unsigned(data, at)
        except OverflowError as error:
            raise BoomError(str(error)) from None
    return (value >> 1) ^ -(value & 1), at


def read_fixed(size: int, data: bytes, at: int) -> tuple[bytes, int]:
    if size < 0:
        raise BoomError("a length is negative")
    if at + size > len(data):
        raise IndexError
    return data[at : at + size], at + size


def read_bytes(data: bytes, at: int) -> tuple[bytes, int]:
    size, at = read_long(data, at)
    return read_fixed(size, data, at)


def read_count(data: bytes, at: int) -> tuple[int, int]:
    """How many items the next part of an array or map has; 0 ends it."""
    count, at = read_long(data, at)
    return (count, at) if count >= 0 else (-count, read_long(data, at)[1])


def read_array(item: Reader, data: bytes, at: int) -> tuple[list[Any], int]:
    items: list[Any] = []
    while True:
        count, at = read_count(data, at)
        if not count:
            return items, at
        if len(items) + count > len(data):
            raise IndexError
        for _ in range(count):
            value, at = item(data, at)
            items.append(value)


def read_map(value: Reader, data: bytes, at: int) -> tuple[dict[bytes, Any], int]:
    entries, at = read_array(partial(_read_record, {"key": read_bytes, "value": value}), data, at)
    return {entry["key"]: entry["value"] for entry in entries}, at


def _read_record(fields: dict[str, Reader], data: bytes, at: int) -> tuple[dict[str, Any], int]:
    record, start = {}, at
    for name, read in fields.items():
        record[name], at = read(data, at)
    if at == start:  # nested, these could take any time without using up the data
        raise BoomError("a record holds nothing")
    return record, at


def _read_union(branches: list[Reader], data: bytes, at: int) -> tuple[Any, int]:
    branch, at = read_long(data, at)
    if not 0 <= branch < len(branches):
        raise BoomError("a union has no such branch")
    return branches[branch](data, at)


_PRIMITIVES: dict[str, Reader] = {
    "int": read_long,
    "long": read_long,
    "string": read_bytes,
    "bytes": read_bytes,
    # Boom has no field of these types, so they are only stepped over.
    "null": lambda data, at: (None, at),
    "boolean": lambda data, at: (None, at + 1),
    "float": lambda data, at: (None, at + 4),
    "double": lambda data, at: (None, at + 8),
}


def reader_for(schema: Any, named: dict[str, Reader]) -> Reader:
    """`named` gathers the types defined so far. An unknown or recursive type raises KeyError."""
    if isinstance(schema, str):
        return _PRIMITIVES.get(schema) or named[schema.rpartition(".")[2]]
    if isinstance(schema, list):
        return partial(_read_union, [reader_for(branch, named) for branch in schema])
    reader: Reader
    match schema["type"]:
        case "array":
            return partial(read_array, reader_for(schema["items"], named))
        case "map":
            return partial(read_map, reader_for(schema["values"], named))
        case "record":
            fields = {field["name"]: reader_for(field["type"], named) for field in schema["fields"]}
            reader = partial(_read_record, fields)
        case "enum":
            reader = read_long
        case "fixed":
            reader = partial(read_fixed, int(schema["size"]))
        case other:
            return reader_for(other, named)
    named[schema["name"].rpartition(".")[2]] = reader
    return reader
