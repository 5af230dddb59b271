"""From a value to the partitions that its record counts in."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any, Protocol

from agent.archive.stats.values import Memo, whole_matcher
from agent.config.units import parse_duration
from agent.formats.timestamps.moments import find_zone

_EPOCH = re.compile(r"[0-9]{9,13}(?:\.[0-9]+)?")
_FIRST_MILLISECOND = 1e11  # as seconds, this would be in the year 5138
_DAY = 86400
_FRACTION = re.compile(r"\.(?<=:\d\d:\d\d\.)[0-9]+(?=[-+Z\n])")


class Partitioner(Protocol):
    def ids(self, value: str) -> Iterable[str]:
        """With none, the record is dropped. ValueError also has it reported."""


class Equals:
    def ids(self, value: str) -> list[str]:
        return [value]


class Regex:
    def __init__(self, regex: str, group: str = "1") -> None:
        self._match, self._group = whole_matcher(regex), _whole_number(group)

    def ids(self, value: str) -> list[str]:
        match = self._match(value)
        if not match or self._group > match.re.groups or (found := match[self._group]) is None:
            return []
        return [found]


class FirstChars:
    def __init__(self, count: str) -> None:
        self._count = _whole_number(count)

    def ids(self, value: str) -> list[str]:
        return [value[: self._count]]


class LastChars(FirstChars):
    def ids(self, value: str) -> list[str]:
        return [value[max(0, len(value) - self._count) :]]


class DateRanges:
    def __init__(self, *arguments: str) -> None:
        options = dict(argument.split("=", 1) for argument in arguments if "=" in argument)
        if unknown := options.keys() - {"timezone", "logsEnd"}:
            raise ValueError(f"{min(unknown)!r} is neither timezone nor logsEnd")
        self._zone = find_zone(options.get("timezone", "UTC"))
        end = _moment(options["logsEnd"], self._zone) if "logsEnd" in options else datetime.now(UTC)
        last = end.astimezone(self._zone).date()
        spans = [_whole_number(argument) for argument in arguments if "=" not in argument]
        if any(days > (last - date.min).days for days in spans):
            raise ValueError("a range starts before the year 1")
        self._starts = {
            f"{days} days": datetime.combine(last - timedelta(days - 1), time(), self._zone) for days in spans
        }

    def ids(self, value: str) -> list[str]:
        moment = _moment(value, self._zone)
        return ["all", *(name for name, start in self._starts.items() if moment >= start)]


class TimeBuckets:
    """Each is named by its start. They follow the zone's clock, so a day runs from midnight to midnight."""

    def __init__(self, width: str, zone: str = "UTC") -> None:
        self._zone, self._seconds = find_zone(zone), parse_duration(width)
        if self._seconds < 1 or self._seconds % 1 or self._seconds > 366 * _DAY:
            raise ValueError("a bucket is a whole number of seconds, up to 366d")

    def ids(self, value: str) -> list[str]:
        try:
            local = _moment(value, self._zone).astimezone(self._zone)
            start = local - timedelta(seconds=local.replace(tzinfo=UTC).timestamp() // 1 % self._seconds)
        except OverflowError:
            raise ValueError("is not a time") from None
        start = start.replace(microsecond=0, fold=local.fold if self._seconds <= 3600 else 0)
        return [start.isoformat().replace("+00:00", "Z")]


def whole_seconds(column: Sequence[Any]) -> Sequence[Any]:
    """No partition tells the times of one second apart, and each different time is costly to read."""
    if int in set(map(type, column)):
        return [ms - ms % 1000 if type(ms) is int and ms >= _FIRST_MILLISECOND else ms for ms in column]
    return Memo[str | None](_without_fractions, None).of(column)


def _without_fractions(texts: list[str]) -> list[str]:
    cut = _FRACTION.sub("", "\n".join([*texts, ""])).split("\n")[:-1]
    return cut if len(cut) == len(texts) else texts


def _whole_number(text: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text):
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def _moment(text: str, zone: tzinfo | None) -> datetime:
    """ISO 8601, or epoch seconds or milliseconds."""
    try:
        if _EPOCH.fullmatch(text):
            number = float(text)
            return datetime.fromtimestamp(number / 1000 if number >= _FIRST_MILLISECOND else number, UTC)
        moment = datetime.fromisoformat(text + {4: "-01-01", 7: "-01"}.get(len(text), ""))
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError("is not a time") from None


PARTITIONERS: dict[str, Callable[..., Partitioner]] = {
    "EQUALS": Equals,
    "REGEX": Regex,
    "FIRSTCHARS": FirstChars,
    "LASTCHARS": LastChars,
    "DATERANGES": DateRanges,
    "TIME": TimeBuckets,
}
