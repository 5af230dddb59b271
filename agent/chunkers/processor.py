"""A stream's way from records to the parcels of its lanes."""

import io
import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import msgspec

from agent.chunkers.assembly import DEFAULT_FIELDS, Assembler
from agent.chunkers.chunker import Chunker, time_parser
from agent.chunkers.chunking import Chunking
from agent.chunkers.events import Columns, is_plain_key, with_sorted_keys
from agent.chunkers.matching import CUT_OFF, NO_MATCH, Group
from agent.chunkers.screening import Screen
from agent.chunkers.tables import JsonParser, Parser, SyslogParser, Table, TextParser
from agent.config.schema import StreamConfig
from agent.config.sections import Encoding
from agent.model import Batch, ConfigError, Origin, Parcel, Reject, pick

if TYPE_CHECKING:
    from agent.formats.omniture.schema import Schema

log = logging.getLogger("tailrace")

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
        self._warned: set[tuple[str, str]] = set()
        chunkers = [
            Chunker(key, chunker, config, f"{where}.chunkers.{key}")
            for key, chunker in config.chunkers.items()
        ]
        self.chunking = Chunking(chunkers, by_hits=config.chunker_order == "hits")
        self._assembler = Assembler(config, self.chunking, self.counts)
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
        noticed = {*DEFAULT_FIELDS, *config.fields, *captured}
        return JsonParser(
            self.counts, read | {"message"} if config.trim_message else read, noticed, config.trim_message
        )

    def process(self, batch: Batch, lanes: Collection[str]) -> dict[str, Parcel]:
        """A parcel for each of `lanes`, if only an empty one."""
        batch, table = self._parse_feed(self.screen.apply(batch))
        if self._passes_through and not (self.taps or batch.rejects or batch.replay_for):
            records = batch.records
            size = batch.size or sum(map(len, records))
            return dict.fromkeys(lanes, Parcel(batch, range(len(records)), records, size))
        shapes = {self._routing.shapes[lane] for lane in lanes}
        groups = [Group(NO_MATCH, range(len(batch.records)))]
        events: list[bytes] = []
        fields: Columns = {key: [None] * len(batch.records) for shape in shapes for key in shape.fields}
        wants_events = bool(self.taps) or any(shape.encoding == "json" for shape in shapes)
        if batch.records and (wants_events or fields or self._routing.by_chunker or self._config.beanstalk):
            table = table or self._parse(batch)
            if self._config.beanstalk and table.malformed:
                return self.process(_without(batch, dict.fromkeys(table.malformed, _NOT_JSON)), lanes)
            groups, events = self._assembler.assemble(batch, table, fields, wants_events)
            self.counts["cut_off"] += sum(len(group.rows) for group in groups if group.winner == CUT_OFF)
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
        if self.counts["undecodable"] > undecodable:
            self._warn_once(batch.origin, "has bytes that are not UTF-8; is `charset` right?")
        if table.malformed and not self._config.beanstalk:
            self._warn_once(batch.origin, "has lines that are not JSON objects; each ships as a `message`")
        return table

    def _warn_once(self, origin: Origin, problem: str) -> None:
        if (origin.id, problem) not in self._warned:
            if len(self._warned) > _WARNINGS_KEPT:
                self._warned.clear()
            self._warned.add((origin.id, problem))
            log.warning("%s: %s", origin.path or origin.stream, problem)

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
