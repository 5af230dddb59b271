"""A stream's way from records to the parcels of its lanes."""

import io
import logging
import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

import msgspec

from agent.chunkers.chunker import Chunker, time_parser
from agent.chunkers.chunking import Chunking
from agent.chunkers.events import Columns, Constants, is_plain_key, overlay, with_sorted_keys
from agent.chunkers.matching import CUT_OFF, NO_MATCH, Group
from agent.chunkers.screening import Screen
from agent.chunkers.tables import JsonParser, Parser, SyslogParser, Table, TextParser
from agent.config.schema import StreamConfig
from agent.config.sections import Encoding
from agent.formats.extraction import ABSENT
from agent.formats.timestamps import rfc3339
from agent.model import Batch, ConfigError, Origin, Parcel, Reject, pick

if TYPE_CHECKING:
    from agent.formats.omniture.schema import Schema

log = logging.getLogger("tailrace")

_DEFAULT_FIELDS = "timestamp", "source_host", "file", "chunker", "regex_cut_off"
_WAS_CUT_OFF = Constants({"regex_cut_off": True})
_NOT_JSON = "it is not a JSON object"
_WARNINGS_KEPT = 10_000


class Shape(msgspec.Struct, frozen=True):
    """The form in which a lane takes its records."""

    encoding: Encoding
    fields: tuple[str, ...] = ()
    sort_keys: bool = False


class Routing(msgspec.Struct):
    shapes: Mapping[str, Shape]  # of every lane of the stream
    default: Sequence[str]
    by_chunker: Mapping[str, Sequence[str]]  # only those with sinks of their own


class Processor:
    def __init__(
        self,
        name: str,
        config: StreamConfig,
        routing: Routing,
        schema_of: "Callable[[Origin], Schema | None] | None" = None,
    ) -> None:
        """`schema_of` gives the columns of an Omniture stream's files."""
        self._schema_of = schema_of
        where = f"streams.{name}"
        self.counts: Counter[str] = Counter()
        self.shapes = routing.shapes
        self.taps: list[Callable[[Batch, list[bytes]], None]] = []  # each is shown every event
        self._config = config
        self._routing = routing
        self.screen = Screen(config, where)
        self._host = os.uname().nodename
        self._warned: set[str] = set()
        chunkers = [
            Chunker(key, chunker, config.timestamp, f"{where}.chunkers.{key}")
            for key, chunker in config.chunkers.items()
        ]
        self.chunking = Chunking(chunkers, by_hits=config.chunker_order == "hits")
        self._routes = {
            index: routing.by_chunker.get(key, routing.default) for index, key in enumerate(config.chunkers)
        }
        self._routes |= dict.fromkeys((NO_MATCH, CUT_OFF), routing.default)
        if odd := [key for key in config.fields if not is_plain_key(key)]:
            raise ConfigError(f"{where}.fields: {odd[0]!r} cannot be the name of a field")
        self._parser = self._make_parser(where)
        is_raw = all(shape.encoding == "raw" and not shape.fields for shape in routing.shapes.values())
        self._passes_through = is_raw and not routing.by_chunker and not config.beanstalk

    def _make_parser(self, where: str) -> Parser:
        config = self._config
        if config.record_format == "syslog":
            return SyslogParser(self.counts, time_parser(config.timestamp, where))
        if config.record_format != "json":
            return TextParser(self.counts)
        read = {
            *self.chunking.fields_read,
            *(key for shape in self._routing.shapes.values() for key in shape.fields),
        }
        captured = (key for chunker in self.chunking.chunkers for key in chunker.pattern.names)
        noticed = {*_DEFAULT_FIELDS, *config.fields, *captured}
        return JsonParser(
            self.counts, read | {"message"} if config.trim_message else read, noticed, config.trim_message
        )

    def process(self, batch: Batch, lanes: Collection[str]) -> dict[str, Parcel]:
        """A parcel for each of `lanes`, if only an empty one."""
        batch, table = self._parse_feed(self.screen.apply(batch))
        if self._passes_through and not (self.taps or batch.rejects or batch.replay_for):
            records = batch.records
            return dict.fromkeys(lanes, Parcel(batch, range(len(records)), records, sum(map(len, records))))
        shapes = {self._routing.shapes[lane] for lane in lanes}
        groups = [Group(NO_MATCH, range(len(batch.records)))]
        events: list[bytes] = []
        fields: Columns = {key: [None] * len(batch.records) for shape in shapes for key in shape.fields}
        wants_events = bool(self.taps) or any(shape.encoding == "json" for shape in shapes)
        if batch.records and (wants_events or fields or self._routing.by_chunker or self._config.beanstalk):
            table = table or self._parse(batch)
            if self._config.beanstalk and table.malformed:
                return self.process(_without(batch, dict.fromkeys(table.malformed, _NOT_JSON)), lanes)
            groups, events = self._make_events(batch, table, fields, wants_events)
            for tap in self.taps:
                tap(batch, events)
        parcels, made = {}, {}
        for lane, rows in self._rows_by_lane(groups, batch, lanes).items():
            shape = self._routing.shapes[lane]
            if (key := (shape, id(rows))) not in made:
                made[key] = _parcel(batch, rows, events, fields, shape)
            parcels[lane] = made[key]
        # What never became a record has no route, so it is a dead letter of the stream's own sinks.
        buriers = [batch.replay_for] if batch.replay_for else self._routing.default or list(self.shapes)[:1]
        for lane in buriers if batch.rejects else ():
            if lane in parcels:
                parcels[lane] = msgspec.structs.replace(parcels[lane], rejects=batch.rejects)
        return parcels

    def _parse_feed(self, batch: Batch) -> tuple[Batch, Table | None]:
        """Whatever a lane's encoding, a row that does not fit its feed's columns is a dead letter."""
        if not self._schema_of or not batch.records:
            return batch, None
        from agent.chunkers.omniture import parse_rows

        try:
            schema = self._schema_of(batch.origin)
        except OSError as error:
            return _without(batch, dict.fromkeys(range(len(batch.records)), str(error))), None
        table, faults = parse_rows(batch, schema, keep_escapes=self._config.omniture.keep_escapes)
        return _without(batch, faults) if faults else batch, table

    def _parse(self, batch: Batch) -> Table:
        undecodable = self.counts["undecodable"]
        table = self._parser.parse(batch.records, batch.read_at)
        if self.counts["undecodable"] > undecodable and batch.origin.id not in self._warned:
            self._warned = (
                {batch.origin.id} if len(self._warned) > _WARNINGS_KEPT else self._warned | {batch.origin.id}
            )
            log.warning(
                "%s: has bytes that are not UTF-8; is `charset` right?",
                batch.origin.path or batch.origin.stream,
            )
        return table

    def _constants(self, batch: Batch) -> Constants:
        defaults = {}
        if self._config.default_fields:
            defaults = {"timestamp": rfc3339(batch.read_at), "source_host": self._host}
            if batch.origin.path:
                defaults["file"] = os.fsencode(batch.origin.path).decode(errors="replace")
        return Constants({**defaults, **batch.origin.fields, **self._config.fields})

    def _make_events(
        self, batch: Batch, table: Table, fields: Columns, wants_events: bool
    ) -> tuple[list[Group], list[bytes]]:
        """Also fills in `fields`."""
        count, shared = len(batch.records), self._constants(batch)
        needed = None
        if table.names is not None:
            needed = frozenset(chain(_DEFAULT_FIELDS, table.names, shared.values, batch.columns, fields))
        events, groups = [b""] * count, []
        for group in self.chunking.groups(table, count, shared.values, needed):
            groups.append(Group(group.winner, group.rows))
            constants, parts = shared, [(group.rows, group.columns)]
            if group.winner == CUT_OFF:
                self.counts["cut_off"] += len(group.rows)
                constants = shared | _WAS_CUT_OFF
            elif group.winner != NO_MATCH:
                chunker = self.chunking.chunkers[group.winner]
                parts = chunker.fields(group, table.messages, batch.read_at, self.counts)
                constants = shared | chunker.label if self._config.default_fields else shared
            for rows, captures in parts:
                if batch.columns:
                    captures = _over_framing(captures, batch.columns, rows)
                for key, column in fields.items():
                    if (values := _field(key, table, rows, captures, constants)) is not None:
                        _scatter(column, rows, values)
                if wants_events:
                    _scatter(events, rows, table.events(rows, captures, constants))
        return groups, events

    def _rows_by_lane(
        self, groups: list[Group], batch: Batch, lanes: Collection[str]
    ) -> dict[str, Sequence[int]]:
        everything = range(len(batch.records))
        if not self._routing.by_chunker and not batch.replay_for:
            return dict.fromkeys(lanes, everything)
        shares: dict[str, list[Sequence[int]]] = {}
        for group in groups:
            route = self._routes[group.winner]
            for lane in [batch.replay_for] if batch.replay_for and batch.replay_for in route else route:
                shares.setdefault(lane, []).append(group.rows)
        rows: dict[str, Sequence[int]] = dict.fromkeys(lanes, ())
        for lane in shares.keys() & rows.keys():
            rows[lane] = everything if len(shares[lane]) == len(groups) else sorted(chain(*shares[lane]))
        return rows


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


def _parcel(batch: Batch, rows: Sequence[int], events: list[bytes], fields: Columns, shape: Shape) -> Parcel:
    payloads = batch.records if shape.encoding == "raw" else events
    wanted = {key: fields[key] for key in shape.fields}
    if len(rows) < len(batch.records):
        payloads, wanted = pick(payloads, rows), {key: pick(column, rows) for key, column in wanted.items()}
    if shape.sort_keys and shape.encoding == "json":
        payloads = with_sorted_keys(payloads)
    return Parcel(batch, rows, payloads, sum(map(len, payloads)), wanted)


def _without(batch: Batch, malformed: Mapping[int, str]) -> Batch:
    offsets = batch.offsets()
    rejects = [Reject(offsets[row], why, io.BytesIO(batch.records[row])) for row, why in malformed.items()]
    rest = batch.only(sorted(set(range(len(batch.records))).difference(malformed)))
    return msgspec.structs.replace(rest, rejects=[*batch.rejects, *rejects])
