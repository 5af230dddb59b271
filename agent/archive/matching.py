"""Decide which messages match, and which blocks cannot hold one that does."""

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from agent.archive.sieve import Sieve
from agent.formats.extraction import Extractor
from agent.formats.patterns import Pattern, PatternError
from agent.model import pick

_MAX_LITERALS = 16  # looking for more of them costs as much as decoding the block
_TEXTS_PER_REGEX = 100
_FOLD_TO_ASCII = "\u212a".encode(), "\u017f".encode()  # the Kelvin sign and the long s
_PLAIN_BRACKETS = "(", "(?:"


class Terms(Struct, frozen=True):
    """What to look for, as grep's options say it."""

    patterns: tuple[str, ...]
    fixed: bool = False
    ignore_case: bool = False
    whole_line: bool = False
    invert: bool = False
    require_all: bool = False

    @property
    def regexes(self) -> list[str]:
        return [re.escape(pattern) if self.fixed else pattern for pattern in self.patterns]

    def with_flags(self, regex: str) -> str:
        return ("(?i)" if self.ignore_case else "") + (f"^(?:{regex})$" if self.whole_line else regex)


class _Term:
    def __init__(self, regex: str, terms: Terms) -> None:
        try:
            pattern = Pattern(regex)
        except UnicodeError:
            raise PatternError("is not UTF-8") from None
        self._extractor = Extractor(Pattern(terms.with_flags(regex)), captures=False)
        self._sieve = Sieve(self._extractor.pattern)
        self._ignore_case = terms.ignore_case
        # Every match holds one of these; b"" says nothing.
        self.literals = [self._longest_literal(branch) for branch in _branches(pattern)]
        is_text = regex == re.escape(self.literals[0].decode())
        self._is_plain = is_text and not terms.ignore_case and not terms.whole_line

    def _longest_literal(self, pattern: Pattern) -> bytes:
        # Undecodable bytes are matched as U+FFFD, and bytes.lower() knows only ASCII.
        unsure = r"[^\x00-\x7f]" if self._ignore_case else "\ufffd"
        longest = max((part for text in pattern.literals for part in re.split(unsure, text)), key=len)
        return (longest.lower() if self._ignore_case else longest).encode()

    def find(self, messages: list[bytes], rows: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
        """Those of `rows` that match, and those on which the regex was cut off."""
        if len(self.literals) == 1 and self.literals[0] and not self._ignore_case:
            holds = re.compile(re.escape(self.literals[0])).search
            rows = [row for row in rows if holds(messages[row])]
        if self._is_plain or not rows:
            return rows, ()
        chosen = messages if len(rows) == len(messages) else pick(messages, rows)
        if (kept := self._sieve.candidates(chosen)) is not None:
            chosen, rows = pick(chosen, kept), pick(rows, kept)
        found = self._extractor.run([message.decode("utf-8", "replace") for message in chosen], rows)
        return found.hits, found.cut_off


class Matcher:
    def __init__(self, terms: Terms) -> None:
        self._options = terms
        regexes = terms.regexes
        if terms.fixed and not terms.require_all and len(regexes) > _MAX_LITERALS:
            starts = range(0, len(regexes), _TEXTS_PER_REGEX)
            regexes = ["|".join(regexes[start : start + _TEXTS_PER_REGEX]) for start in starts]
        self._terms = [_Term(regex, terms) for regex in regexes]
        self._can_skip = not terms.invert and sum(len(term.literals) for term in self._terms) <= _MAX_LITERALS

    def may_match(self, block: bytes) -> bool:
        """`block` is inflated, and not yet decoded."""
        if not self._can_skip:
            return True
        if self._options.ignore_case:
            if not block.isascii() and any(letter in block for letter in _FOLD_TO_ASCII):
                return True
            block = block.lower()
        enough = all if self._options.require_all else any
        return enough(any(literal in block for literal in term.literals) for term in self._terms)

    def select(self, messages: list[bytes], rows: Sequence[int]) -> tuple[Sequence[int], int]:
        """Those of `rows` that are wanted, and how many could not be decided."""
        hits: Sequence[int] = rows
        found: set[int] = set()
        undecided: set[int] = set()
        for term in self._terms:
            hits, cut_off = term.find(messages, hits if self._options.require_all else rows)
            undecided.update(cut_off)
            if not self._options.require_all:
                found.update(hits)
        if self._options.require_all:
            found = set(hits)
        wanted = set(rows) - found - undecided if self._options.invert else found
        return sorted(wanted), len(undecided - found)


@lru_cache(maxsize=4)
def matcher_for(terms: Terms) -> Matcher:
    """Compiled once in each process. Raises PatternError."""
    return Matcher(terms)


def _branches(pattern: Pattern) -> list[Pattern]:
    """`a|b` as `a` and `b`, where each means the same alone."""
    branches, depth = [""], 0
    for token in pattern.tokens:
        if token.startswith("(") and token not in _PLAIN_BRACKETS:
            return [pattern]
        depth += (token in _PLAIN_BRACKETS) - (token == ")")
        if token == "|" and not depth:
            branches.append("")
        else:
            branches[-1] += token
    try:
        return [pattern] if len(branches) == 1 else [Pattern(branch) for branch in branches]
    except PatternError:  # one refers to another's group
        return [pattern]
