"""Rule out most messages of a block with one free-running search, where a regex matches few of them."""

from contextlib import suppress
from typing import Any

import pcre2

from agent.formats.patterns import END, LONG_RECORD, Pattern

_END = END.encode()
_STEPS = 1000  # from each place where a match may start
_SPARSE = 64  # with more than one hit in so many messages, a call for each hit does not pay


class Sieve:
    def __init__(self, pattern: Pattern) -> None:
        self._compiled: Any = None
        if confined := pattern.confined():
            with suppress(UnicodeEncodeError, pcre2.LibraryError):
                self._compiled = pcre2.compile(f"(*LIMIT_MATCH={_STEPS}){confined}".encode("ascii"))

    def candidates(self, messages: list[bytes]) -> list[int] | None:
        """Indexes, among which are those of all matches. None if the sieve is of no use here."""
        if not self._compiled or max(map(len, messages)) >= LONG_RECORD:
            return None
        joined = _END.join([*messages, b""])
        found: list[int] = []
        at = row = 0
        try:
            while (match := self._compiled.search(joined, at)) and match.start() < len(joined):
                if len(found) * _SPARSE > len(messages):
                    return None
                row += joined.count(_END, at, match.start())
                found.append(row)
                at, row = joined.index(_END, match.start()) + 1, row + 1
        except pcre2.LibraryError:
            return None
        if row + joined.count(_END, at) != len(messages):  # one holds the separator
            return None
        if joined.isascii():
            return found
        # The search took bytes for characters, so it says nothing about these.
        return sorted({*found, *(row for row, message in enumerate(messages) if not message.isascii())})
