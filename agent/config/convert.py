"""Turn plain data into the schema's types, with errors that name the file, line and key."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec

from agent.config.sections import Section
from agent.config.values import Duration, Extensible, Listener, Parsed, Rate, Routes, suggest
from agent.model import ConfigError

T = TypeVar("T")

_VARIABLE = re.compile(r"\$(\$)(?=\{)|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}|\$\{")
_MAY_BE_OFF = Duration, Listener, Rate
_OFF = "off", "never", "no", "none", "false"
_BOOLEANS = dict.fromkeys(("true", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "off", "0"), False
)


class Where(NamedTuple):
    place: str = ""
    keys: str = ""

    def at(self, key: object) -> "Where":
        return Where(getattr(key, "place", self.place), f"{self.keys}.{key}" if self.keys else str(key))

    def error(self, problem: str) -> ConfigError:
        return ConfigError(": ".join(filter(None, (self.place, self.keys, problem))))


def convert(kind: type[T], data: Any, where: Where) -> T:
    result: T = _convert(kind, data, where)
    return result


def _convert(kind: Any, data: Any, where: Where) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind == Routes:
        return _routes(data, where)
    if kind is Any:
        return _untyped(data, where)
    if origin in (Union, UnionType):
        if data is None and NoneType in arguments:
            return None
        options = [option for option in arguments if option is not NoneType]
        if options[0] in _MAY_BE_OFF and isinstance(data, str) and data.lower() in _OFF:
            return None
        return (
            _section(options, data, where) if _is_section(options[0]) else _convert(options[0], data, where)
        )
    if _is_section(kind):
        return _section([kind], data, where)
    if origin is tuple:
        items = data if isinstance(data, list | tuple) else [] if data is None else [data]
        return tuple(_convert(arguments[0], item, where) for item in items)
    if origin is dict:
        entries = _mapping(data, where).items()
        return {str(key): _convert(arguments[1], value, where.at(key)) for key, value in entries}
    try:
        return _single(kind, data)
    except ValueError as error:
        raise where.error(str(error)) from None


def _routes(data: Any, where: Where) -> dict[str, dict[str, Any]]:
    routes = {}
    for route in data if isinstance(data, list) else [data] if data else []:
        if not isinstance(route, str | dict):
            raise where.error("expected the name of a sink")
        for name, overrides in route.items() if isinstance(route, dict) else [(route, None)]:
            routes[name] = _mapping(overrides, where.at(name))
    return routes


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Section)


def _mapping(data: Any, where: Where) -> dict[str, Any]:
    if data is not None and not isinstance(data, dict):
        raise where.error("expected keys and values (`key: value`, with a space after the colon)")
    return data or {}


@cache
def field_types(kind: type[Section]) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    return {name: hints[name] for name in kind.__struct_fields__}


@cache
def _required_fields(kind: type[Section]) -> list[str]:
    return [field.name for field in msgspec.structs.fields(kind) if field.required]


def _section(options: list[type[Section]], data: Any, where: Where) -> Section:
    kind = options[0]
    is_short = kind.shorthand and isinstance(data, str)
    given = {str(kind.shorthand): data} if is_short else dict(_mapping(data, where))
    if tag_key := kind.__struct_config__.tag_field:
        by_tag = {str(option.__struct_config__.tag): option for option in options}
        if tag_key not in given:
            if near := next((key for key in given if key.lower() == tag_key), None):
                raise where.at(near).error(f"unknown key; did you mean '{tag_key}'?")
            raise where.error(f"'{tag_key}' is missing; one of {', '.join(by_tag)}")
        tag = _convert(Annotated[str, Extensible("sinks", *by_tag)], given.pop(tag_key), where.at(tag_key))
        if tag not in by_tag:
            own = {key: given.pop(key) for key in ["encoding"] if key in given}
            tag, given = "plugin", own | {"plugin": tag, "options": given}
        kind = by_tag[tag]
    values = convert_fields(kind, given, where)
    for name in _required_fields(kind):
        if name not in given:
            raise where.error(f"'{name}' is missing")
    try:
        return kind(**values)
    except ValueError as error:
        raise where.error(str(error)) from None


def convert_fields(kind: type[Section], given: Mapping[str, Any], where: Where) -> dict[str, Any]:
    types = field_types(kind)
    for key in given:
        if key not in types:
            raise where.at(key).error(f"unknown key; {suggest(key, types)}")
        # A bare `tls:` or `state_dir:` must not be what turns these off.
        if getattr(key, "is_bare", False) and NoneType in get_args(types[key]):
            raise where.at(key).error("has no value; give one, or remove the key")
    return {str(key): _convert(types[key], value, where.at(key)) for key, value in given.items()}


def _untyped(data: Any, where: Where) -> Any:
    """Only what JSON would read the same way is a number or a boolean: `no` and `010` stay text."""
    if isinstance(data, dict):
        return {str(key): _untyped(value, where.at(key)) for key, value in data.items()}
    if isinstance(data, list):
        return [_untyped(item, where) for item in data]
    if getattr(data, "is_literal", False):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(str(data))
    return _convert(str, data, where) if isinstance(data, str) else data


def _single(kind: Any, data: Any) -> Any:
    if data is None:
        raise ValueError("has no value")
    if isinstance(data, dict | list):
        raise ValueError("expected a single value; quote text that starts with [ or { or holds ': '")
    if get_origin(kind) is Annotated:
        parsed: Parsed = kind.__metadata__[0]
        text = data.removesuffix("\n") if getattr(data, "is_block", False) else str(data)
        return parsed.parse(expand_environment(text) if parsed.environment else text)
    text = expand_environment(str(data))
    if kind is str:
        return text
    word = text.strip().lower()
    if get_origin(kind) is Literal:
        if word not in get_args(kind):
            raise ValueError(f"'{text}' is not allowed; {suggest(text, get_args(kind))}")
        return word
    try:
        return _BOOLEANS[word] if kind is bool else kind(word)
    except (KeyError, ValueError):
        expected = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise ValueError(f"'{text}' is not {expected}") from None


def expand_environment(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return "$"
        if name is None:
            raise ValueError("write a variable as ${NAME} or ${NAME:-default}, and a plain ${ as $${")
        if default is not None:
            return os.environ.get(name) or default
        if name not in os.environ:
            raise ValueError(f"environment variable {name} is not set")
        return os.environ[name]

    return _VARIABLE.sub(value, text)


def verbatim(text: str) -> str:
    """What a configuration must say to mean this text, with no ${NAME} in it read."""
    return text.replace("${", "$${")
