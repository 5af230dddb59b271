"""How a stream's bytes become records, worked out once from its configuration."""

import os
from collections import Counter
from functools import partial
from typing import IO, TYPE_CHECKING

from agent.config.schema import StreamConfig
from agent.formats.charsets import Transcoded
from agent.formats.containers import Cri, Docker
from agent.formats.extraction import Extractor
from agent.formats.framing import Framer
from agent.formats.joining import Joining
from agent.formats.lines import Lines
from agent.formats.multiline import PRESETS, Multiline
from agent.formats.omniture.rows import FeedError, RowFramer, require_narrow
from agent.formats.patterns import Pattern, PatternError
from agent.formats.singer_text import SingerText, TextOptions, Transform, whole_match
from agent.formats.thrift_frames import ThriftFrames
from agent.model import ConfigError, Origin
from agent.plugins import make_plugin

if TYPE_CHECKING:
    from agent.sources.omniture.local import Feeds

_FORMATS_OF_LINES = "text", "json", "syslog", "cri", "docker"


class Rules:
    def __init__(
        self,
        name: str,
        config: StreamConfig,
        state_dir: str | None = None,
        *,
        keeps_first_seen: bool = False,
        feeds: "Feeds | None" = None,
    ) -> None:
        self.keeps_first_seen = keeps_first_seen
        self.charset = config.encoding
        self.feeds = feeds
        self.keeps_escapes = config.omniture.keep_escapes
        self.partial_timeout = config.partial_line_timeout
        self.max_record_bytes = config.max_record_bytes
        self.state_dir = state_dir  # also takes scratch files
        self.counts: Counter[str] = Counter()  # "malformed" container lines, and "bad_checksum"
        start = _start_pattern(name, config)
        timeout = config.multiline.timeout if config.multiline else None
        framer = _framer(name, config, start)
        self._framers = {"utf-8": framer}
        self.is_text = framer.is_text  # if not, charsets and byte order marks mean nothing
        self.quiet_after = framer.quiet_after
        self.is_boom = config.framing == "boom"
        self.is_thrift = isinstance(framer, ThriftFrames)
        # A read of this size that gives nothing has met a record too large to hold.
        self.window = framer.window if isinstance(framer, ThriftFrames) else self.max_record_bytes + 4
        self._singer_text = _singer_text(name, config)
        self._pods = config.kubernetes.root if config.kubernetes else None
        self.rewrites = bool(self._singer_text) or config.framing not in (*_FORMATS_OF_LINES, "thrift")
        self.joining: Joining | None = None
        if config.framing in ("cri", "docker"):
            self.joining = Joining(
                Cri() if config.framing == "cri" else Docker(),
                Extractor(start, captures=False) if start else None,
                timeout,
                self.partial_timeout,
                self.max_record_bytes,
                partial(_scratch_file, state_dir),
            )

    def framer(self, charset: str | None, origin: Origin | None = None) -> Framer:
        """Without an origin, it is only good for finding where records start and end."""
        charset = charset or "utf-8"
        if charset not in self._framers:
            self._framers[charset] = (
                RowFramer(charset, keep_escapes=self.keeps_escapes)
                if self.feeds
                else Transcoded(self._framers["utf-8"], charset)
            )
        if self._singer_text and origin:
            return SingerText(
                self._framers[charset], charset, self._singer_text, self._host(origin), origin.path
            )
        return self._framers[charset]

    def _host(self, origin: Origin) -> str:
        if self._pods:
            return os.path.relpath(origin.path, self._pods).partition(os.sep)[0]
        return os.uname().nodename.partition(".")[0]


def _framer(name: str, config: StreamConfig, start: Pattern | None) -> Framer:
    if config.framing in _FORMATS_OF_LINES:
        return Multiline(start, config.multiline.timeout) if start and config.multiline else Lines()
    if start:
        raise ConfigError(f"streams.{name}.multiline: the format {config.framing} has no lines to join")
    if config.framing == "boom":
        return Lines()  # never asked to frame: see sources/boom.py
    if config.framing == "omniture":
        try:
            require_narrow(config.encoding)
        except FeedError as error:
            raise ConfigError(f"streams.{name}.charset: {error}") from None
        return RowFramer("utf-8", keep_escapes=config.omniture.keep_escapes)
    if config.framing == "thrift":
        return ThriftFrames(config.max_record_bytes, ships_bad_checksums=config.thrift.bad_checksum == "ship")
    framer: Framer = make_plugin("formats", config.framing)
    needed = "is_text", "quiet_after", "frame", "end_of_record"
    if missing := [member for member in needed if not hasattr(framer, member)]:
        raise ConfigError(f"streams.{name}.format: {config.framing} lacks {', '.join(missing)}")
    return framer


def _singer_text(name: str, config: StreamConfig) -> TextOptions | None:
    if not config.singer or not (text := config.singer.text):
        return None
    where, change = f"streams.{name}.singer.text", text.transform
    if config.framing != "text":
        raise ConfigError(f"{where} needs format: text")
    if text.messages_per_record < 1:
        raise ConfigError(f"{where}.messages_per_record must be 1 or more")
    if text.text_message and config.redact:
        raise ConfigError(f"{where}.text_message cannot be used with redact")
    try:
        keep = whole_match(text.filter) if text.filter else None
    except PatternError as error:
        raise ConfigError(f"{where}.filter: {error}") from None
    try:
        transform = Transform(change.regex, change.format, "\n" * change.append_newline) if change else None
    except PatternError as error:
        raise ConfigError(f"{where}.transform.regex: {error}") from None
    return TextOptions(
        keep=keep,
        transform=transform,
        prepend_timestamp=text.prepend_timestamp,
        prepend_hostname=text.prepend_hostname,
        delimiter=text.delimiter,
        messages_per_record=text.messages_per_record,
        # Half, so that a group is never what a broker with the same limit refuses.
        max_group_bytes=config.max_record_bytes // 2,
        trim_newline=text.trim_newline,
        text_message=text.text_message,
        zone=text.zone,
    )


def _scratch_file(directory: str | None) -> IO[bytes]:
    import tempfile

    return tempfile.TemporaryFile(dir=directory)


def _start_pattern(name: str, config: StreamConfig) -> Pattern | None:
    if not config.multiline:
        return None
    preset, start = config.multiline.preset, config.multiline.start
    try:
        return Pattern(PRESETS[preset] if preset else start or "")
    except PatternError as error:
        raise ConfigError(f"streams.{name}.multiline.start: {error}") from None
