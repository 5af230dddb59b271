"""The configuration, as types. docs/configuration.md describes each key."""

from typing import Annotated, Any, Literal

from msgspec import field

from agent.config.beanstalk import BeanstalkConfig, BeanstalkSourceConfig
from agent.config.boom import BoomConfig
from agent.config.elasticsearch import ElasticsearchConfig
from agent.config.kafka import KafkaConfig
from agent.config.kubernetes import KubernetesConfig
from agent.config.reports import AuditConfig, HeartbeatConfig
from agent.config.sections import EncodedSinkSection, GiB, MiB, Section
from agent.config.singer_options import SingerConfig
from agent.config.thrift import ThriftConfig
from agent.config.values import (
    Charset,
    Duration,
    Extensible,
    Fraction,
    Interval,
    Listener,
    Path,
    Rate,
    Regex,
    Routes,
    Size,
    Zone,
)

STANDARD_STREAM = "-"

Content = Literal["text", "json", "syslog"]
Format = Annotated[
    str, Extensible("formats", "text", "json", "syslog", "thrift", "cri", "docker", "boom", "omniture")
]
FieldType = Literal["int", "float", "bool", "str"]


class FileConfig(EncodedSinkSection, kw_only=True, tag="file"):
    path: Path
    sort_keys: bool = False


class StdoutConfig(EncodedSinkSection, kw_only=True, tag="stdout"):
    pass


class PluginConfig(EncodedSinkSection, kw_only=True, tag="plugin"):
    """Also written with the class as its `type`, and its options beside that."""

    plugin: str
    options: dict[str, Any] = {}


SinkConfig = (
    PluginConfig
    | KafkaConfig
    | ElasticsearchConfig
    | BeanstalkConfig
    | BoomConfig
    | FileConfig
    | StdoutConfig
)


class MultilineConfig(Section, kw_only=True):
    shorthand = "preset"

    start: Regex | None = None
    preset: Literal["java", "python", "go"] | None = None
    timeout: Duration = 1.0

    def __post_init__(self) -> None:
        if (self.start is None) == (self.preset is None):
            raise ValueError("give either start or preset")


class TimestampConfig(Section, kw_only=True):
    format: str | None = None  # by default, the common forms are recognised
    zone: Zone = "local"


class Example(Section, kw_only=True):
    shorthand = "message"

    message: Regex  # as typed: the environment is not read
    fields: dict[str, Any] = {}


class ChunkerConfig(Section, kw_only=True):
    shorthand = "regex"

    regex: Regex | None = None
    preset: str | None = None
    types: dict[str, FieldType] = {}
    timestamp: TimestampConfig | None = None
    hosts: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    facilities: tuple[str, ...] = ()
    severities: tuple[str, ...] = ()
    sinks: Routes | None = None
    examples: tuple[Example, ...] = ()

    def __post_init__(self) -> None:
        if (self.regex is None) == (self.preset is None):
            raise ValueError("give either regex or preset")


class Redaction(Section, kw_only=True):
    shorthand = "regex"

    regex: Regex
    replacement: str = "[REDACTED]"


class OmnitureConfig(Section, kw_only=True):
    keep_escapes: bool = False
    lookups: bool = False


class StreamConfig(Section, kw_only=True):
    paths: tuple[Path, ...] = ()
    exclude: tuple[Path, ...] = ()
    name_regex: Regex | None = None  # the whole file name must match too; its groups can name a topic
    generations: Literal["rotated", "prefix", "exact"] = "rotated"
    beanstalk: BeanstalkSourceConfig | None = None
    kubernetes: KubernetesConfig | None = None
    format: Format | None = None
    content: Content = "text"  # of the records inside cri and docker lines
    thrift: ThriftConfig = field(default_factory=ThriftConfig)
    schema: Path | None = None  # of an Omniture feed
    omniture: OmnitureConfig = field(default_factory=OmnitureConfig)
    singer: SingerConfig | None = None
    charset: Charset | None = None
    start: Literal["beginning", "end"] = "beginning"
    multiline: MultilineConfig | None = None
    partial_line_timeout: Duration = 30.0
    max_record_bytes: Size = MiB
    delete_after: Duration | None = None
    redact: tuple[Redaction, ...] = ()
    keep: tuple[Regex, ...] = ()
    drop: tuple[Regex, ...] = ()
    sample: Fraction = 1.0
    rate_limit: Rate | None = None
    timestamp: TimestampConfig | None = None
    fields: dict[str, Any] = {}
    default_fields: bool = True
    trim_message: bool = False
    chunkers: dict[str, ChunkerConfig] = {}
    chunker_order: Literal["config", "hits"] = "config"
    sinks: Routes

    def __post_init__(self) -> None:
        if bool(self.paths) == bool(self.beanstalk):
            raise ValueError("give either paths or beanstalk")
        if self.kubernetes:
            self.kubernetes.check_paths(self.paths)
        if self.beanstalk and self.multiline:
            raise ValueError("multiline needs paths: a job is always one record")
        if self.format != "omniture" and (self.schema or self.omniture != OmnitureConfig()):
            raise ValueError("a schema, lookups and keep_escapes need the format omniture")
        if self.format == "omniture" and self.beanstalk:
            raise ValueError("the format omniture needs paths")
        if "" in self.drop:
            raise ValueError("an empty regex in drop would drop every record")
        if not self.sinks and not any(chunker.sinks for chunker in self.chunkers.values()):
            raise ValueError("sinks is empty")

    @property
    def framing(self) -> Format:
        return self.format or ("json" if self.beanstalk else "text")

    @property
    def encoding(self) -> str:
        """The charset, or else the format's own."""
        return self.charset or ("iso8859-1" if self.format == "omniture" else "utf-8")

    @property
    def record_format(self) -> Content:
        return "json" if self.framing == "json" else "syslog" if self.framing == "syslog" else self.content


class Config(Section, kw_only=True):
    state_dir: Path | None = "/var/lib/tailrace"
    http: Listener | None = None
    heartbeat: HeartbeatConfig | None = None
    audit: AuditConfig | None = None
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    watch_config: bool = True
    drain_on_stop: bool = False
    max_delay: Duration = 0.1
    rescan_interval: Interval = 5.0
    shutdown_timeout: Duration = 10.0
    watcher: Literal["auto", "watchfiles", "poll"] = "auto"
    max_spool_bytes: Size = GiB
    max_dead_letter_bytes: Size = GiB
    sinks: dict[str, SinkConfig] = {}
    streams: dict[str, StreamConfig] = {}
