"""Read YAML into dicts, lists and Scalars. Limits apply while it is parsed, so that they bound the work."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from agent.config.document import Scalar, read_limited
from agent.model import ConfigError

MAX_DEPTH = 50
MAX_VALUES = 250_000  # keys too, and with aliases expanded, as is the next
MAX_CHARACTERS = 16 << 20

_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_NULLS = "", "~", "null", "Null", "NULL"
_LITERAL = re.compile(r"true|false|-?[0-9]+(\.[0-9]*([eE][-+][0-9]+)?)?")
_STANDARD_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "seq", "map")}
_INVISIBLE = "\xa0\u2000-\u200d\u202f\u2060\u3000\ufeff"
_RETYPE = "a no-break or invisible space; type a plain one"
# What word processors and web pages put in. YAML takes them for part of the value.
_PASTED = {
    "\\A[\u2018-\u201e]": "starts with a curly quote; type ' or \" instead",
    "\\A[\u2013\u2014\u2022] ": "starts with a long dash or a bullet; type - instead",
    f"\\A[{_INVISIBLE}]|[{_INVISIBLE}]\\Z|:[{_INVISIBLE}]": f"holds {_RETYPE}, or quote the value",
}
# By what the parser said, then a line end, then the lines at fault.
_HINTS = {
    r"\A.*nesting depth": f"{MAX_DEPTH} levels at most",
    r"\A.*escape": "put regexes in single quotes",
    r"\n *\t": "indent with spaces, not tabs",
    f"[{_INVISIBLE}]": f"there is {_RETYPE}",
    "[\u2018-\u201e]": "there is a curly quote; type ' or \" instead",
    r"\n```": "remove the ``` lines",
    r"\A.*alias": "quote a value that starts with *",
    r"\A.*flow": "inside [...] or {...}, quote a value that holds ${...}, a comma or a bracket",
    r"\n *\w+:\S": "put a space after a key's colon",
    r"\A.*mapping values": "check the indentation, and quote a value that holds ': '",
}


def read_yaml(path: str) -> Any:
    content = read_limited(path)
    try:
        return _Builder(path, yaml.parse(content, _LOADER)).document()
    except yaml.MarkedYAMLError as error:
        # The error's own text may quote the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, (error.context, error.problem)))
        lines = content.decode("utf-8-sig", "replace").split("\n", line)[max(line - 2, 0) : line]
        evidence = "\n".join([problem, *lines])
        hint = next((f" ({hint})" for sign, hint in _HINTS.items() if re.search(sign, evidence)), "")
        raise ConfigError(f"{path}:{line}: {problem}{hint}") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"{path}: at byte {error.position}: {error.reason}; save it as UTF-8") from None


class _Anchored(NamedTuple):
    value: Any
    values: int
    characters: int
    height: int


class _Builder:
    def __init__(self, path: str, events: Iterator[Any]) -> None:
        self._path, self._events = path, events
        self._anchors: dict[str, _Anchored] = {}
        self._values = self._characters = 0
        self._deepest = 0  # within the value that is being built

    def document(self) -> Any:
        """A `---` with nothing after it does no harm."""
        root = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (value := self._value(event, 0)) is not None:
                if root is not None:
                    raise self._error(event, "a second document; remove the --- before it")
                root = value
        return root

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._aliased(event, depth)
        if event.tag and event.tag not in _STANDARD_TAGS:
            raise self._error(event, "tags are not read; quote a value that starts with !")
        values, characters, deepest, self._deepest = self._values, self._characters, self._deepest, 0
        self._count(event, 1, len(getattr(event, "value", "")), depth)
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = None if _is_plain(event) and event.value in _NULLS else self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(
                value, self._values - values, self._characters - characters, self._deepest - depth
            )
        self._deepest = max(self._deepest, deepest)
        return value

    def _aliased(self, event: Any, depth: int) -> Any:
        if not (found := self._anchors.get(event.anchor)):
            raise self._error(event, "no anchor has this alias's name; quote a value that starts with *")
        self._count(event, found.values, found.characters, depth + found.height)
        return found.value

    def _count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, f"nested deeper than {MAX_DEPTH} levels")
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            raise self._error(
                event,
                f"more than {MAX_VALUES} keys and values, or {MAX_CHARACTERS >> 20} MiB, aliases included",
            )

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _scalar(self, event: Any) -> Scalar:
        scalar = Scalar.at(event.value, self._place(event))
        if event.style in ("|", ">"):
            scalar.is_block = True
        elif _is_plain(event) and not scalar.isascii():
            for sign, problem in _PASTED.items():
                if re.search(sign, scalar):
                    raise self._error(event, problem)
        elif _is_plain(event) and _LITERAL.fullmatch(scalar):
            scalar.is_literal = True
        return scalar

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self._children():
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be plain text; quote a value that starts with [ or {")
            key = self._value(event, depth) or self._scalar(event)
            value = self._value(written := next(self._events), depth)
            if key == "<<" and _is_plain(event):
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, dict):
                        raise self._error(event, "<< needs a mapping")
                    merged |= {name: base[name] for name in base if name not in merged}
            elif key in own:
                raise self._error(event, f"key '{key}' is repeated")
            else:
                key.is_bare = value is None and not getattr(written, "value", True)
                own[key] = value
        return merged | own

    def _place(self, event: Any) -> str:
        return f"{self._path}:{event.start_mark.line + 1}"

    def _error(self, event: Any, problem: str) -> ConfigError:
        return ConfigError(f"{self._place(event)}: {problem}")


def _is_plain(event: Any) -> bool:
    return not event.style and not (event.tag or "").endswith(":str")
