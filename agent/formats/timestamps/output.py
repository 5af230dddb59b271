"""Write times for people, doing the work once for each minute."""

import re
from collections.abc import Sequence
from datetime import datetime, tzinfo

_NAMED = {
    "RFC5424": "%Y-%m-%dT%H:%M:%S.%L%:z",
    "RFC822": "%Y-%m-%dT%H:%M:%S.%L%z",
    "RFC3164": "%b %d %H:%M:%S",
}
_JAVA = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%-m",
    "dd": "%d",
    "d": "%-d",
    "DDD": "%j",
    "EEEE": "%A",
    "EEE": "%a",
    "HH": "%H",
    "H": "%-H",
    "hh": "%I",
    "h": "%-I",
    "a": "%p",
    "mm": "%M",
    "ss": "%S",
    "SSS": "%L",
    "z": "%Z",
    "Z": "%z",
    "XXX": "%:z",
}
_MILLISECONDS = [b"%03d" % number for number in range(1000)]
_SECONDS = [b"%02d" % number for number in range(60)]
_GAP, _SECONDS_GAP = b"\x01", b"\x02"  # stand for the milliseconds and seconds while the rest is written
_SAME_ALL_MINUTE = re.compile(r"(?:[^%]|%[-:]?[YyBbmdjAaHIpMZz]|%[SLf%])*+").fullmatch


class TimeFormatter:
    """`format` is a name, strftime directives (%L for milliseconds), or a Java date pattern.

    A bad format raises ValueError. A `zone` of None is the machine's own.
    """

    def __init__(self, format: str, zone: tzinfo | None) -> None:
        self._directives = _NAMED.get(format.upper()) or (format if "%" in format else _from_java(format))
        self._zone = zone

    def format(self, epoch_ms: Sequence[int]) -> list[bytes]:
        seconds, templates = {ms // 1000 for ms in epoch_ms}, {}
        if _SAME_ALL_MINUTE(self._directives):
            templates = {
                minute: self._template(minute * 60, True) for minute in {each // 60 for each in seconds}
            }
        parts = {
            second: (
                template.replace(_SECONDS_GAP, _SECONDS[second % 60])
                if (template := templates.get(second // 60))
                else self._of_second(second)
            ).split(_GAP)
            for second in seconds
        }
        return [_MILLISECONDS[ms % 1000].join(parts[ms // 1000]) for ms in epoch_ms]

    def _of_second(self, second: int) -> bytes:
        template = self._template(second, False)
        return b"%d.%b" % (second, _GAP) if template is None else template

    def _template(self, second: int, for_minute: bool) -> bytes | None:
        try:
            moment = datetime.fromtimestamp(second, self._zone).astimezone(self._zone)
        except (ValueError, OverflowError, OSError):  # no calendar reaches it
            return None
        if for_minute and moment.second:  # an old zone whose offset is not whole minutes
            return None
        gap = _GAP.decode()
        ours = {"%L": gap, "%f": f"{gap}000", "%:z": moment.isoformat()[19:], "%s": str(second)}
        ours |= {"%S": _SECONDS_GAP.decode()} if for_minute else {}
        directives = re.sub("%:?.", lambda match: ours.get(match[0], match[0]), self._directives)
        return moment.strftime(directives).encode(errors="replace")


def _from_java(pattern: str) -> str:
    def translate(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0][1:-1].replace("''", "'") or "'"
        if match[0] not in _JAVA:
            raise ValueError(
                f"time format {pattern!r} has the unknown field {match[0]!r}; "
                f"use {', '.join(_NAMED)}, or directives as in '%Y-%m-%d %H:%M:%S.%L'"
            )
        return _JAVA[match[0]]

    return re.sub(r"''|'(?:[^']|'')+'|([A-Za-z])\1*", translate, pattern)
