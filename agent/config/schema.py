"""The configuration, as types. docs/configuration.md describes each key."""

from typing import Literal

from msgspec import Struct

from agent.config.values import Broker, Charset, Duration, Interval, Path, Regex, Size, Topic

MiB = 1 << 20
GiB = 1 << 30
STANDARD_STREAM = "-"

Encoding = Literal["raw", "json"]


class Section(Struct, kw_only=True, omit_defaults=True):
    """A mapping with fixed keys. `__post_init__` may raise ValueError."""


class SinkSection(Section, kw_only=True, tag_field="type"):
    encoding: Encoding | None = None


class KafkaConfig(SinkSection, kw_only=True, tag="kafka"):
    brokers: tuple[Broker, ...]
    topic: Topic
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "none"
    max_batch_bytes: Size = 1_048_588
    request_timeout: Interval = 10.0

    def __post_init__(self) -> None:
        if not self.brokers:
            raise ValueError("brokers is empty")


class FileConfig(SinkSection, kw_only=True, tag="file"):
    path: Path


class StdoutConfig(SinkSection, kw_only=True, tag="stdout"):
    pass


SinkConfig = KafkaConfig | FileConfig | StdoutConfig


class MultilineConfig(Section, kw_only=True):
    start: Regex | None = None
    preset: Literal["java", "python", "go"] | None = None
    timeout: Duration = 1.0

    def __post_init__(self) -> None:
        if (self.start is None) == (self.preset is None):
            raise ValueError("give either start or preset")


class ChunkerConfig(Section, kw_only=True):
    regex: Regex


class StreamConfig(Section, kw_only=True):
    paths: tuple[Path, ...]
    exclude: tuple[Path, ...] = ()
    format: Literal["text"] = "text"
    charset: Charset = "utf-8"
    start: Literal["beginning", "end"] = "beginning"
    multiline: MultilineConfig | None = None
    partial_line_timeout: Duration = 30.0
    max_record_bytes: Size = MiB
    delete_after: Duration | None = None
    chunkers: dict[str, ChunkerConfig] = {}
    sinks: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.paths:
            raise ValueError("paths is empty")
        if not self.sinks:
            raise ValueError("sinks is empty")


class Config(Section, kw_only=True):
    state_dir: Path | None = "/var/lib/tailrace"
    max_delay: Duration = 0.1
    rescan_interval: Interval = 5.0
    shutdown_timeout: Duration = 10.0
    watcher: Literal["auto", "watchfiles", "poll"] = "auto"
    max_spool_bytes: Size = GiB
    max_dead_letter_bytes: Size = GiB
    sinks: dict[str, SinkConfig] = {}
    streams: dict[str, StreamConfig] = {}
