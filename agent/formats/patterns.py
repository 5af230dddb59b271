"""Perl regexes, compiled to run on one record or on many at once.

A call into PCRE2 costs microseconds and a match only a fraction of one, so records are joined by a
separator and matched in one call. For that a pattern is *confined*: rewritten so that nothing in it
can match the separator, and so that its anchors see the separator as the edge of the subject.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any

import pcre2

END = "\x1e"
END_BYTE = END.encode()

BATCH_STEPS = 100_000  # per record; one that needs more is matched alone
RECORD_STEPS = 1_000_000
LONG_RECORD = 1 << 15  # characters; matched alone, with fewer steps
_CHARACTER_STEPS = 1 << 32
_SHORTEST_OPENING = 3  # a text that a search may jump to; each jump in vain takes room on the JIT's stack

_JIT_STACK_LIMIT = -46
_REPLACE_ALL = int(pcre2._cy.SubstituteOption.GLOBAL | pcre2._cy.SubstituteOption.UNSET_EMPTY)

_QUOTED = r"\\Q.*?(?:\\E|\Z)"
_ESCAPE = r"\\[xpPNo]\{[^}]*\}|\\x[0-9a-fA-F]{0,2}|\\0[0-7]{0,2}|\\c.|\\[pP].|\\."
_TOKEN = re.compile(
    rf"""{_QUOTED} | {_ESCAPE}
    | \[\^?+\]?+(?:\[:\^?\w+:\]|{_QUOTED}|\\.|[^\]])*+\]
    | \(\?\#[^)]*\) | \(\?P?[<']\w+[>'] | \(\?<?[=!>] | \(\?[a-zA-Z^-]*[:)] | \([?*]
    | (?:[*+?]|\{{[\d\ \t,]*\}})[+?]?
    | .""",
    re.VERBOSE | re.DOTALL,
)
_HEX = re.compile(rf"{_QUOTED}|\\x\{{\s*([0-9a-fA-F]+)\s*\}}|\\x([0-9a-fA-F]{{1,2}})|\\.", re.DOTALL)
_NAMED_GROUP = re.compile(r"\(\?P?[<'](\w+)[>']")
_HARMLESS_GROUP = re.compile(r"\(\?(?:<?[=!]|>|[isU-]*[:)])")
_SPACING = re.compile(r"\(\?[a-zA-Z^-]*x")
_BACK_REFERENCE = re.compile(r"\\[1-9gkKGXRE]")
_DRIVES_THE_SEARCH = re.compile(r"\(\*[A-Z:]|\(\?[R0]\)")
_LITERAL = re.compile(r"[^\\.^$|*+?{(\[]|\\[^a-zA-Z0-9]")
_WIDE_ESCAPES = {rf"\{letter}": rf"\{letter.lower()}" for letter in "SWDHV"} | {r"\N": r"\n"}


class PatternError(ValueError):
    pass


class CutOff(Exception):
    """A match ran into its step limit."""


def compile_limited(pattern: str, steps: int, *, jit: bool = True) -> Any:
    return pcre2.compile(f"(*LIMIT_MATCH={steps})(*LIMIT_HEAP=32768)(?J){pattern}", jit=jit)


class Joined:
    """A regex that runs over many records at once, in UTF-8."""

    def __init__(self, source: str) -> None:
        self._source = source

    def _compile(self, options: str) -> Any:
        try:
            return pcre2.compile(f"{options}(*LIMIT_MATCH={BATCH_STEPS}){self._source}".encode())._pcre2_code
        except pcre2.LibraryError:  # too large for one program, or it names a character beyond ASCII
            return None

    @cached_property
    def _for_text(self) -> Any:
        return self._compile("(*UTF)(*UCP)")

    @cached_property
    def _for_ascii(self) -> Any:
        """Means the same on ASCII, and runs faster."""
        return self._compile("") if self._source.isascii() else None

    def sub(self, template: bytes, subject: bytes) -> bytes | None:
        """None if the subject is not UTF-8, or some record needs more steps or stack than a batch allows."""
        if not (code := (subject.isascii() and self._for_ascii) or self._for_text):
            return None
        try:
            # The binding's own `sub` has layers of Python that cost as much as matching a dozen records.
            return bytes(pcre2._cy.substitute(code, template, subject, 0, _REPLACE_ALL)[0])
        except pcre2.LibraryError:
            return None


class Pattern:
    """A user's regex, searched unanchored."""

    def __init__(self, source: str) -> None:
        self.source = source
        if "\b" in source:
            raise PatternError(r"holds a backspace: write \b inside single quotes, not double ones")
        try:
            # The binding reads \x{263A} as JavaScript does, and Perl's way is wanted.
            self._text = _HEX.sub(_code_point, source)
            compiled = pcre2.compile(f"(?J){self._text}", jit=False)
        except pcre2.PatternError as error:
            position = min(len(source), error.pos - len("(?J)"))
            problem = error.msg.partition("; ")[2]
            raise PatternError(f"{problem} at position {position}: {source[:position]} <-- here") from None
        self.tokens = list(_tokens(self._text))
        numbers = compiled.groupindex
        declared = [match[1] for match in map(_NAMED_GROUP.fullmatch, self.tokens) if match]
        self.names: list[str] = sorted(numbers, key=numbers.get)
        self._repeated = {name for name in self.names if declared.count(name) > 1}
        self._alone: dict[tuple[int, bool], Any] = {}

    def confined(self, end: str = END, *, for_replacing: bool = False) -> str | None:
        """For records that are each followed by `end` and do not hold it. None if it cannot be made so.

        Its only groups are the named ones, in the order of `names`.
        """
        if self._repeated:
            return None
        dot_matches_all = any(_HARMLESS_GROUP.fullmatch(token) and "s" in token for token in self.tokens)
        parts = []
        for token in self.tokens:
            if token == "(" or _NAMED_GROUP.fullmatch(token):
                token = "(?:" if token == "(" else "("
            elif token.startswith("("):
                if not _HARMLESS_GROUP.fullmatch(token):
                    return None
            elif _BACK_REFERENCE.match(token) and not (for_replacing and token == r"\K"):
                return None
            elif token == "." and not dot_matches_all:
                token = rf"[^\n{end}]"
            else:
                token = _confine(token, end)
            parts.append(token)
        return f"(?:{''.join(parts)})"

    def from_record_start(self, end: str = END) -> str | None:
        """Matches at the start of each record in which the pattern is found."""
        confined = self.confined(end)
        return confined and self._skip(end) + confined

    def for_replacing(self) -> str | None:
        """From the end of one match, the next in the same record."""
        confined = self.confined(for_replacing=True)
        return confined and rf"{self._skip(END)}\K{confined}"

    @cached_property
    def top_level(self) -> list[str] | None:
        """The tokens that every match runs through, with the brackets of plain groups left out.

        A group that is optional, repeated or has alternatives stands as one "(" token.
        None if the whole pattern has alternatives, or flags that change what a token means.
        """
        stack: list[tuple[str, list[str]]] = [("", [])]
        for token, following in zip(self.tokens, [*self.tokens[1:], ""]):
            if token == ")" and len(stack) > 1:
                opener, inner = stack.pop()
                plain = opener in ("(", "(?:") or _NAMED_GROUP.fullmatch(opener)
                whole = plain and "|" not in inner and following[:1] not in ("*", "+", "?", "{")
                stack[-1][1].extend(inner if whole else ["("])
            elif token.startswith("(") and (
                token.endswith(")") or token in ("(?", "(*") or _SPACING.match(token)
            ):
                return None
            elif token.startswith("("):
                stack.append((token, []))
            else:
                stack[-1][1].append(token)
        return None if "|" in stack[0][1] else stack[0][1]

    @cached_property
    def certain_names(self) -> set[str]:
        """The groups that take part in every match. Only for a pattern that can be confined."""
        stack: list[tuple[str, set[str]]] = [("", set())]  # each open group, and what is certain inside
        for token, following in zip(self.tokens, [*self.tokens[1:], ""]):
            if token == "|":
                stack[-1][1].add(token)
            elif token == ")":
                opener, inner = stack.pop()
                named = _NAMED_GROUP.fullmatch(opener)
                if following[:1] not in ("*", "?", "{") and not opener.endswith("!"):
                    stack[-1][1].update(() if "|" in inner else inner, named.groups() if named else ())
            elif token.startswith("(") and not token.endswith(")"):
                stack.append((token, set()))
        return set() if "|" in stack[0][1] else stack[0][1]

    @property
    def anchored(self) -> bool:
        return (self.top_level or [""])[0] in ("^", r"\A")

    def _skip(self, end: str) -> str:
        """Moves to each place where a match may start, but never past `end`."""
        if self.anchored:
            return ""
        opening = (self.top_level or [])[:2]
        if opening in ([".", "*"], [".", "+"], [".", "*?"], [".", "+?"]) and not self._refers_back:
            # A later start on the same line can only fail again, slowly.
            return "" if end == "\n" else rf"(?:[^\n{end}]*+\n)*?"
        if len(opening_text := self._runs[0]) >= _SHORTEST_OPENING and opening_text[0] != end:
            first = re.escape(opening_text[0])
            to_opening = f"[^{end}{first}]*+(?:(?!{re.escape(opening_text)}){first}[^{end}{first}]*+)*+"
            return f"{to_opening}(?:{first}{to_opening})*?"
        return f"[^{end}]*?" if end else "(?s:.*?)"

    @property
    def _refers_back(self) -> bool:
        return any(map(_BACK_REFERENCE.match, self.tokens))

    @cached_property
    def literals(self) -> list[str]:
        """Texts that every match holds, the longest first."""
        return sorted(self._runs, key=len, reverse=True)

    @cached_property
    def _runs(self) -> list[str]:
        """The same in order, some of them empty. Every match begins with the first."""
        tokens = [] if self._refers_back else self.top_level or []
        runs = [""]
        for token, following in zip(tokens, [*tokens[1:], ""]):
            if _LITERAL.fullmatch(token) and following[:1] not in ("*", "?", "{"):
                runs[-1] += token[-1]
            else:
                runs.append("")
        return runs

    def _compiled(self, length: int, *, jit: bool) -> Any:
        # One step can cross the whole record, so long records get fewer. So do short ones, being many.
        steps = min(
            RECORD_STEPS if length >> 10 else BATCH_STEPS * 2, _CHARACTER_STEPS >> length.bit_length()
        )
        if (steps, jit) not in self._alone:
            # PCRE2 counts afresh at each place where it starts a search; one anchored match counts
            # them all. The tail ends a \\Q or a comment that the pattern left open.
            whole = f"\\G{self._skip('')}\\K(?:{self._text}\\E(?x)\n)"
            text = self._text if _DRIVES_THE_SEARCH.search(self._text) else whole
            self._alone[steps, jit] = compile_limited(text, steps, jit=jit)
        return self._alone[steps, jit]

    def _run(self, text: str, call: Callable[[Any], Any]) -> Any:
        try:
            try:
                return call(self._compiled(len(text), jit=True))
            except pcre2.LibraryError as error:
                if error.code != _JIT_STACK_LIMIT:
                    raise
                return call(self._compiled(len(text), jit=False))  # its frames are on the heap
        except pcre2.LibraryError:
            raise CutOff from None

    def replace(self, text: str, template: str) -> str:
        """Every match. May raise CutOff."""
        return (
            self._run(text, lambda compiled: compiled.sub(template, text))
            if self.literals[0] in text
            else text
        )

    def search(self, text: str) -> dict[str, str] | None:
        """The named groups that took part, or None without a match. May raise CutOff."""
        match = self._run(text, lambda compiled: compiled.search(text)) if self.literals[0] in text else None
        if match is None:
            return None
        found = {name: self._group(match, name) for name in self.names}
        return {name: value for name, value in found.items() if value is not None}

    def _group(self, match: Any, name: str) -> str | None:
        value: str | None = match[name]
        if name in self._repeated:
            value = match.expand(f"${{{name}:+=${{{name}}}:}}")
            return value[1:] if value else None
        return value


@cache
def _confine(token: str, end: str) -> str:
    """One token that is not a bracket."""
    if token in ("^", r"\A"):
        return f"(?<![^{end}])"
    if token in ("$", r"\Z", r"\z"):
        return f"(?={end})" if token == r"\z" or end == "\n" else rf"(?=\n?{end})"
    is_character = (
        token[0] in ".[" or token == end or (token[0] == "\\" and token not in (r"\b", r"\B", r"\K"))
    )
    if not is_character or not pcre2.compile(f"(?s){token}", jit=False).match(end):
        return token
    if token in _WIDE_ESCAPES:
        return f"[^{end}{_WIDE_ESCAPES[token]}]"
    if token.startswith("[^") and token[2] not in "]-":
        return f"[^{end}{token[2:]}"
    return f"(?:(?!{end}){token})"


def _code_point(match: re.Match[str]) -> str:
    digits = match[1] or match[2]
    return rf"\N{{U+{digits}}}" if digits else match[0]


def _tokens(text: str) -> Iterator[str]:
    """Comments are dropped, and so is the layout of a pattern that starts with (?x)."""
    extended = text.startswith("(?x)")
    position = len("(?x)") if extended else 0
    while match := _TOKEN.match(text, position):
        token, position = match[0], match.end()
        if extended and token == "#":
            position = text.find("\n", position) + 1 or len(text)
        elif token.startswith(r"\Q"):
            yield from map(re.escape, token[2:].removesuffix(r"\E"))
        elif not token.startswith("(?#") and not (extended and token in " \t\n\r\f\v"):
            yield token
