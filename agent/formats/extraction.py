"""Run one pattern over many records, and get its captures as columns."""

from collections.abc import Callable, Sequence
from itertools import compress
from operator import itemgetter
from typing import Any, TypeVar

from msgspec import Struct

from agent.formats.patterns import END, LONG_RECORD, CutOff, Joined, Pattern

T = TypeVar("T")

# Stands in a column for a field that a record lacks. It is compared by identity, which holds
# because CPython keeps one object for each Latin-1 character.
ABSENT = "\x1d"
_FIELD = "\x1f"
_HIT, _MISS, _CUT_OFF = "+", "-", "!"
_RETRY_FANOUT = 32


class _Present(str):
    """A value that happens to equal ABSENT."""


def present(text: str) -> str:
    return _Present(text) if text == ABSENT else text


def pick(column: Sequence[T], rows: Sequence[int]) -> list[T]:
    return list(itemgetter(*rows)(column)) if len(rows) > 1 else [column[row] for row in rows]


class Extraction(Struct):
    hits: Sequence[int]
    columns: dict[str, list[str]]  # by group name, with a value for each hit
    misses: Sequence[int] = ()
    cut_off: Sequence[int] = ()  # ran into the step limit


class Extractor:
    def __init__(self, pattern: Pattern, *, captures: bool = True) -> None:
        self.pattern = pattern
        self._names = pattern.names if captures else []
        body = pattern.from_record_start()
        self._joined = None if body is None else Joined(rf"\G(?:{body}(*:{_HIT})|(*:{_MISS}))[^{END}]*+{END}")
        groups = [f"${{{number}:-{ABSENT}}}" for number in range(1, len(self._names) + 1)]
        self._template = _FIELD.join(["$*MARK", *groups, ""])

    def run(self, texts: Sequence[str], rows: Sequence[int] | None = None) -> Extraction:
        """`rows` says what to call each text in the result; by default, its index."""
        rows = range(len(texts)) if rows is None else rows
        cells = in_pieces(
            texts, self._at_once if self._joined else None, self._alone
        )  # a mark, then captures
        stride = len(self._names) + 1
        marks = cells[::stride]
        columns = {name: cells[number::stride] for number, name in enumerate(self._names, 1)}
        if marks.count(_HIT) == len(marks):
            return Extraction(rows, columns)
        is_hit = [mark == _HIT for mark in marks]
        return Extraction(
            list(compress(rows, is_hit)),
            {name: list(compress(column, is_hit)) for name, column in columns.items()},
            [row for row, mark in zip(rows, marks) if mark == _MISS],
            [row for row, mark in zip(rows, marks) if mark == _CUT_OFF] if _CUT_OFF in marks else (),
        )

    def _at_once(self, texts: Sequence[str]) -> list[str] | None:
        assert self._joined
        subject = END.join([*texts, ""])
        if _FIELD in subject or ABSENT in subject or has_long_record(subject, texts):
            return None
        cells = (self._joined.sub(self._template, subject) or "").split(_FIELD)
        cells.pop()
        return cells if len(cells) == len(texts) * (len(self._names) + 1) else None  # else one holds END

    def _alone(self, text: str) -> list[str]:
        try:
            found = self.pattern.search(text)
        except CutOff:
            return [_CUT_OFF] + [ABSENT] * len(self._names)
        values = [present(found[name]) if found and name in found else ABSENT for name in self._names]
        return [_MISS if found is None else _HIT, *values]


def in_pieces(
    texts: Any, at_once: Callable[[Any], list[str] | None] | None, alone: Callable[[str], list[str]]
) -> list[str]:
    """Where `at_once` cannot do a batch, close in on the records that need care and do those `alone`."""
    if at_once and texts and (cells := at_once(texts)):
        return cells
    if len(texts) < 2 or not at_once:
        return [cell for text in texts for cell in alone(text)]
    step = len(texts) // _RETRY_FANOUT + 1
    pieces = (texts[start : start + step] for start in range(0, len(texts), step))
    return [cell for piece in pieces for cell in in_pieces(piece, at_once, alone)]


def has_long_record(subject: str, texts: Sequence[str]) -> bool:
    return len(subject) >= LONG_RECORD and max(map(len, texts)) >= LONG_RECORD
