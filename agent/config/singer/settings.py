"""Typed access to one properties file, which remembers the keys that were asked for."""

import logging
import re
from collections.abc import Collection
from typing import Any

from agent.config.convert import Where
from agent.config.document import Scalar
from agent.config.properties import Property, interpolate
from agent.config.values import suggest
from agent.model import ConfigError

log = logging.getLogger("tailrace")

Data = dict[str, Any]

_FLAGS = dict.fromkeys(("true", "yes", "on", "y", "t"), True) | dict.fromkeys(
    ("false", "no", "off", "n", "f"), False
)
# A class that holds another class or an intersection, which PCRE would take for plain characters.
_JAVA_CLASS = re.compile(r"\\Q.*?\\E|\\.|\[\^?\]?(?:\\.|[^\]\\])*?(?:(?P<nested>\[|&&)|\])")


class Settings:
    def __init__(self, path: str, properties: dict[str, Property], prefix: str = "") -> None:
        self._path = path
        self._properties = properties
        self._prefix = prefix
        self._used: set[str] = set()

    def under(self, prefix: str) -> "Settings":
        view = Settings(self._path, self._properties, f"{self._prefix}{prefix}.")
        view._used = self._used
        return view

    def __contains__(self, key: str) -> bool:
        return self._prefix + key in self._properties

    def first_of(self, *keys: str) -> str:
        """Of a key's spellings, the one that is in force."""
        return next((key for key in keys if key in self), keys[0])

    def items(self, key: str) -> list[str]:
        return [value for value in self._values(key) if value] if key in self else []

    def text(self, key: str, default: str | None = None) -> str:
        """Without a default, the key is required."""
        if key not in self:
            if default is None:
                raise self.error(key, "is missing")
            return default
        first, *others = self._values(key)
        if others and set(others) != {first}:
            self.warn(
                key, "is repeated or holds a comma, so only its first value counts; write \\, for a comma"
            )
        if not first and default is None:
            raise self.error(key, "has no value")
        return first

    def integer(self, key: str, default: int | None = None, *, least: int | None = None) -> int:
        text = self.text(key, None if default is None else str(default))
        if not re.fullmatch(r"[+-]?[0-9]{1,19}", text):
            raise self.error(key, f"{text!r} is not a whole number")
        if least is not None and int(text) < least:
            raise self.error(key, f"must be {least} or more")
        return int(text)

    def flag(self, key: str, default: bool = False) -> bool:
        text = self.text(key, str(default))
        if text.lower() not in _FLAGS:
            raise self.error(key, f"{text!r} is not true or false")
        return _FLAGS[text.lower()]

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        text = self.text(key, default)
        if text.lower() not in choices:
            raise self.error(key, f"{text!r} is not allowed; {suggest(text, choices)}")
        return text.lower()

    def regex(self, key: str) -> str:
        pattern = self.text(key)
        if any(match["nested"] for match in _JAVA_CLASS.finditer(pattern)):
            raise self.error(key, "only Java has [ or && inside [...]; write one plain class, or a lookahead")
        return pattern

    def placed(self, ours: str, key: str) -> str:
        """Our key, such that an error about its value points at the line of Singer's."""
        return Scalar.at(ours, self._where(key).place)

    def error(self, key: str, problem: str) -> ConfigError:
        return self._where(key).error(problem)

    def warn(self, key: str, problem: str) -> None:
        log.warning("%s", self.error(key, problem))

    def list_unused(self) -> None:
        if unused := [key for key in self._properties if key not in self._used]:
            log.warning("%s: these have no effect: %s", self._path, ", ".join(unused))

    def _where(self, key: str) -> Where:
        found = self._properties.get(self._prefix + key)
        return Where(found.place if found else self._path, self._prefix + key)

    def _values(self, key: str) -> list[str]:
        found = self._properties[self._prefix + key]
        if found.loses_backslash:
            self.warn(key, "a single backslash is dropped, as Singer drops it; write \\\\ to keep one")
        self._used.add(self._prefix + key)
        return [interpolate(value, self._properties, found.place) for value in found.values]
