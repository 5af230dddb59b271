"""Compile a configuration: everything that can be checked before any file or socket is opened."""

import os
import stat
import sys

from msgspec import Struct

from agent.chunkers.processor import Processor
from agent.config.schema import Config, FileConfig, SinkConfig, StdoutConfig, StreamConfig
from agent.config.sections import Encoding
from agent.sources.files.discovery import OwnFiles
from agent.sources.rules import Rules


class StreamPlan(Struct):
    config: StreamConfig
    rules: Rules
    processor: Processor
    lanes: list[str]


class Plan:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.lanes: dict[str, SinkConfig] = {}
        self.streams = {name: self._stream(name, stream) for name, stream in config.streams.items()}

    def _stream(self, name: str, stream: StreamConfig) -> StreamPlan:
        default: Encoding = "json" if stream.chunkers else "raw"
        sinks = {sink: self.config.sinks[sink] for sink in stream.sinks}
        self.lanes |= sinks
        encodings = {lane: sink.encoding_for(default) for lane, sink in sinks.items()}
        rules = Rules(name, stream, self.config.state_dir)
        return StreamPlan(stream, rules, Processor(name, stream, encodings), list(sinks))

    def own_files(self) -> OwnFiles:
        sinks, state_dir = self.lanes.values(), self.config.state_dir
        keys = set()
        if any(isinstance(sink, StdoutConfig) for sink in sinks):
            status = os.fstat(sys.stdout.fileno())
            if stat.S_ISREG(status.st_mode):
                keys.add((status.st_dev, status.st_ino))
        return OwnFiles(
            frozenset(os.path.realpath(sink.path) for sink in sinks if isinstance(sink, FileConfig)),
            (os.path.join(os.path.realpath(state_dir), ""),) if state_dir else (),
            frozenset(keys),
        )
