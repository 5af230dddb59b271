"""Write times for people, doing the work once for each second."""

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
_GAP = "\x01"  # stands for the milliseconds while the rest is written


class TimeFormatter:
    """`format` is a name, strftime directives (%L for milliseconds), or a Java date pattern.

    A bad format raises ValueError. A `zone` of None is the machine's own.
    """

    def __init__(self, format: str, zone: tzinfo | None) -> None:
        self._directives = _NAMED.get(format.upper()) or (format if "%" in format else _from_java(format))
        self._zone = zone

    def format(self, epoch_ms: Sequence[int]) -> list[bytes]:
        parts = {second: self._around_milliseconds(second) for second in {ms // 1000 for ms in epoch_ms}}
        return [_MILLISECONDS[ms % 1000].join(parts[ms // 1000]) for ms in epoch_ms]

    def _around_milliseconds(self, second: int) -> list[bytes]:
        try:
            moment = datetime.fromtimestamp(second, self._zone).astimezone(self._zone)
        except (ValueError, OverflowError, OSError):  # no calendar reaches it
            return [b"%d." % second, b""]
        ours = {"%L": _GAP, "%f": f"{_GAP}000", "%:z": moment.isoformat()[19:], "%s": str(second)}
        directives = re.sub("%:?.", lambda match: ours.get(match[0], match[0]), self._directives)
        return moment.strftime(directives).encode(errors="replace").split(_GAP.encode())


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
