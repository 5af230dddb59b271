"""Read Java properties files, in the JDK's own dialect and in that of Commons Configuration 1.x."""

import codecs
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from agent.config.document import Scalar, read_limited
from agent.model import ConfigError

MAX_INCLUDES = 100
MAX_REFERENCES = 1000  # ${...} followed for one value
MAX_VALUE_LENGTH = 1 << 20

_BLANK = " \t\f"
_ENTRY = re.compile(r"((?:[^\\=: \t\f]|\\.)*+)[ \t\f]*[=:]?[ \t\f]*(.*)", re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_JAVA_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_COMMONS_ESCAPES = _JAVA_ESCAPES | {"b": "\b", ",": "\\,"}  # the comma's is undone when a list is split
_LIST_PART = re.compile(r"\\[,\\]|,|[^,\\]+|\\")
_REFERENCE = re.compile(r"\$(\$)(?=\{)|\$\{([^{}]+)\}")


class Property(NamedTuple):
    """A key's values in Commons Configuration, where commas and repeats both add to a list."""

    values: tuple[str, ...]
    place: str
    loses_backslash: bool = False  # as `\d` does, which is read as `d`


def read_java_properties(path: str) -> dict[str, Scalar]:
    """As java.util.Properties: the last of repeated keys wins. Keys and values know their `place`."""
    return {
        Scalar.at(_unescape(key, _JAVA_ESCAPES, place), place): Scalar.at(
            _unescape(value, _JAVA_ESCAPES, place), place
        )
        for place, key, value in _entries(path, commons=False)
    }


def read_commons_properties(path: str) -> dict[str, Property]:
    """With `include` followed. References are left for `interpolate`."""
    found: dict[str, Property] = {}
    includes = 0

    def read(file: str) -> None:
        nonlocal includes
        for place, raw_key, raw in _entries(file, commons=True):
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
                loses = any(each.isalpha() and each not in _JAVA_ESCAPES for each in _ESCAPE.findall(raw))
                found[key] = Property(values, place, loses)

    read(path)
    return found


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


def _entries(path: str, *, commons: bool) -> Iterator[tuple[str, str, str]]:
    """The place, key and value of each logical line, with escapes still in them."""
    content = read_limited(path).removeprefix(codecs.BOM_UTF8)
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
    match = _ENTRY.fullmatch("".join(parts))
    assert match
    return place, match[1], match[2]


def _unescape(text: str, escapes: Mapping[str, str], place: str) -> str:
    def character(match: re.Match[str]) -> str:
        if match[1] == "u":
            raise ConfigError(f"{place}: \\u needs four hexadecimal digits; double a plain backslash")
        return chr(int(match[1][1:], 16)) if len(match[1]) > 1 else escapes.get(match[1], match[1])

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
