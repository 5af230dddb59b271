"""A record's values as text and as numbers."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Generic, TypeVar

import msgspec

from agent.model import RunError

T = TypeVar("T")

# The exponent is short so that exact sums stay small.
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,100}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})(?:[eE][-+]?[0-9]{1,3})?")
_LARGEST = Decimal("1e290")  # any sum of such numbers still fits a float
_PLAIN_NUMBERS = re.compile(r"(?:-?[0-9]{1,100}+(?:\.[0-9]{1,400}+)?+,)*+")
_REMEMBERED_VALUES, _REMEMBERED_CHARACTERS = 1 << 14, 1 << 22
_NONE = type(None)
_encode = msgspec.json.Encoder(decimal_format="number").encode


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, datetime):
        return value.isoformat()
    try:
        return str(value) if isinstance(value, Decimal) else _encode(value).decode()
    except RecursionError:  # it was decoded with more of the stack to spare
        return _encode_without_recursion(value).decode()


def _encode_without_recursion(value: Any) -> bytes:
    pieces, pending = [], [value]  # a JSON value holds no bytes, so those are ready text
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            members = [part for key, each in item.items() for part in (b",", key, b":", each)]
            pending += reversed([b"{", *members[1:], b"}"])
        elif isinstance(item, list):
            members = [part for each in item for part in (b",", each)]
            pending += reversed([b"[", *members[1:], b"]"])
        else:
            pieces.append(item if isinstance(item, bytes) else _encode(item))
    return b"".join(pieces)


def as_number(text: str) -> int | Decimal:
    if not _NUMBER.fullmatch(text) or (number := Decimal(text)).copy_abs() > _LARGEST:
        raise ValueError("is not a number")
    return int(number) if number == number.to_integral_value() else number


def plain_numbers(texts: list[str]) -> Iterable[int | Decimal] | None:
    """All at once, if each is no more than a sign, digits and a point."""
    joined = ",".join([*texts, ""])
    if joined.count(",") != len(texts) or not _PLAIN_NUMBERS.fullmatch(joined):
        return None
    return map(Decimal, texts) if "." in joined else map(int, texts)


def canonical(column: Sequence[Any]) -> Sequence[str | int | None]:
    """The column as text, though integers may stay: Python takes 1, 1.0 and True for one key."""
    kinds = set(map(type, column))
    if kinds <= {str, _NONE} or kinds <= {int, _NONE}:
        return column
    to_text = str if kinds <= {str, int, Decimal, _NONE} else as_text
    return [None if value is None else to_text(value) for value in column]


class Memo(Generic[T]):
    """The answer for each value of a canonical column. `work` is given the new ones, all at once."""

    def __init__(self, work: Callable[[list[str]], Iterable[T]], missing: T) -> None:
        self._work = work
        self._known: dict[str | int | None, T] = {None: missing}
        self._characters = 0

    def of(self, column: Sequence[Any]) -> list[T]:
        known = self._known
        if new := list(set(column).difference(known)):
            texts = list(map(str, new))
            known.update(zip(new, self._work(texts)))
            self._characters += sum(map(len, texts))
        if len(known) > _REMEMBERED_VALUES or self._characters > _REMEMBERED_CHARACTERS:
            self._known, self._characters = {None: known[None]}, 0
        return list(map(known.__getitem__, column))


def whole_matcher(regex: str) -> Callable[[str], Any]:
    """PCRE2, since it gives up on a runaway match."""
    import pcre2

    try:
        compiled = pcre2.compile(regex)
    except (pcre2.LibraryError, UnicodeError) as error:
        raise ValueError(f"bad regex: {error}") from None

    def match(text: str) -> Any:
        try:
            return compiled.fullmatch(text)
        except pcre2.LibraryError as error:
            raise RunError(f"the regex {regex!r} gave up on {text[:60]!r}: {error}") from None

    return match
