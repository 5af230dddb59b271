"""The ways of writing a time, as regexes whose groups name its parts."""

import re

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
MONTHS = {word: number for number, name in enumerate(_MONTH_NAMES, 1) for word in (name, name[:3])}

_MONTH_NAME = f"(?P<month_name>{'|'.join(MONTHS)})"
_WEEKDAY = "(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun)"
_OFFSET = r"(?P<offset>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)"
_FRACTION = r"(?:[.,](?P<fraction>\d+))?"
_CLOCK = rf"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d){_FRACTION})?(?: ?(?P<half>[ap]m))?"
_YEAR, _DAY = r"(?P<year>\d{4})", r"(?P<day>\d\d?)"
# An offset, less the name that Go, Java or JavaScript put after it; or else a zone's abbreviation.
_ZONE = (
    rf"(?: ?(?:(?:UTC|GMT)(?=[+-]))?{_OFFSET}(?: [a-z]{{3,5}}|\[[\w/+-]+\]| \([a-z ]+\))?"
    r"| (?P<zone_name>[a-z]{3,5}))?"
)

_COMMON = (
    rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.]{_DAY}(?:[T_]| +){_CLOCK}{_ZONE}",
    rf"(?:{_WEEKDAY},? )?{_MONTH_NAME} +{_DAY},? (?:{_YEAR},? )?{_CLOCK}{_ZONE}",
    rf"(?:{_WEEKDAY},? )?{_DAY}[-/ ]{_MONTH_NAME}[-/ ]{_YEAR}[: ]{_CLOCK}{_ZONE}",
    rf"(?:{_WEEKDAY} )?{_MONTH_NAME} +{_DAY} {_CLOCK}{_ZONE} {_YEAR}",
    rf"(?:{_WEEKDAY} )?{_MONTH_NAME} +{_DAY} {_CLOCK} {_YEAR}{_ZONE}",
    rf"{_YEAR} {_MONTH_NAME} +{_DAY} {_CLOCK}{_ZONE}",
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)T(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d){_FRACTION}{_OFFSET}?",
    # From 2001 to 2096, so that few other numbers pass for a time.
    r"(?P<epoch>[1-3]\d{9})(?:\.(?P<fraction>\d+))?",
    r"(?P<epoch>[1-3]\d{9})(?P<fraction>(?:\d{3}){1,3})",
)
_NAMED = {
    "epoch": r"(?P<epoch>\d{1,11})(?:\.(?P<fraction>\d+))?",
    "epoch_ms": r"(?P<epoch>\d{0,11}?)(?P<milliseconds>\d{1,3})(?:\.(?P<fraction>\d+))?",
}
_SHORTHANDS = {"%T": "%H:%M:%S", "%R": "%H:%M", "%F": "%Y-%m-%d", "%D": "%m/%d/%y"}
_DIRECTIVES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<short_year>\d\d)",
    "m": r"(?P<month>1[0-2]|0?[1-9])",
    **dict.fromkeys("bBh", _MONTH_NAME),
    **dict.fromkeys("de", r" ?(?P<day>3[01]|[12]\d|0?[1-9])"),
    "j": r"(?P<day_of_year>\d{1,3})",
    **dict.fromkeys("aA", _WEEKDAY),
    **dict.fromkeys("Hk", r" ?(?P<hour>2[0-3]|[01]?\d)"),
    **dict.fromkeys("Il", r" ?(?P<hour>1[0-2]|0?[1-9])"),
    "p": "(?P<half>[ap]m)",
    "M": r"(?P<minute>[0-5]?\d)",
    "S": r"(?P<second>60|[0-5]?\d)",
    "f": r"(?P<fraction>\d+)",
    "s": r"(?P<epoch>\d{1,11})",
    "z": _OFFSET,
    "Z": "(?P<zone_name>[a-z]{1,5})",
    "%": "%",
}


def layouts_for(format: str | None) -> list[re.Pattern[str]]:
    """Raises ValueError for a format that cannot be read."""
    sources = _COMMON if format is None else [_NAMED.get(format) or _from_directives(format)]
    try:
        layouts = [re.compile(source, re.ASCII | re.IGNORECASE) for source in sources]
    except re.error:
        raise ValueError(f"time format {format!r} gives one part of the time twice") from None
    parts = layouts[0].groupindex.keys()
    if not (parts & {"epoch", "day_of_year"} or ("day" in parts and parts & {"month", "month_name"})):
        raise ValueError(
            f"time format {format!r} has no month and day; "
            "use directives as in '%Y-%m-%d %H:%M:%S', or epoch or epoch_ms"
        )
    return layouts


def _from_directives(format: str) -> str:
    def translate(match: re.Match[str]) -> str:
        token = match[0]
        if token[0] != "%":
            return r"\s+" if token.isspace() else re.escape(token)
        if token[1:] not in _DIRECTIVES:
            raise ValueError(f"time format {format!r} has the unknown directive {token!r}")
        return _DIRECTIVES[token[1:]]

    spelt_out = re.sub("%.", lambda match: _SHORTHANDS.get(match[0], match[0]), format.strip())
    return re.sub(r"%.?|\s+|.", translate, spelt_out)
