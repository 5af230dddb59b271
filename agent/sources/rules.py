"""How a stream's bytes become records, worked out once from its configuration."""

from agent.config.schema import StreamConfig
from agent.formats.charsets import Transcoded
from agent.formats.framing import Framer
from agent.formats.lines import Lines
from agent.model import ConfigError


class Rules:
    def __init__(
        self,
        name: str,
        config: StreamConfig,
        scratch_dir: str | None = None,
        *,
        keeps_first_seen: bool = False,
    ) -> None:
        self.keeps_first_seen = keeps_first_seen
        self.charset = config.charset
        self.partial_timeout = config.partial_line_timeout
        self.max_record_bytes = config.max_record_bytes
        self.scratch_dir = scratch_dir
        self._framers = {"utf-8": _framer(name, config)}

    def framer(self, charset: str) -> Framer:
        if charset not in self._framers:
            self._framers[charset] = Transcoded(self._framers["utf-8"], charset)
        return self._framers[charset]


def _framer(name: str, config: StreamConfig) -> Framer:
    if not config.multiline:
        return Lines()
    from agent.formats.multiline import PRESETS, Multiline
    from agent.formats.patterns import Pattern, PatternError

    preset, start = config.multiline.preset, config.multiline.start
    try:
        return Multiline(Pattern(PRESETS[preset] if preset else start or ""), config.multiline.timeout)
    except PatternError as error:
        raise ConfigError(f"streams.{name}.multiline.start: {error}") from None
