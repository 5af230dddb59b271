"""Compile a configuration: everything that can be checked before any file or socket is opened."""

import os
import stat
import sys
from collections.abc import Callable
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
from agent.sources.files.discovery import OwnFiles
from agent.sources.rules import Rules

if TYPE_CHECKING:
    from agent.sources.omniture.local import Feeds


class ConfigSource(Struct):
    path: str
    load: Callable[[], Config]


class StreamPlan(Struct):
    config: StreamConfig
    rules: Rules
    processor: Processor
    sinks: dict[str, SinkConfig]  # by lane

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
        data = {"sinks": self.config.sinks, "chunkers": chunkers if routes else None}
        routing: dict[str, Any] = msgspec.to_builtins(data, enc_hook=str)
        return routing


class Plan:
    def __init__(self, config: Config) -> None:
        self.config = config
        for key, report in ("heartbeat", config.heartbeat), ("audit", config.audit):
            if report:
                report_sink(config, report, key)
        self.streams = {name: self._stream(name, stream) for name, stream in config.streams.items()}
        self.lanes = {lane: sink for stream in self.streams.values() for lane, sink in stream.sinks.items()}

    def as_routed_before(self, name: str, routing: dict[str, Any]) -> StreamPlan | None:
        """The stream as it is now, but with an earlier `routing`, less the sinks that have gone since."""
        stream = self.config.streams[name]

        def still_there(routes: dict[str, Any] | None) -> Any:
            return routes and {
                sink: overrides for sink, overrides in routes.items() if sink in self.config.sinks
            }

        chunkers = {key: replace(chunker, sinks=None) for key, chunker in stream.chunkers.items()}
        if routing["chunkers"] is not None:
            chunkers = msgspec.convert(routing["chunkers"], dict[str, ChunkerConfig])
        chunkers = {
            key: replace(chunker, sinks=still_there(chunker.sinks)) for key, chunker in chunkers.items()
        }
        try:
            earlier = replace(
                stream, sinks=still_there(routing["sinks"]), chunkers=chunkers, chunker_order="config"
            )
            return self._stream(name, earlier)
        except (ValueError, ConfigError):  # none of its sinks is left as it was
            return None

    def _stream(self, name: str, stream: StreamConfig) -> StreamPlan:
        where = Where().at("streams").at(name)
        default = resolve_lanes(self.config, stream.sinks, where)
        by_chunker = {
            key: resolve_lanes(self.config, chunker.sinks, where)
            for key, chunker in stream.chunkers.items()
            if chunker.sinks is not None
        }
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
        return StreamPlan(stream, rules, processor, sinks)

    def queues_only(self) -> Config:
        """What workers are given."""
        return replace(
            self.config,
            streams={name: stream for name, stream in self.config.streams.items() if stream.beanstalk},
        )

    def queue_sinks(self) -> dict[str, tuple[StreamConfig, dict[str, SinkConfig]]]:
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


def _shape(sink: SinkConfig, default: Encoding) -> Shape:
    return Shape(
        sink.encoding_for(default), sink.wanted_fields(), isinstance(sink, FileConfig) and sink.sort_keys
    )
