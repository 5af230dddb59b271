"""Omniture rows as events: a field for each column that has a value."""

from collections.abc import Sequence
from typing import Any

import msgspec

from agent.chunkers.events import Columns, Constants, encode_events, overlay
from agent.chunkers.tables import ColumnTable, Table, decode_all
from agent.formats.extraction import ABSENT
from agent.formats.omniture.columns import to_columns
from agent.formats.omniture.rows import split_fields
from agent.formats.omniture.schema import Schema
from agent.formats.timestamps import rfc3339
from agent.model import Batch, pick

_YEAR_10000 = 253_402_300_800


class FeedTable:
    """Chunkers search the whole row, but an event does not repeat it as its `message`."""

    malformed = without_message = ()
    names = None

    def __init__(self, messages: list[str], columns: Columns, schema: Schema) -> None:
        self.messages = messages
        self._columns = columns
        self._decimals = [name for name, kind in schema.types.items() if kind == "decimal"]
        for name, kind in schema.types.items():
            if kind == "decimal":
                columns[name] = list(map(str, columns[name]))
            elif kind == "timestamp":
                columns[name] = [time if time is ABSENT else time.isoformat() for time in columns[name]]
        if "hit_time_gmt" in columns:
            times = {value: _event_time(str(value)) for value in set(columns["hit_time_gmt"])}
            columns.setdefault("timestamp", [times[value] for value in columns["hit_time_gmt"]])

    def own(self, key: str) -> list[Any] | None:
        return self.messages if key == "message" and key not in self._columns else self._columns.get(key)

    def events(self, rows: Sequence[int], captures: Columns, constants: Constants) -> list[bytes]:
        columns = dict(self._columns)
        if len(rows) < len(self.messages):
            columns = {name: pick(column, rows) for name, column in columns.items()}
        for name in self._decimals:  # numbers with every digit, which no float could hold
            columns[name] = [text if text is ABSENT else msgspec.Raw(text.encode()) for text in columns[name]]
        for name, captured in captures.items():
            columns[name] = overlay(columns[name], captured) if name in columns else captured
        return encode_events(columns, constants)


def parse_rows(batch: Batch, schema: Schema | None, *, keep_escapes: bool) -> tuple[Table, dict[int, str]]:
    """The table of the good rows, and by index what is wrong with each of the others."""
    texts, offsets = decode_all(batch.records), list(batch.offsets())
    if not schema:
        return ColumnTable(texts, {"offset": offsets}), {}
    columns, faults = to_columns(split_fields(texts, keep_escapes=keep_escapes), schema, blank=ABSENT)
    if faults:
        good = [row for row in range(len(texts)) if row not in faults]
        texts, offsets = [texts[row] for row in good], [offsets[row] for row in good]
    return FeedTable(texts, {"offset": offsets} | columns, schema), faults


def _event_time(text: str) -> str:
    return rfc3339(int(text)) if text.isdecimal() and len(text) < 13 and int(text) < _YEAR_10000 else ABSENT
