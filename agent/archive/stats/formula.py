"""Formulas of `and`, `or`, `not` and brackets."""

import re
from collections.abc import Callable, Collection

from msgspec import Struct

from agent.model import ConfigError

MAX_DEPTH = 50

_SPACE = re.compile(r"\s*")
_LABEL = re.compile(r"[^\s()]+")
_OPERATORS = "and", "or", "not"


class Operation(Struct, frozen=True):
    operator: str
    operands: tuple["Formula", ...]


Formula = Operation | str  # a string names a filter
# Takes the text and where an operand starts; gives the name of its filter and where it ends.
ReadOperand = Callable[[str, int], tuple[str, int]]


class FormulaError(ConfigError):
    def __init__(self, reason: str, text: str, position: int) -> None:
        super().__init__(reason, text, position)
        self.position = position

    def __str__(self) -> str:
        reason, text, position = self.args
        start = max(0, position - 50)
        shown = re.sub(r"\s", " ", text[start : position + 30])
        return f"{reason} at position {position + 1} of the formula\n{shown}\n{' ' * (position - start)}^"


def parse_formula(text: str, labels: Collection[str]) -> Formula:
    """Raises FormulaError."""

    def read_label(text: str, at: int) -> tuple[str, int]:
        label = _word(text, at)
        if label not in labels:
            raise FormulaError(f"no filter is named {label[:50]!r}", text, at)
        return label, at + len(label)

    return parse_with(text, read_label)


def parse_with(text: str, read_operand: ReadOperand) -> Formula:
    return _Parser(text, read_operand).whole() if text.strip() else Operation("and", ())


def as_text(formula: Formula) -> str:
    """With no more brackets than it needs, so that it is nested no deeper than its source."""
    if isinstance(formula, str):
        return formula
    rank = {"or": 0, "and": 1, "not": 2}
    parts = [
        as_text(each) if isinstance(each, str) or rank[each.operator] > rank[formula.operator]
        else f"({as_text(each)})"
        for each in formula.operands
    ]  # fmt: skip
    return f"not {parts[0]}" if formula.operator == "not" else f" {formula.operator} ".join(parts)


def _word(text: str, at: int) -> str:
    return found[0] if (found := _LABEL.match(text, at)) else text[at : at + 1]


class _Parser:
    def __init__(self, text: str, read_operand: ReadOperand) -> None:
        self._text, self._read_operand = text, read_operand
        self._at = self._depth = 0

    def whole(self) -> Formula:
        formula = self._either()
        if self._peek():
            raise self._error("expected 'and', 'or' or the end")
        return formula

    def _either(self) -> Formula:
        return self._series("or", lambda: self._series("and", self._negation))

    def _series(self, operator: str, read: Callable[[], Formula]) -> Formula:
        operands = [read()]
        while self._take(operator):
            operands.append(read())
        return Operation(operator, tuple(operands)) if len(operands) > 1 else operands[0]

    def _negation(self) -> Formula:
        return Operation("not", (self._operand(),)) if self._take("not") else self._operand()

    def _operand(self) -> Formula:
        if self._peek() in ("", ")", *_OPERATORS):
            raise self._error("expected a filter or '('")
        if not self._take("("):
            name, self._at = self._read_operand(self._text, self._at)
            return name
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self._error(f"brackets are nested more than {MAX_DEPTH} deep")
        formula = self._either()
        if not self._take(")"):
            raise self._error("expected 'and', 'or' or ')'")
        self._depth -= 1
        return formula

    def _peek(self) -> str:
        if space := _SPACE.match(self._text, self._at):
            self._at = space.end()
        return _word(self._text, self._at)

    def _take(self, word: str) -> bool:
        if found := self._peek() == word:
            self._at += len(word)
        return found

    def _error(self, reason: str) -> FormulaError:
        return FormulaError(reason, self._text, self._at)
