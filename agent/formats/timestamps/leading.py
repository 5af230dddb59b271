"""Split the time off the front of each line, doing the work once for each second and each fraction."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from agent.formats.timestamps.moments import offset_minutes
from agent.formats.timestamps.parser import TimeParser

_NO_TIME = -(1 << 60)  # stays negative whatever is added to it
_MAX_REMEMBERED = 8192
_DAY = 86400
_SAMPLED_LINES = 8

# The head runs to the whole second, and the tail is the rest.
_HEAD = re.compile(rb"(?:[12]\d{3}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]?\d )\d\d:\d\d:[0-5]\d")
_TAIL = re.compile(rb"(?:[.,](\d{1,9}))?(Z|[+-]\d\d:?\d\d)? ")
_STAMP = re.compile(rb"(%b)%b" % (_HEAD.pattern, _TAIL.pattern))
_LONGEST_STAMP = 40


class _Table(dict[bytes, int]):
    def __init__(self, read: Callable[[bytes], int]) -> None:
        self._read = read

    def __missing__(self, text: bytes) -> int:
        if len(self) >= _MAX_REMEMBERED:
            self.clear()
        milliseconds = self[text] = self._read(text)
        return milliseconds


def _read_minute(parser: TimeParser, now: float, text: bytes) -> int:
    [time] = parser.to_epoch_ms([f"{text.decode()}00"], now)
    return _NO_TIME if time is None else time


def _read_head(minutes: _Table, text: bytes) -> int:
    return minutes[text[:-2]] + int(text[-2:]) * 1000 if _HEAD.fullmatch(text) else _NO_TIME


def _read_tail(names_zone: bool, text: bytes) -> int:
    match = _TAIL.fullmatch(text)
    if not match or bool(match[2]) != names_zone:
        return _NO_TIME
    try:
        offset = offset_minutes(match[2].decode()) if names_zone else 0
    except ValueError:
        return _NO_TIME
    return int((match[1] or b"")[:3].ljust(3, b"0")) - offset * 60_000


class LeadingTimes:
    """Reads ISO 8601 and RFC 3164 times. `zone` is for those that name none."""

    def __init__(self, zone: str) -> None:
        self._parsers = TimeParser(None, zone), TimeParser(None, "UTC")
        self._day = -1
        self._tables: list[tuple[_Table, _Table]] = []  # heads and tails, by whether a zone is named

    def split(self, lines: Sequence[bytes], now: float) -> tuple[list[int], list[bytes]]:
        """Epoch milliseconds and messages. A line without a time is left whole, and gets a negative one."""
        self._set_clock(now)
        times, messages = [_NO_TIME] * len(lines), list(lines)
        sample = lines[:: len(lines) // _SAMPLED_LINES + 1]
        if match := next(filter(None, map(_STAMP.match, sample)), None):  # most lines will be like it
            heads, tails = self._tables[bool(match[3])]
            head, tail, rest = slice(match.end(1)), slice(match.end(1), match.end()), slice(match.end(), None)
            times = [heads[line[head]] + tails[line[tail]] for line in lines]
            messages = [line[rest] for line in lines]
        if min(times, default=0) < 0:
            for row in [row for row, time in enumerate(times) if time < 0]:
                times[row], messages[row] = self._split_one(lines[row])
        return times, messages

    def _split_one(self, line: bytes) -> tuple[int, bytes]:
        if match := _STAMP.match(line[:_LONGEST_STAMP] + b" "):  # the time may be all that there is
            heads, tails = self._tables[bool(match[3])]
            if (time := heads[match[1]] + tails[match[0][match.end(1) :]]) >= 0:
                return time, line[match.end() :]
        return _NO_TIME, line

    def _set_clock(self, now: float) -> None:
        if (day := int(now // _DAY)) != self._day:  # a missing year may now be another
            self._day = day
            self._tables = [
                (
                    _Table(partial(_read_head, _Table(partial(_read_minute, parser, now)))),
                    _Table(partial(_read_tail, names_zone)),
                )
                for names_zone, parser in zip((False, True), self._parsers)
            ]
