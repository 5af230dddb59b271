"""Ready-made chunkers. A group named `timestamp` becomes the event's time."""

import re
from collections.abc import Callable

from msgspec import Struct

from agent.config.schema import FieldType


class Preset(Struct, frozen=True):
    regex: str
    types: dict[str, FieldType] = {}
    timestamp_format: str | None = None  # None: one of the common forms
    pairs: Callable[[str], dict[str, str]] | None = None  # finds fields whose names the line gives


_IN_QUOTES = r'[^"\\]*+(?:\\.[^"\\]*+)*+'
_REST = r"[^\n]*+(?:\n[^\n]*+)*+"


def _quoted(name: str) -> str:
    return rf'"(?>-"|(?<{name}>{_IN_QUOTES})")'


_COMBINED = (
    r"(?<client>[^ ]++) [^ ]++ (?>- \[|(?<user>[^\[]+) \[)(?<timestamp>\d\d/[^\]]++)\] "
    r'"(?>(?<method>[A-Z-]++) (?<path>[^ "\\]*+(?:\\.[^ "\\]*+)*+)(?: (?<protocol>HTTP/[\d.]++))?"'
    rf'|-"|(?<request>{_IN_QUOTES})") '
    r"(?<status>\d{3}) (?:-|(?<bytes>\d++))"
    rf"(?: {_quoted('referrer')} {_quoted('user_agent')})?"
)
_ACCESS_TYPES: dict[str, FieldType] = {"status": "int", "bytes": "int"}

_NGINX_ERROR = (
    r"^(?<timestamp>\d{4}/\d\d/\d\d \d\d:\d\d:\d\d) \[(?<level>[a-z]++)\] (?<pid>\d++)#(?<tid>\d++): "
    r"(?:\*(?<connection>\d++) )?(?<detail>[^,]*+(?:,(?! client: [^ ,]++, server: )[^,]*+)*+)"
    r"(?:, client: (?<client>[^ ,]++), server: (?<server>[^,]++)?"
    r'(?:, request: "(?<request>.*?)"(?=, [a-z]++: "|$))?(?:, subrequest: "[^"]*+")?'
    r'(?:, upstream: "(?<upstream>[^"]*+)")?(?:, host: "(?<host>[^"]*+)")?'
    r'(?:, referrer: "(?<referrer>.*)")?)?'
)

_APACHE_ERROR = (
    r"^\[(?<timestamp>[A-Z][a-z]{2} [A-Z][a-z]{2} [ \d:.]++)\] \[(?:(?<module>[\w-]++)?:)?(?<level>\w++)\] "
    r"(?:\[pid (?<pid>\d++)(?::tid (?<tid>\d++))?\] )?"
    r"(?:(?<os_error>(?:[\w.]++\(\d++\): )?\([^)]++\)[^:\[]++): )?"
    # Only the layout with a pid has a port; in the other, that is the end of an IPv6 address.
    r"(?:\[(?:client|remote) (?<client>(?<=\d\] \[client |\d\] \[remote |: \[client |: \[remote )"
    r"[^ \]]+(?=:\d++\])|[^ \]]++)(?::(?<port>\d++))?\] )?"
    rf"(?:(?<code>AH\d{{5}}): )?(?<detail>{_REST})"
)

# The user's name is the client's to choose, so the address is the last one on the line.
_SSHD = (
    r"^(?: ?|.*?sshd[\w-]*+(?:\[\d++\])?: )(?:message repeated (?<repeats>\d++) times: \[ )?"
    r"(?<event>Accepted|Failed|Invalid user|Disconnected from|Received disconnect from"
    r"|Connection (?:closed|reset) by) "
    r"(?:(?<=Accepted |Failed )(?<method>[\w/-]++) for |(?<!Accepted |Failed ))"
    r"(?:(?<!Invalid user )(?:(?<account>invalid) |authenticating |(?<! for ))user )?+"
    r"(?:(?<!disconnect from )(?<user>.*)(?: from |(?<! from) ))?"
    r"(?<client>[\w.:%-]++(?= port \d)|\d++\.\d++\.\d++\.\d++(?=$|:| \[))(?: port (?<port>\d++))?"
)

_KEY = r'[^\s="]++'
_VALUE = rf'(?:"{_IN_QUOTES}"|[^\s"]\S*+|)'
_LOGFMT = rf"^\s*+{_KEY}={_VALUE}(?:\s++{_KEY}(?:={_VALUE})?)*+\s*+$"
_PAIR = re.compile(rf'({_KEY})(?:(=)(?:"({_IN_QUOTES})"|(\S*+)))?', re.ASCII)
_ESCAPE = re.compile(r'\\(["\\nrt]|u(?![dD][89a-fA-F])[0-9a-fA-F]{4})')
_ESCAPED = {'"': '"', "\\": "\\", "n": "\n", "r": "\r", "t": "\t"}


def _logfmt_pairs(line: str) -> dict[str, str]:
    """A key that stands alone is a flag. Of a repeated key the last value counts."""
    return {
        key: (_ESCAPE.sub(_unescape, quoted) if "\\" in quoted else quoted or bare) if equals else "true"
        for key, equals, quoted, bare in _PAIR.findall(line)
    }


def _unescape(match: re.Match[str]) -> str:
    return _ESCAPED.get(match[1]) or chr(int(match[1][1:], 16))


PRESETS: dict[str, Preset] = {
    "nginx_access": Preset(rf"^{_COMBINED}(?: {_quoted('forwarded_for')})?", _ACCESS_TYPES),
    "nginx_error": Preset(_NGINX_ERROR, {"pid": "int", "tid": "int", "connection": "int"}),
    "apache_access": Preset(rf"^(?:(?<vhost>[\w.-]++:\d++) )?{_COMBINED}", _ACCESS_TYPES),
    "apache_error": Preset(_APACHE_ERROR, {"pid": "int", "tid": "int", "port": "int"}),
    "sshd": Preset(_SSHD, {"port": "int", "repeats": "int"}),
    "logfmt": Preset(_LOGFMT, pairs=_logfmt_pairs),
}
