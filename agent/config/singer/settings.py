"""Typed access to one properties file, which remembers the keys that were asked for."""

import logging
import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from agent.config.convert import Where
from agent.config.document import Scalar
from agent.config.properties import MAX_VALUE_LENGTH, Property, interpolate
from agent.config.singer.java_regex import from_java
from agent.config.values import suggest
from agent.model import ConfigError

log = logging.getLogger("tailrace")

Data = dict[str, Any]

_FLAGS = dict.fromkeys(("true", "yes", "on", "y", "t"), True) | dict.fromkeys(
    ("false", "no", "off", "n", "f"), False
)


class Settings:
    def __init__(self, path: str, properties: dict[str, Property], prefix: str = "") -> None:
        self._path = path
        self._properties = properties
        self._prefix = prefix
        self._used: set[str] = set()
        self._missed: set[str] = set()  # asked for, and not there

    def under(self, prefix: str) -> "Settings":
        view = Settings(self._path, self._properties, f"{self._prefix}{prefix}.")
        view._used, view._missed = self._used, self._missed
        return view

    def __contains__(self, key: str) -> bool:
        if not (is_there := self._prefix + key in self._properties):
            self._missed.add(self._prefix + key)
        return is_there

    def first_of(self, *keys: str) -> str:
        """Of a key's spellings, the one that is in force."""
        return next((key for key in keys if key in self), keys[0])

    def items(self, key: str) -> list[str]:
        return [value for value in self._values(key) if value] if key in self else []

    def text(self, key: str, default: str | None = None) -> str:
        """Without a default, the key is required."""
        if key not in self:
            if default is None:
                near = _misspelling(self._prefix + key, frozenset(self._properties.keys() - self._used))
                raise self.error(key, f"is missing; is {near} meant for it?" if near else "is missing")
            return default
        first, *others = self._values(key)
        if set(others) - {first} or self._properties[self._prefix + key].is_list:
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
        try:
            return from_java(self.text(key))
        except ValueError as error:
            raise self.error(key, str(error)) from None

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
        for key in unused:
            # The default applies in its place, and that of logRetentionInSeconds deletes files.
            if near := _misspelling(key, frozenset(self._missed)):
                self.warn(key, f"is not read; did you mean {near}?")

    def _where(self, key: str) -> Where:
        found = self._properties.get(self._prefix + key)
        return Where(found.place if found else self._path, self._prefix + key)

    def _values(self, key: str) -> list[str]:
        found = self._properties[self._prefix + key]
        if self._prefix + key not in self._used:
            for doubt in found.doubts:
                self.warn(key, doubt)
        self._used.add(self._prefix + key)
        values, length = [], 0
        for value in found.values:
            values.append(interpolate(value, self._properties, found.place))
            if (length := length + len(values[-1])) > MAX_VALUE_LENGTH:
                raise self.error(key, f"is longer than {MAX_VALUE_LENGTH} characters")
        return values


@lru_cache(1024)
def _misspelling(key: str, others: frozenset[str]) -> str | None:
    """The one that differs from `key` by its case, or by a slip in its last part."""
    import difflib

    section, _, name = key.lower().rpartition(".")
    parts = ((*other.lower().rpartition("."), other) for other in others)
    siblings = {last: other for first, _, last, other in parts if first == section}
    nearest = difflib.get_close_matches(name, siblings, n=1, cutoff=0.85)
    return siblings[nearest[0]] if nearest else None
