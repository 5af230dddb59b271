"""Read a batch of times, doing the work once for each second or minute in it."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from agent.formats.timestamps.layouts import layouts_for
from agent.formats.timestamps.moments import EPOCH, assemble, find_zone

MAX_LENGTH = 100
_MAX_REMEMBERED = 8192
_DAY = 86400

# Times with fractions rarely repeat, so they are taken in runs of lines that differ only in their
# seconds and fraction (an epoch: in its fraction). The first and last groups are what a run shares.
_RUN = re.compile(
    r"(.{1,60}?:)[0-5]\d([.,])\d{1,9}+(.*+\n)(?:\1[0-5]\d\2\d{1,9}+\3)*+"
    r"|(\d{10})\d{3}\n(?:\4\d{3}\n)*+"
    r"|(\d{10}\.)\d{1,9}+\n(?:\5\d{1,9}+\n)*+"
    r"|.*+\n",
    re.ASCII,
)
_HAS_FRACTION = re.compile(r":\d\d[.,]\d|^\d{10}\.?\d", re.ASCII)
# Read in place of the digits that vary, to learn what surrounds them in the result.
_SOME_SECOND, _SOME_FRACTION = "47", "319"
_SECOND_AT, _FRACTION_AT = len("2024-01-01T00:00:"), len("2024-01-01T00:00:00.")


class _Readings(dict[str, str | None]):
    """Reads each text that it is asked for, and remembers a bounded number of them."""

    def __init__(self, format: str | None, zone: str) -> None:
        self._layouts = layouts_for(format)
        self._zone = find_zone(zone)
        self._day = 0

    def set_clock(self, now: float) -> None:
        if (day := int(now // _DAY)) != self._day:  # a missing year may now be another
            self._day = day
            self.clear()

    def __missing__(self, text: str) -> str | None:
        if len(text) > MAX_LENGTH:
            return None
        if len(self) >= _MAX_REMEMBERED:
            self.clear()
        reading = self[text] = self._read(text.strip(" \t"))
        return reading

    def _read(self, text: str) -> str | None:
        for layout in self._layouts:
            if match := layout.fullmatch(text):
                parts = {name: part for name, part in match.groupdict().items() if part is not None}
                try:
                    return assemble(parts, self._zone, self._day * _DAY)
                except (ValueError, OverflowError):
                    return None
        return None


class TimeParser:
    """`format` is strptime directives, `epoch`, `epoch_ms`, or None for the common forms.

    `zone` is for times that name none. A bad format or zone raises ValueError.
    """

    def __init__(self, format: str | None, zone: str) -> None:
        self._readings = _Readings(format, zone)

    def to_rfc3339(self, texts: Sequence[str], now: float) -> list[str | None]:
        """None for each text that is not a time. `now` decides a missing year."""
        self._readings.set_clock(now)
        samples = texts[:: len(texts) // 3 + 1]
        has_fractions = any(_HAS_FRACTION.search(text, 0, MAX_LENGTH) for text in samples)
        return (self._in_runs(texts) if has_fractions else None) or self._one_by_one(texts)

    def to_epoch_ms(self, texts: Sequence[str], now: float) -> list[int | None]:
        epoch, millisecond, read = (
            EPOCH.replace(tzinfo=UTC),
            timedelta(milliseconds=1),
            datetime.fromisoformat,
        )
        return [(read(text) - epoch) // millisecond if text else None for text in self.to_rfc3339(texts, now)]

    def _one_by_one(self, texts: Sequence[str]) -> list[str | None]:
        return list(map(self._readings.__getitem__, texts))

    def _in_runs(self, texts: Sequence[str]) -> list[str | None] | None:
        results: list[str | None] = []
        for run in _RUN.finditer("\n".join([*texts, ""])):
            lines = run[0]
            end = len(results) + lines.count("\n")
            if end > len(texts):  # one holds a newline
                return None
            originals = texts[len(results) : end]
            results += self._rewrite(run, originals) or self._one_by_one(lines[:-1].split("\n"))
        return results

    def _rewrite(self, run: re.Match[str], originals: Sequence[str]) -> Sequence[str] | None:
        """Swap what the lines of a run share for its RFC 3339 form. None if that cannot be done."""
        prefix, point, suffix, epoch_ms, epoch = run.groups()
        if prefix:
            suffix, at = suffix[:-1], _SECOND_AT
            written, expected = f"{_SOME_SECOND}{point}{_SOME_FRACTION}", f"{_SOME_SECOND}.{_SOME_FRACTION}"
        elif prefix := epoch_ms or epoch:
            suffix, at = "", _FRACTION_AT
            written = expected = _SOME_FRACTION
        else:
            return None
        sample = prefix + written + suffix
        reading = self._readings[sample]
        if reading is None or not reading.startswith(expected, at):
            return None
        if reading == sample:
            return originals
        head, tail = reading[:at], reading[at + len(expected) :]
        if tail[0].isdigit():
            return None
        inner = run[0][len(prefix) : -len(suffix) - 1].replace(f"{suffix}\n{prefix}", f"{tail}\n{head}")
        return f"{head}{inner}{tail}".replace(",", ".").split("\n")
