"""Captures to typed values. One that does not convert stays text under NAME_text, so that an index
never sees two types in one field."""

import math
import re
from collections.abc import Callable
from typing import Any

from agent.chunkers.events import Columns
from agent.config.schema import FieldType
from agent.formats.extraction import ABSENT

_INTEGER = re.compile(r"\s*[+-]?\d{1,19}\s*", re.ASCII).fullmatch
_DECIMAL = re.compile(
    r"\s*[+-]?(?:\d{1,99}\.?\d{0,99}|\.\d{1,99})(?:[eE][+-]?\d{1,3})?\s*", re.ASCII
).fullmatch
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


def _integers(texts: list[str]) -> list[Any]:
    digits = "".join(texts)
    if digits.isascii() and digits.isdigit() and all(texts) and max(map(len, texts)) < 19:
        return list(map(int, texts))
    return [
        number if _INTEGER(text) and -(2**63) <= (number := int(text)) < 2**63 else None for text in texts
    ]


def _floats(texts: list[str]) -> list[Any]:
    return [number if _DECIMAL(text) and math.isfinite(number := float(text)) else None for text in texts]


def _booleans(texts: list[str]) -> list[Any]:
    return [_BOOLEANS.get(text.lower()) for text in texts]


CONVERTERS: dict[FieldType, Callable[[list[str]], list[Any]]] = {
    "int": _integers,
    "float": _floats,
    "bool": _booleans,
}


def put_converted(columns: Columns, name: str, values: list[Any]) -> int:
    """Replace a column by its `values`, in which None marks a failure. Returns how many failed."""
    texts, columns[name] = columns[name], values
    if None not in values:
        return 0
    columns[name] = [ABSENT if value is None else value for value in values]
    failed = [text if value is None else ABSENT for text, value in zip(texts, values)]
    columns.setdefault(f"{name}_text", failed)
    return len(failed) - failed.count(ABSENT)
