"""From a parsed batch to its events, and to the fields that its lanes ask for."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any

from agent.chunkers.chunking import Chunking
from agent.chunkers.events import Columns, Constants, overlay
from agent.chunkers.matching import CUT_OFF, NO_MATCH, Group
from agent.chunkers.splicing import FRAGMENT, fragment_of, splice
from agent.chunkers.tables import Table, TextTable
from agent.config.schema import StreamConfig
from agent.formats.extraction import ABSENT
from agent.formats.timestamps import rfc3339
from agent.model import Batch, pick

DEFAULT_FIELDS = "timestamp", "source_host", "file", "chunker", "regex_cut_off"
_NOTHING, _WAS_CUT_OFF = Constants({}), Constants({"regex_cut_off": True})
_NOT_SHARED = frozenset(["message", "chunker", "regex_cut_off"])  # a spliced event has its own


class Assembler:
    def __init__(self, config: StreamConfig, chunking: Chunking, counts: Counter[str]) -> None:
        self._config = config
        self._chunking = chunking
        self._counts = counts
        self._host = os.uname().nodename
        self._labels = {index: chunker.label for index, chunker in enumerate(chunking.chunkers)}
        self._labels |= {NO_MATCH: _NOTHING, CUT_OFF: _WAS_CUT_OFF}

    def assemble(
        self, batch: Batch, table: Table, fields: Columns, wants_events: bool
    ) -> tuple[list[Group], list[bytes]]:
        """The groups come without their captures. Also fills in `fields`."""
        count, shared = len(batch.records), self._shared(batch)
        needed = None
        if table.names is not None:
            needed = frozenset(chain(DEFAULT_FIELDS, table.names, shared.values, batch.columns, fields))
        if isinstance(table, TextTable):
            if "message" in fields:
                fields["message"] = list(map(bytes.decode, table.messages))
            if needed and self._can_splice(batch, shared, needed):
                groups, fragments = self._fragments(table, shared, fields)
                return groups, splice(table.messages, fragments, shared) if wants_events else []
        events, groups = [b""] * count, []
        for group in self._chunking.groups(table, count, shared.values, self._chunking.packers(needed)):
            groups.append(Group(group.winner, group.rows))
            constants, parts = shared | self._labels[group.winner], [(group.rows, group.columns)]
            if group.winner >= 0:
                chunker = self._chunking.chunkers[group.winner]
                parts = chunker.fields(group, table.messages, batch.read_at, self._counts)
            for rows, captures in parts:
                if batch.columns:
                    captures = _over_framing(captures, batch.columns, rows)
                for key, column in fields.items():
                    if (values := _field(key, table, rows, captures, constants)) is not None:
                        _scatter(column, rows, values)
                if wants_events:
                    _scatter(events, rows, table.events(rows, captures, constants))
        return groups, events

    def _can_splice(self, batch: Batch, shared: Constants, needed: frozenset[str]) -> bool:
        return (
            all(key.startswith("_") for key in batch.columns)
            and _NOT_SHARED.isdisjoint(shared.values)
            and self._chunking.splices(needed)
        )

    def _fragments(self, table: Table, shared: Constants, fields: Columns) -> tuple[list[Group], list[bytes]]:
        count = len(table.messages)
        fragments, groups = [b""] * count, []
        for key in fields.keys() & shared.values.keys() - {"timestamp"}:
            fields[key] = [shared.values[key]] * count
        for group in self._chunking.groups(table, count, shared.values, self._chunking.splicers):
            groups.append(Group(group.winner, rows := group.rows))
            label = self._labels[group.winner]
            _scatter(fragments, rows, group.columns.get(FRAGMENT) or [fragment_of(label)] * len(rows))
            for key in fields.keys() & label.values.keys():
                _scatter(fields[key], rows, [label.values[key]] * len(rows))
        return groups, fragments

    def _shared(self, batch: Batch) -> Constants:
        defaults = {}
        if self._config.default_fields:
            defaults = {"timestamp": rfc3339(batch.read_at), "source_host": self._host}
            if batch.origin.path:
                defaults["file"] = os.fsencode(batch.origin.path).decode(errors="replace")
        return Constants({**defaults, **batch.origin.fields, **self._config.fields})


def _field(
    key: str, table: Table, rows: Sequence[int], captures: Columns, constants: Constants
) -> list[Any] | None:
    """The time of reading is no record's own time, so a sink is not told it as one."""
    constant, own = None if key == "timestamp" else constants.values.get(key), table.own(key)
    if own and len(own) == len(rows) == own.count(ABSENT):
        own = None
    if not own and key not in captures:
        return None if constant is None else [constant] * len(rows)
    values = overlay(captures[key], repeat(constant)) if key in captures else repeat(constant)
    return overlay(pick(own, rows), values) if own else list(values)


def _over_framing(captures: Columns, framing: Mapping[str, list[Any]], rows: Sequence[int]) -> Columns:
    """What the framing says of a record is a default, like the time of reading."""
    merged = dict(captures)
    for key, column in framing.items():
        if key.startswith("_"):
            continue
        values = pick(column, rows)
        merged[key] = overlay(captures[key], values) if key in captures else values
    return merged


def _scatter(column: list[Any], rows: Sequence[int], values: list[Any]) -> None:
    if isinstance(rows, range):
        column[rows.start : rows.stop] = values
    else:
        for row, value in zip(rows, values):
            column[row] = value
