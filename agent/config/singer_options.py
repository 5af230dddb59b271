"""Settings that make a stream behave as Singer's does. docs/migrating-from-singer.md describes them."""

from typing import Literal

from agent.config.sections import Section
from agent.config.values import Fraction, Path, Regex


class TransformConfig(Section, kw_only=True):
    regex: Regex
    format: Regex  # with $0, $1 and so on
    append_newline: bool = True


class SingerTextConfig(Section, kw_only=True):
    messages_per_record: int = 1
    text_message: bool = False  # wrap each record in Singer's TextMessage
    trim_newline: bool = False
    prepend_timestamp: bool = False
    prepend_hostname: bool = False
    delimiter: Regex = " "
    filter: Regex | None = None
    transform: TransformConfig | None = None
    zone: str | None = None


class DeciderConfig(Section, kw_only=True):
    name: str
    file: Path = "/var/config/config.manageddata.admin.decider"
    sampling: Literal["none", "message", "instance"] = "none"


class LoggingAuditConfig(Section, kw_only=True):
    sink: str
    sampling_rate: Fraction = 1.0
    start_here: bool = True
    stop_here: bool = False
    cluster: str = ""


class SingerConfig(Section, kw_only=True):
    log_name: str  # names its watermark files, its kill switch and its statistics
    text: SingerTextConfig | None = None
    decider: DeciderConfig | None = None
    logging_audit: LoggingAuditConfig | None = None
