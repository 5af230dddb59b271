"""Read Java properties files, in the JDK's own dialect and in that of Commons Configuration 1.x."""

import codecs
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from agent.config.document import MAX_FILE_BYTES, Scalar, read_limited
from agent.model import ConfigError

MAX_INCLUDES = 100
MAX_VALUES = 10_000  # in a file and all that it includes; each comma adds one
MAX_REFERENCES = 100  # ${...} followed for one value
MAX_VALUE_LENGTH = 1 << 16

_BLANK = " \t\f"
_ENTRY = re.compile(r"((?:[^\\=: \t\f]|\\.)*+)[ \t\f]*[=:]?[ \t\f]*(.*)", re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_JAVA_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_COMMONS_ESCAPES = _JAVA_ESCAPES | {"b": "\b", ",": "\\,"}  # the comma's is undone when a list is split
_LIST_PART = re.compile(r"\\[,\\]|,|[^,\\]+|\\")
_MEANT_ESCAPES = "tnrf\\, :=#!\"'/"
_UTF_8 = re.compile("[\xc2-\xf4][\x80-\xbf]")
_REFERENCE = re.compile(r"\$(\$)(?=\{)|\$\{([^{}]+)\}")


class Property(NamedTuple):
    """A key's values in Commons Configuration, where commas and repeats both add to a list."""

    values: tuple[str, ...]
    place: str
    doubts: tuple[str, ...] = ()  # how it is read otherwise than its author may have meant
    is_list: bool = False  # by a comma


def read_java_properties(path: str, content: bytes | None = None) -> dict[str, Scalar]:
    """As java.util.Properties: the last of repeated keys wins. Keys and values know their `place`."""
    return {
        Scalar.at(_unescape(key, _JAVA_ESCAPES, place), place): Scalar.at(
            _unescape(value, _JAVA_ESCAPES, place), place
        )
        for place, key, value in _Lines().entries(path, content, commons=False)
    }


def read_commons_properties(path: str) -> dict[str, Property]:
    """With `include` followed. References are left for `interpolate`."""
    found: dict[str, Property] = {}
    includes, lines = 0, _Lines()

    def read(file: str) -> None:
        nonlocal includes
        for place, raw_key, raw in lines.entries(file, commons=True):
            key = _unescape(raw_key, _JAVA_ESCAPES, place)
            values = _split(_unescape(raw, _COMMONS_ESCAPES, place))
            if key.lower() == "include":
                for name in values:
                    if (includes := includes + 1) > MAX_INCLUDES or "\0" in name:
                        raise ConfigError(f"{place}: include needs a path, {MAX_INCLUDES} times at most")
                    read(os.path.join(os.path.dirname(file), interpolate(name, found, place)))
            elif key in found:
                found[key] = found[key]._replace(values=found[key].values + values)
            else:
                found[key] = Property(values, place, _doubts(raw), len(values) > 1)

    read(path)
    return found


def _doubts(raw: str) -> tuple[str, ...]:
    doubts = []
    if any(len(each) == 1 and each not in _MEANT_ESCAPES for each in _ESCAPE.findall(raw)):
        doubts.append("a single backslash is dropped, as Singer drops it; write \\\\ to keep one")
    if _UTF_8.search(raw):
        doubts.append("looks like UTF-8, but is read as ISO-8859-1, as Singer reads it; write \\uXXXX")
    return tuple(doubts)


def interpolate(text: str, properties: Mapping[str, Property], place: str) -> str:
    """Fill in ${key} and ${env:NAME}. One that Java would leave standing is an error."""
    pending, done, length, followed = [text], [], 0, 0
    while pending:
        piece = pending.pop()
        match = _REFERENCE.search(piece)
        done.append(piece[: match.start()] if match else piece)
        length += len(done[-1])
        if (followed := followed + bool(match)) > MAX_REFERENCES or length > MAX_VALUE_LENGTH:
            raise ConfigError(f"{place}: its ${{...}} go round in a circle, or grow too long")
        if not match:
            continue
        pending.append(piece[match.end() :])
        escaped, name = match.groups()
        if escaped:
            done.append("$")
        elif name.startswith("env:") and name[4:] in os.environ:
            done.append(os.environ[name[4:]])
        elif name in properties:
            pending.append(properties[name].values[0])
        else:
            raise ConfigError(f"{place}: ${{{name}}} is not set; write its value, or use ${{env:NAME}}")
    return "".join(done)


class _Lines:
    """Reads files that share one allowance, so that includes cannot multiply it."""

    def __init__(self) -> None:
        self._bytes = self._values = 0

    def entries(
        self, path: str, content: bytes | None = None, *, commons: bool
    ) -> Iterator[tuple[str, str, str]]:
        content = (read_limited(path) if content is None else content).removeprefix(codecs.BOM_UTF8)
        self._bytes += len(content)
        if self._bytes > MAX_FILE_BYTES:
            raise ConfigError(f"{path}: with this include, there is more than {MAX_FILE_BYTES >> 20} MiB")
        for place, key, value in _entries(path, content, commons):
            self._values += 1 + value.count(",")
            if self._values > MAX_VALUES:
                raise ConfigError(f"{place}: more than {MAX_VALUES} values")
            yield place, key, value


def _entries(path: str, content: bytes, commons: bool) -> Iterator[tuple[str, str, str]]:
    """The place, key and value of each logical line, with escapes still in them."""
    if b"\0" in content:
        raise ConfigError(f"{path}: holds NUL bytes, as UTF-16 does; save it as ASCII or ISO-8859-1")
    parts: list[str] = []
    place = path
    for number, raw in enumerate(content.splitlines(), 1):
        line = raw.decode("latin-1").lstrip(_BLANK)
        if commons:
            line = line.rstrip(_BLANK)
        if (commons or not parts) and line[:1] in "#!":  # Commons skips these inside a continued line too
            continue
        if not parts:
            place = f"{path}:{number}"
        is_continued = (len(line) - len(line.rstrip("\\"))) % 2
        parts.append(line[:-1] if is_continued else line)
        if not is_continued:
            yield _entry(parts, place)
            parts = []
    if parts:
        yield _entry(parts, place)


def _entry(parts: list[str], place: str) -> tuple[str, str, str]:
    if sum(map(len, parts)) > MAX_VALUE_LENGTH:
        raise ConfigError(f"{place}: longer than {MAX_VALUE_LENGTH} characters")
    match = _ENTRY.fullmatch("".join(parts))
    assert match
    return place, match[1], match[2]


def _unescape(text: str, escapes: Mapping[str, str], place: str) -> str:
    def character(match: re.Match[str]) -> str:
        if match[1] == "u":
            raise ConfigError(f"{place}: \\u needs four hexadecimal digits; double a plain backslash")
        return chr(int(match[1][1:], 16)) if len(match[1]) > 1 else escapes.get(match[1], match[1])

    if "\\" not in text:
        return text
    # Java writes a character beyond U+FFFF as two escapes.
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _split(text: str) -> tuple[str, ...]:
    if text.find(",") <= 0:
        return (text,)
    items: list[list[str]] = [[]]
    for part in _LIST_PART.findall(text):
        if part == ",":
            items.append([])
        else:
            items[-1].append(part[1] if part in ("\\,", "\\\\") else part)
    return tuple("".join(item).strip(_BLANK) for item in items)
