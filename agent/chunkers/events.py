"""JSON events, built from columns without a dict per record.

A column has a value for each record, or ABSENT. A constant is one value for all.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

import msgspec

from agent.formats.extraction import ABSENT

Columns = dict[str, list[Any]]

encode = msgspec.json.Encoder(enc_hook="".join).encode  # the hook makes a str of a subclass of str
decode_exactly = msgspec.json.Decoder(float_hook=lambda text: msgspec.Raw(text.encode())).decode
_QUOTE = ord('"')


class Constants:
    """Values that are encoded once, however many events carry them."""

    __slots__ = "encoded", "values"

    def __init__(self, values: dict[str, Any], encoded: dict[str, bytes] | None = None) -> None:
        self.values = values
        self.encoded = encoded or {key: encode(value) for key, value in values.items()}

    def __or__(self, other: "Constants") -> "Constants":
        return Constants(self.values | other.values, self.encoded | other.encoded)

    def column(self, key: str) -> Iterator[Any]:
        return repeat(msgspec.Raw(self.encoded[key]) if key in self.encoded else ABSENT)


def is_plain_key(key: str) -> bool:
    """Only names that need no escaping can be fields."""
    return bool(key) and key.isprintable() and '"' not in key and "\\" not in key


@lru_cache(maxsize=4096)
def _row_type(keys: tuple[str, ...]) -> Any:
    fields = [(f"f{number}", Any, msgspec.field(default=ABSENT, name=key)) for number, key in enumerate(keys)]
    return msgspec.defstruct("Event", fields, gc=False, omit_defaults=True)


def overlay(upper: list[Any], lower: Any) -> list[Any]:
    """`upper`, with its gaps filled from the iterable `lower`."""
    return (
        [below if value is ABSENT else value for value, below in zip(upper, lower)]
        if ABSENT in upper
        else upper
    )


def encode_events(columns: Columns, constants: Constants) -> list[bytes]:
    """Columns win over constants of the same name."""
    merged: dict[str, Any] = dict(columns)
    rest = dict(constants.encoded)
    for key in columns.keys() & rest.keys():
        merged[key] = overlay(columns[key], constants.column(key))
        del rest[key]
    if rest:  # as one value, which runs on over the other keys
        first, *others = rest
        members = (b",%b:%b" % (encode(key), rest[key]) for key in others)
        merged[first] = repeat(msgspec.Raw(b"".join([rest[first], *members])))
    return list(map(encode, map(_row_type(tuple(merged)), *merged.values())))


def extend_objects(
    objects: Sequence[bytes], own: Columns, columns: Columns, constants: Constants
) -> list[bytes]:
    """Add fields to JSON objects, as bytes. What `own` shows an object to have already is not added."""
    shared, varying = {}, {}
    for key in columns | constants.encoded:
        lacking = own[key].count(ABSENT)
        if lacking == len(objects) and key not in columns:
            shared[key] = constants.values[key]
        elif lacking:
            values = overlay(columns.get(key) or [ABSENT] * len(objects), constants.column(key))
            varying[key] = [value if had is ABSENT else ABSENT for value, had in zip(values, own[key])]
    if varying:
        additions = encode_events(varying, Constants(shared))
        return [
            addition
            if _QUOTE not in line
            else line
            if addition == b"{}"
            else b"%b,%b" % (line[:-1], addition[1:])
            for line, addition in zip(objects, additions)
        ]
    if not shared:
        return list(objects)
    alone = encode(shared)
    tail = b"," + alone[1:]
    return [line[:-1] + tail if _QUOTE in line else alone for line in objects]


def with_sorted_keys(events: Sequence[bytes]) -> list[bytes]:
    return list(map(_sorted, events))


def _sorted(event: bytes) -> bytes:
    try:
        return msgspec.json.encode(decode_exactly(event), order="sorted")
    except (msgspec.DecodeError, RecursionError):  # valid, yet too much to decode
        return event
