"""Syslog lines as columns: RFC 3164, RFC 5424, and the files that rsyslog writes."""

from collections.abc import Sequence
from typing import Any

from agent.formats.extraction import ABSENT, Extractor, present
from agent.formats.patterns import Pattern
from agent.formats.timestamps import TimeParser
from agent.model import pick

SEVERITIES = "emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"
FACILITIES = (
    *("kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news"),
    *("uucp", "cron", "authpriv", "ftp", "ntp", "audit", "alert", "clock"),
    *(f"local{number}" for number in range(8)),
)
_SEVERITY_OF = {f"{value:0{width}}": SEVERITIES[value % 8] for value in range(192) for width in (1, 2, 3)}
_FACILITY_OF = {priority: FACILITIES[int(priority) // 8] for priority in _SEVERITY_OF}

_PRIORITY = r"<(?<priority>19[01]|1[0-8][0-9]|0?[0-9]?[0-9])>"
_MESSAGE = r"(?<message>[^\n]*+(?:\n[^\n]*+)*+)"
# A first word that ends in a colon or holds a bracket is the tag: local senders give no host.
_HOST = r"(?:(?<source_host>[^ \n\[]++)(?:(?<!:)|(?<=::))(?: |\z))?+"
_TAG = r"(?:(?<program>[^ \n:\[]++)(?:\[(?<processid>[^ \n\]]++)\](?::|(?= ))|:(?!//)) ?)?+"

_ABBREVIATIONS = (
    "A[CEKW]?[DS]T|[CEHIMNP][DS]T|[CEMW]ES?T|[CEW]AT|[BJKS]ST|HKT|MSK|NZ[DS]T|PKT|SAST|WI(?:B|TA?)"
)
# WEST or PM could be a host. It is part of the time if a colon, a year, or a host and a tag come next.
_NOT_A_HOST = r"(?=: | [0-9]{4}:? | [^ \n\[]++(?:(?<!:)|(?<=::)) [^ \n:\[]++[:\[])"
_OFFSET = r"[+-][0-9][0-9](?::?[0-9][0-9])?"
_ZONE = rf"(?:Z|(?: ?| UTC| GMT){_OFFSET})?(?: UTC| GMT| (?:{_ABBREVIATIONS}){_NOT_A_HOST})?"
_CLOCK = rf"[0-9][0-9]?:[0-9][0-9](?::[0-9][0-9](?:[.,][0-9]++)?)?(?: [AP]M{_NOT_A_HOST})?"
_YEAR = "(?:19|20)[0-9][0-9]"
_DAY = "[A-Za-z]{3}  ?[0-9][0-9]?"
_WEEKDAY = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) )??"
_ISO_TIME = rf"[0-9]{{4}}[-/][0-9][0-9][-/][0-9][0-9][T ]{_CLOCK}{_ZONE}"
# The year stands before the day, after it, or on either side of the zone.
_BSD_TIME = (
    rf"{_WEEKDAY}{_DAY} (?:{_CLOCK}(?: {_YEAR}{_ZONE}|{_ZONE}(?: {_YEAR})?)|{_YEAR} {_CLOCK}{_ZONE})"
    rf"|{_YEAR} {_DAY} {_CLOCK}{_ZONE}"
)
_TRADITIONAL = rf"(?<timestamp>{_BSD_TIME}|{_ISO_TIME}):? {_HOST}{_TAG}{_MESSAGE}"
_ELEMENT = r'\[(?:[^"\]]++|"(?:[^"\\]++|\\[\s\S])*+")++\]'
_RFC_5424 = (
    rf"{_PRIORITY}1 (?:-|(?<timestamp>[0-9]{{4}}-[^ \n]++)) "
    + "".join(rf"(?>- |(?<{name}>[^ \n]++) )" for name in ("source_host", "program", "processid", "msgid"))
    + rf"(?:-|(?<structured_data>(?:{_ELEMENT})++))(?: |\z)"
    + _MESSAGE
)
# No line fits two of these, so the order in which they are tried changes only the speed.
_FORMS = f"^{_TRADITIONAL}", f"^{_PRIORITY} ?{_TRADITIONAL}", f"^{_RFC_5424}"
_BOM = "\ufeff"

Columns = dict[str, list[Any]]


class Syslog:
    def __init__(self, times: TimeParser) -> None:
        self.malformed = 0
        self._times = times
        self._forms = [Extractor(Pattern(form)) for form in _FORMS]

    def parse(self, texts: list[str], now: float) -> Columns:
        """A value for each text, or ABSENT, under each field that some text has."""
        found: list[tuple[Sequence[int], Columns]] = []
        rows: Sequence[int] = range(len(texts))
        hits = dict.fromkeys(self._forms, 0)
        for form in self._forms:
            extraction = form.run(texts if len(rows) == len(texts) else pick(texts, rows), rows)
            if extraction.hits:
                found.append(self._fields(extraction.hits, extraction.columns, now))
            hits[form] = len(extraction.hits)
            if not (rows := extraction.misses):
                break
        self._forms.sort(key=hits.__getitem__, reverse=True)
        self.malformed += len(texts) - sum(len(rows) for rows, _ in found)
        columns = found[0][1] if found and len(found[0][0]) == len(texts) else _interleave(texts, found)
        return {name: column for name, column in columns.items() if _has_value(column)}

    def _fields(self, rows: Sequence[int], columns: Columns, now: float) -> tuple[Sequence[int], Columns]:
        """Leaves out the rows whose time does not exist, so that their text is kept whole."""
        if priorities := columns.pop("priority", None):
            columns["severity"] = list(map(_SEVERITY_OF.__getitem__, priorities))
            columns["facility"] = list(map(_FACILITY_OF.__getitem__, priorities))
        if "msgid" in columns and _BOM in "".join(columns["message"]):
            columns["message"] = [present(message.removeprefix(_BOM)) for message in columns["message"]]
        written = columns["timestamp"]
        times = columns["timestamp"] = self._times.to_rfc3339(written, now)
        if all(times):
            return rows, columns
        columns["timestamp"] = [time or ABSENT for time in times]
        valid = [index for index, time in enumerate(times) if time or written[index] is ABSENT]
        return pick(rows, valid), {name: pick(column, valid) for name, column in columns.items()}


def _interleave(texts: list[str], found: list[tuple[Sequence[int], Columns]]) -> Columns:
    whole: Columns = {"message": list(map(present, texts)) if ABSENT in texts else texts.copy()}
    for rows, columns in found:
        for name, column in columns.items():
            target = whole.setdefault(name, [ABSENT] * len(texts))
            for row, value in zip(rows, column):
                target[row] = value
    return whole


def _has_value(column: list[Any]) -> bool:
    return any(value is not ABSENT for value in column)
