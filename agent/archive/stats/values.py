"""A record's values as text and as numbers."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar

import msgspec

from agent.model import RunError

T = TypeVar("T")

# The exponent is short so that exact sums stay small.
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,100}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})(?:[eE][-+]?[0-9]{1,3})?")
_LARGEST = Decimal("1e290")  # any sum of such numbers still fits a float
_REMEMBERED, _SHORT = 1 << 14, 256
_NONE = type(None)
_encode = msgspec.json.Encoder(decimal_format="number").encode


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, datetime):
        return value.isoformat()
    return str(value) if isinstance(value, Decimal) else _encode(value).decode()


def as_number(text: str) -> int | Decimal:
    if not _NUMBER.fullmatch(text) or (number := Decimal(text)).copy_abs() > _LARGEST:
        raise ValueError("is not a number")
    return int(number) if number == number.to_integral_value() else number


def canonical(column: Sequence[Any]) -> Sequence[str | int | None]:
    """The column as text, though integers may stay: Python takes 1, 1.0 and True for one key."""
    kinds = set(map(type, column))
    if kinds <= {str, _NONE} or kinds <= {int, _NONE}:
        return column
    return [None if value is None else as_text(value) for value in column]


class Memo(dict[str | int | None, T]):
    """What `work` gives for each value of a canonical column. Only so many short ones are remembered."""

    def __init__(self, work: Callable[[str], T], missing: T) -> None:
        self._work, self._missing = work, missing

    def __missing__(self, value: str | int | None) -> T:
        answer = self._missing if value is None else self._work(str(value))
        if len(self) >= _REMEMBERED:
            self.clear()
        if not isinstance(value, str) or len(value) <= _SHORT:
            self[value] = answer
        return answer

    def of(self, column: Sequence[Any]) -> list[T]:
        return list(map(self.__getitem__, column))


def searcher(regex: str, whole: bool = False) -> Callable[[str], Any]:
    """PCRE2, since it gives up on a runaway match."""
    import pcre2

    try:
        compiled = pcre2.compile(regex)
    except (pcre2.LibraryError, UnicodeError) as error:
        raise ValueError(f"bad regex: {error}") from None
    find = compiled.fullmatch if whole else compiled.search

    def search(text: str) -> Any:
        try:
            return find(text)
        except pcre2.LibraryError as error:
            raise RunError(f"the regex {regex!r} gave up on {text[:60]!r}: {error}") from None

    return search
