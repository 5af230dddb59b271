"""How a stream's bytes become records, worked out once from its configuration."""

from collections import Counter
from functools import partial
from typing import IO

from agent.config.schema import StreamConfig
from agent.formats.charsets import Transcoded
from agent.formats.containers import Cri, Docker
from agent.formats.extraction import Extractor
from agent.formats.framing import Framer
from agent.formats.joining import Joining
from agent.formats.lines import Lines
from agent.formats.multiline import PRESETS, Multiline
from agent.formats.patterns import Pattern, PatternError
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
        self.counts: Counter[str] = Counter()  # "malformed": container lines that shipped as they were
        start = _start_pattern(name, config)
        timeout = config.multiline.timeout if config.multiline else None
        self._framers: dict[str, Framer] = {"utf-8": Multiline(start, timeout or 0) if start else Lines()}
        self.joining: Joining | None = None
        if config.framing in ("cri", "docker"):
            self.joining = Joining(
                Cri() if config.framing == "cri" else Docker(),
                Extractor(start, captures=False) if start else None,
                timeout,
                self.partial_timeout,
                self.max_record_bytes,
                partial(_scratch_file, scratch_dir),
            )

    def framer(self, charset: str) -> Framer:
        if charset not in self._framers:
            self._framers[charset] = Transcoded(self._framers["utf-8"], charset)
        return self._framers[charset]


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
