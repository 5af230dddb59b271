"""Rows of text to columns of typed values."""

import re
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from agent.formats.omniture.schema import ColumnType, Schema

_INTEGER = re.compile(r"[+-]?\d{1,40}", re.ASCII).fullmatch
_DECIMAL = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,4})?", re.ASCII).fullmatch
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", re.ASCII).fullmatch


def _integer(low: int, high: int) -> Callable[[str], int | None]:
    return lambda text: number if _INTEGER(text) and low <= (number := int(text)) < high else None


def _timestamp(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text) if _TIMESTAMP(text) else None
    except ValueError:
        return None


# How to read a value, giving None if it does not fit, and what would.
_TYPES: dict[ColumnType, tuple[Callable[[str], Any], str]] = {
    "long": (_integer(-(2**63), 2**63), "a signed 64-bit integer"),
    "unsigned": (_integer(0, 2**64), "an unsigned 64-bit integer"),
    "decimal": (lambda text: Decimal(text) if _DECIMAL(text) else None, "a decimal"),
    "timestamp": (_timestamp, "a time written YYYY-MM-DD HH:MM:SS"),
}


def _misshapen(row: list[str], width: int) -> str:
    if len(row) == 1 and not row[0].strip():
        return "the row is blank"
    hint = "; a CR alone does not end a row" if len(row) > width and "\r" in "".join(row) else ""
    return f"the row has {len(row)} columns, not {width}{hint}"


def to_columns(
    rows: Sequence[list[str]], schema: Schema, wanted: Collection[str] | None = None, blank: Any = None
) -> tuple[dict[str, list[Any]], dict[int, str]]:
    """The columns of the good rows, and by index what is wrong with each of the others.

    Every typed column is checked, wanted or not, so that a row is bad whatever is asked of it.
    """
    width = len(schema.types)
    faults = {index: _misshapen(row, width) for index, row in enumerate(rows) if len(row) != width}
    indexes = [index for index in range(len(rows)) if index not in faults]
    texts = dict(zip(schema.types, zip(*map(rows.__getitem__, indexes)) if indexes else [()] * width))
    columns: dict[str, list[Any]] = {}
    for name, kind in schema.types.items():
        is_wanted = wanted is None or name in wanted
        if kind != "string":
            convert, expected = _TYPES[kind]
            # Most columns hold few different values, and each is converted once.
            values = {text: convert(text.strip()) for text in set(texts[name]) if text.strip()}
            if unfit := {text for text, value in values.items() if value is None}:
                cause = f"the value of {name} is not {expected}"
                faults = {index: cause for index, text in zip(indexes, texts[name]) if text in unfit} | faults
            if is_wanted:
                columns[name] = [values.get(text, blank) for text in texts[name]]
        elif is_wanted:
            columns[name] = [text or blank for text in texts[name]]
    for name, (source, names) in schema.lookups.items():
        if wanted is None or name in wanted:
            columns[name] = [names.get(text, blank) for text in texts[source]]
    if len(indexes) + len(faults) > len(rows):
        good = [place for place, index in enumerate(indexes) if index not in faults]
        columns = {name: [column[place] for place in good] for name, column in columns.items()}
    return columns, dict(sorted(faults.items()))
