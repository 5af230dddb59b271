"""Compile a configuration: everything that can be checked before any file or socket is opened."""

import os
import stat
import sys
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agent.chunkers.chunker import compile_pattern
from agent.chunkers.processor import Processor, Routing, Shape
from agent.config.boom import BoomConfig, local_path
from agent.config.convert import Where
from agent.config.elasticsearch import ElasticsearchConfig
from agent.config.lanes import report_sink, resolve_lanes
from agent.config.schema import (
    STANDARD_STREAM,
    ChunkerConfig,
    Config,
    FileConfig,
    SinkConfig,
    StdoutConfig,
    StreamConfig,
)
from agent.config.sections import Encoding
from agent.formats.boom.layout import logs_directory
from agent.model import ConfigError
from agent.pipeline.removed import LaneConfig, Removed
from agent.sources.files.discovery import OwnFiles
from agent.sources.rules import Rules

if TYPE_CHECKING:
    from agent.sources.omniture.local import Feeds

Route = Mapping[str, LaneConfig]  # by lane


class ConfigSource(Struct):
    path: str
    load: Callable[[], Config]


class StreamPlan(Struct):
    config: StreamConfig
    rules: Rules
    processor: Processor
    routes: Routing
    sinks: dict[str, LaneConfig]  # by lane

    @property
    def lanes(self) -> list[str]:
        return list(self.sinks)

    def is_like(self, other: "StreamPlan | None") -> bool:
        """Whether its processor and rules would do for the other too. A sink's address does not matter."""
        if not other or (self.config, list(self.config.chunkers)) != (
            other.config,
            list(other.config.chunkers),
        ):
            return False
        return self.processor.shapes == other.processor.shapes

    @property
    def routing(self) -> dict[str, Any]:
        """What decides which lane gets a record, as plain data."""
        chunkers = self.config.chunkers
        routes = any(chunker.sinks is not None for chunker in chunkers.values())
        data = {
            "sinks": self.config.sinks,
            "chunkers": chunkers if routes else None,
            # A lane's key cannot be worked out once its sink has gone.
            "lanes": self.routes.default,
            "chunker_lanes": self.routes.by_chunker,
        }
        routing: dict[str, Any] = msgspec.to_builtins(data, enc_hook=str)
        return routing


class Plan:
    def __init__(self, config: Config) -> None:
        self.config = config
        for key, report in ("heartbeat", config.heartbeat), ("audit", config.audit):
            if report:
                report_sink(config, report, key)
        self.streams = {name: self._stream(name, stream) for name, stream in config.streams.items()}
        self.lanes: dict[str, SinkConfig] = {
            lane: sink
            for stream in self.streams.values()
            for lane, sink in stream.sinks.items()
            if not isinstance(sink, Removed)
        }

    def as_routed_before(
        self, name: str, routing: dict[str, Any], marked: Container[str]
    ) -> StreamPlan | None:
        """The stream as it is now, but with an earlier `routing`. None if the two do not go together.

        `marked` are the lanes that still have watermarks.
        """
        stream = self.config.streams[name]
        try:
            chunkers = {key: replace(chunker, sinks=None) for key, chunker in stream.chunkers.items()}
            if routing["chunkers"] is not None:
                chunkers = msgspec.convert(routing["chunkers"], dict[str, ChunkerConfig])
            by_chunker = {
                key: self._what_is_left(chunker.sinks, routing.get("chunker_lanes", {}).get(key, ()), marked)
                for key, chunker in chunkers.items()
                if chunker.sinks is not None
            }
            default = self._what_is_left(routing["sinks"], routing.get("lanes", ()), marked)
            earlier = replace(stream, sinks=routing["sinks"], chunkers=chunkers, chunker_order="config")
            return self._compile(name, earlier, default, by_chunker)
        except (ValueError, ConfigError):
            return None

    def _what_is_left(
        self, route: Mapping[str, Mapping[str, Any]], lanes: Sequence[str], marked: Container[str]
    ) -> Route:
        """Of an earlier route. If no sink is, one of its lanes stays, so that each record is kept once."""
        left: dict[str, LaneConfig] = {}
        for sink, overrides in route.items():
            with suppress(ConfigError):  # it has gone, or is now of a type that lacks these overrides
                left |= resolve_lanes(self.config, {sink: overrides}, Where())
        return left or {lane: Removed() for lane in [lane for lane in lanes if lane in marked][:1]}

    def _stream(self, name: str, stream: StreamConfig) -> StreamPlan:
        where = Where().at("streams").at(name)
        default = resolve_lanes(self.config, stream.sinks, where)
        by_chunker = {
            key: resolve_lanes(self.config, chunker.sinks, where)
            for key, chunker in stream.chunkers.items()
            if chunker.sinks is not None
        }
        return self._compile(name, stream, default, by_chunker)

    def _compile(
        self, name: str, stream: StreamConfig, default: Route, by_chunker: Mapping[str, Route]
    ) -> StreamPlan:
        where = Where().at("streams").at(name)
        sinks = {lane: sink for route in (default, *by_chunker.values()) for lane, sink in route.items()}
        is_plain = (
            stream.framing in ("text", "thrift")
            and stream.record_format == "text"
            and not stream.kubernetes
            and not stream.chunkers
            and not stream.fields
        )
        shapes = {lane: _shape(sink, "raw" if is_plain else "json") for lane, sink in sinks.items()}
        routing = Routing(shapes, list(default), {key: list(route) for key, route in by_chunker.items()})
        indexes_by_day = any(isinstance(sink, ElasticsearchConfig) for sink in sinks.values())
        is_read_again = bool(set(stream.paths) - {STANDARD_STREAM})
        if stream.chunker_order == "hits" and is_read_again and (by_chunker or indexes_by_day):
            raise where.at("chunker_order").error(
                "`hits` could send a record elsewhere when its file is read again; "
                "with files it needs chunkers without sinks of their own, and no Elasticsearch"
            )
        if stream.singer and stream.singer.logging_audit:
            resolve_lanes(
                self.config, {stream.singer.logging_audit.sink: {}}, where.at("singer.logging_audit")
            )
        if stream.name_regex is not None:
            compile_pattern(stream.name_regex, f"streams.{name}.name_regex")
        feeds = _feeds(stream) if stream.format == "omniture" else None
        rules = Rules(name, stream, self.config.state_dir, keeps_first_seen=indexes_by_day, feeds=feeds)
        processor = Processor(name, stream, routing, feeds.schema_of if feeds else None)
        return StreamPlan(stream, rules, processor, routing, sinks)

    def queues_only(self) -> Config:
        """What workers are given."""
        return replace(
            self.config,
            streams={name: stream for name, stream in self.config.streams.items() if stream.beanstalk},
        )

    def queue_sinks(self) -> dict[str, tuple[StreamConfig, dict[str, LaneConfig]]]:
        return {
            name: (self.streams[name].config, self.streams[name].sinks) for name in self.queues_only().streams
        }

    def own_files(self) -> OwnFiles:
        sinks, state_dir = self.lanes.values(), self.config.state_dir
        keys = set()
        if any(isinstance(sink, StdoutConfig) for sink in sinks):
            status = os.fstat(sys.stdout.fileno())
            if stat.S_ISREG(status.st_mode):
                keys.add((status.st_dev, status.st_ino))
        directories = [state_dir] if state_dir else []
        for sink in sinks:
            if isinstance(sink, BoomConfig) and (root := local_path(sink.root)):
                directories.append(os.path.join(root, logs_directory(sink.dc, sink.service)))
        return OwnFiles(
            frozenset(os.path.realpath(sink.path) for sink in sinks if isinstance(sink, FileConfig)),
            tuple(os.path.join(os.path.realpath(directory), "") for directory in directories),
            frozenset(keys),
        )


def _feeds(stream: StreamConfig) -> "Feeds":
    from agent.archive.omniture import load_schema
    from agent.sources.omniture.local import Feeds

    return Feeds(stream, load_schema(stream.schema) if stream.schema else None)


def _shape(sink: LaneConfig, default: Encoding) -> Shape:
    return Shape(
        sink.encoding_for(default), sink.wanted_fields(), isinstance(sink, FileConfig) and sink.sort_keys
    )
