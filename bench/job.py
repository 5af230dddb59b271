"""What a shipper is asked to do, in terms that each shipper turns into its own configuration."""

from dataclasses import dataclass
from pathlib import Path

from bench.destinations import Destination


@dataclass(frozen=True)
class Chunker:
    name: str
    regex: str  # with (?<name>...) groups, in syntax that PCRE2, Onigmo and Python share
    lognorm: str | None = None  # the same as a liblognorm rule, without which rsyslog sits out
    share: float = 1.0  # of the lines

    @property
    def python_regex(self) -> str:
        return self.regex.replace("(?<", "(?P<").replace("(?P<=", "(?<=").replace("(?P<!", "(?<!")


@dataclass(frozen=True)
class Processing:
    """What happens to a record between the file and the destination."""

    format: str = "text"
    multiline_start: str | None = None  # also has to be a POSIX extended regex, for rsyslog
    chunkers: tuple[Chunker, ...] = ()
    redact: tuple[str, ...] = ()  # regexes, in syntax that PCRE2 and Python share
    compression: str = "none"
    reports: bool = False  # with a heartbeat and an audit

    @property
    def is_container(self) -> bool:
        return self.format in ("cri", "docker")

    @property
    def is_json(self) -> bool:
        return self.format not in ("text", "thrift") or bool(self.chunkers)


@dataclass(frozen=True)
class Job:
    glob: str
    processing: Processing
    destination: Destination
    directory: Path  # empty, for the shipper's configuration and state
    urgent: bool = False  # tune the peers for latency rather than for CPU
    others: tuple[Destination, ...] = ()  # more sinks, which each get every record too
