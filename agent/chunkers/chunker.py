"""One configured chunker, compiled."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from agent.chunkers.conversion import CONVERTERS, put_converted
from agent.chunkers.events import Columns, Constants, is_plain_key
from agent.chunkers.matching import Group
from agent.chunkers.presets import PRESETS
from agent.config.schema import ChunkerConfig, StreamConfig, TimestampConfig
from agent.config.values import suggest
from agent.formats.extraction import Texts, as_text, present
from agent.formats.patterns import Pattern, PatternError
from agent.formats.timestamps import TimeParser
from agent.model import ConfigError

FILTERS = {"hosts": "source_host", "programs": "program", "facilities": "facility", "severities": "severity"}
MAX_PAIRS = 200  # of one logfmt line; the rest stay in `message` only


def compile_pattern(source: str, where: str) -> Pattern:
    try:
        return Pattern(source)
    except PatternError as error:
        raise ConfigError(f"{where}: {error}") from None


def time_parser(config: TimestampConfig | None, where: str, preset_format: str | None = None) -> TimeParser:
    config = config or TimestampConfig()
    try:
        return TimeParser(config.format or preset_format, config.zone)
    except ValueError as error:
        raise ConfigError(f"{where}.timestamp: {error}") from None


class Chunker:
    def __init__(self, name: str, config: ChunkerConfig, stream: StreamConfig, where: str) -> None:
        self.name = name
        if config.preset is not None and config.preset not in PRESETS:
            raise ConfigError(
                f"{where}.preset: there is no '{config.preset}'; {suggest(config.preset, PRESETS)}"
            )
        preset = PRESETS.get(config.preset or "")
        self.pattern = compile_pattern(preset.regex if preset else config.regex or "", f"{where}.regex")
        self._pairs = preset.pairs if preset else None
        for key in config.types:
            if key not in self.pattern.names and not self._pairs:
                raise ConfigError(
                    f"{where}.types: no group is named '{key}'; {suggest(key, self.pattern.names)}"
                )
        types = (preset.types if preset else {}) | config.types
        self._converters = {key: CONVERTERS[kind] for key, kind in types.items() if kind != "str"}
        self._times = None
        if "timestamp" in self.pattern.names or self._pairs:
            self._times = time_parser(
                config.timestamp or stream.timestamp, where, preset.timestamp_format if preset else None
            )
        elif config.timestamp:
            raise ConfigError(f"{where}.timestamp: the regex has no group named 'timestamp'")
        converted = {*self._converters, "timestamp"}
        self.converted_names = converted | {f"{key}_text" for key in converted}
        self.label = Constants({"chunker": name} if stream.default_fields else {})
        self.is_plain = not (self._pairs or self._converters or self._times)  # its captures stay as they are
        self.filters = {
            field: frozenset(getattr(config, key)) for key, field in FILTERS.items() if getattr(config, key)
        }

    def fields(
        self, group: Group, messages: Texts, now: float, counts: Counter[str]
    ) -> list[tuple[Sequence[int], Columns]]:
        """The typed captures of the records that it matched, in sets of rows with the same names."""
        parts = list(self._split_pairs(group, messages)) if self._pairs else [(group.rows, group.columns)]
        for _, columns in parts:
            for key, convert in self._converters.items():
                if key in columns:
                    counts["unconverted"] += put_converted(columns, key, convert(columns[key]))
            if self._times and "timestamp" in columns:
                times = self._times.to_rfc3339(columns["timestamp"], now)
                counts["unconverted"] += put_converted(columns, "timestamp", times)
        return parts

    def _split_pairs(self, group: Group, messages: Texts) -> Iterator[tuple[Sequence[int], Columns]]:
        assert self._pairs
        by_keys: dict[tuple[str, ...], list[tuple[Any, ...]]] = defaultdict(list)
        for row in group.rows:
            pairs = self._pairs(as_text(messages[row]))
            by_keys[tuple(pairs)].append((row, *pairs.values()))
        for keys, members in by_keys.items():
            rows, *values = zip(*members)
            named = zip(keys[:MAX_PAIRS], values)
            yield rows, {key: list(map(present, column)) for key, column in named if is_plain_key(key)}
