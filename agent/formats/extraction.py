"""Run one pattern over many records, and get its captures as columns."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

from msgspec import Struct

from agent.formats.patterns import END, END_BYTE, LONG_RECORD, CutOff, Joined, Pattern

# Stands in a column for a field that a record lacks. It is compared by identity, which holds
# because CPython keeps one object for each Latin-1 character.
ABSENT = "\x1d"
FIELD = "\x1f"
SPARE = "\x7f"  # for a template's own use: unlike the others, JSON does not escape it
HIT, _MISS, _CUT_OFF = "+", "-", "!"
_SELECTORS = [bytes(code == ord(mark) for code in range(256)) for mark in (HIT, _MISS, _CUT_OFF)]
_RETRY_FANOUT = 32
_RESERVED = (FIELD + ABSENT + SPARE).encode()

Texts = Sequence[Any]  # all `str`, or all UTF-8


def as_text(text: str | bytes) -> str:
    return text if isinstance(text, str) else text.decode(errors="replace")


def join_texts(texts: Texts) -> bytes:
    """Each followed by END."""
    return END.join([*texts, ""]).encode() if isinstance(texts[0], str) else END_BYTE.join([*texts, b""])


class _Present(str):
    """A value that happens to equal ABSENT."""


def present(text: str) -> str:
    return _Present(text) if text == ABSENT else text


class Extraction(Struct):
    hits: Sequence[int]
    columns: dict[str, list[Any]]  # by group name, with a value for each hit
    misses: Sequence[int] = ()
    cut_off: Sequence[int] = ()  # ran into the step limit


def sort_out(rows: Sequence[int], marks: str, columns: dict[str, list[Any]]) -> Extraction:
    """From a mark and a value in each column for every row."""
    if (hits := marks.count(HIT)) == len(marks):
        return Extraction(rows, columns)
    if not hits and _CUT_OFF not in marks:
        return Extraction((), {name: [] for name in columns}, rows)
    is_hit, is_miss, is_cut_off = map(marks.encode().translate, _SELECTORS)
    return Extraction(
        list(compress(rows, is_hit)),
        {name: list(compress(column, is_hit)) for name, column in columns.items()},
        list(compress(rows, is_miss)),
        list(compress(rows, is_cut_off)) if _CUT_OFF in marks else (),
    )


class Extractor:
    def __init__(self, pattern: Pattern, *, captures: bool = True) -> None:
        self.pattern = pattern
        self._names = pattern.names if captures else []
        body = pattern.from_record_start()
        self._joined = None if body is None else Joined(rf"\G(?:{body}(*:{HIT})|(*:{_MISS}))[^{END}]*+{END}")
        self.certain_names = pattern.certain_names if self._joined else set()
        self._template = FIELD.join(["$*MARK", *map(self.reference, self._names), ""]).encode()

    def reference(self, name: str, before: str = "", otherwise: str = ABSENT) -> str:
        """In a template, `before` and the group's text, or `otherwise` if the group took no part."""
        number = self._names.index(name) + 1
        if name in self.certain_names:
            return f"{before}${number}"
        return f"${{{number}:+{before}${number}:{otherwise}}}" if before else f"${{{number}:-{otherwise}}}"

    def run(self, texts: Texts, rows: Sequence[int] | None = None) -> Extraction:
        """`rows` says what to call each text in the result; by default, its index."""
        cells = in_pieces(texts, self._at_once if self._joined else None, self._alone)
        stride = len(self._names) + 1  # a mark, then the captures
        columns = {name: cells[number::stride] for number, name in enumerate(self._names, 1)}
        return sort_out(range(len(texts)) if rows is None else rows, "".join(cells[::stride]), columns)

    def rewrite(self, texts: Texts, template: bytes) -> bytes | None:
        """The template, filled in for each text, and twice for one that holds END. None if some need care."""
        if not self._joined or any(map((subject := join_texts(texts)).__contains__, _RESERVED)):
            return None
        return None if has_long_record(subject, texts) else self._joined.sub(template, subject)

    def _at_once(self, texts: Texts) -> list[str] | None:
        cells = (self.rewrite(texts, self._template) or b"").decode().split(FIELD)
        cells.pop()
        return cells if len(cells) == len(texts) * (len(self._names) + 1) else None

    def _alone(self, text: str | bytes) -> list[str]:
        try:
            found = self.pattern.search(as_text(text))
        except CutOff:
            return [_CUT_OFF] + [ABSENT] * len(self._names)
        values = [present(found[name]) if found and name in found else ABSENT for name in self._names]
        return [_MISS if found is None else HIT, *values]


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


def has_long_record(subject: bytes, texts: Texts) -> bool:
    """One would fill a whole stretch of half its length, and looking at those is quicker than measuring."""
    stretch = LONG_RECORD // 2
    for start in range(0, len(subject) - stretch, stretch):
        if subject.find(END_BYTE, start, start + stretch) < 0:
            return max(map(len, texts)) >= LONG_RECORD
    return False
