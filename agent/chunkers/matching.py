"""Find, for each record of a batch, the first pattern that matches it, and its captures."""

from collections.abc import Sequence

from msgspec import Struct

from agent.formats.patterns import END, LONG_RECORD, RECORD, CutOff, Joined, Pattern

# Stands for a group that took no part. It is compared by identity, which holds because CPython
# keeps one object for each Latin-1 character.
ABSENT = "\x1d"
_FIELD = "\x1f"

NO_MATCH, CUT_OFF = "-", "!"
_RETRY_FANOUT = 32


class _Present(str):
    """A capture that happens to equal ABSENT."""


class Matches(Struct):
    """Columns, with one entry for each record."""

    winners: list[str]  # the index of the pattern in decimal, NO_MATCH or CUT_OFF
    captures: list[list[str]]  # column n holds the winner's n-th named group

    def put(self, rows: Sequence[int], part: "Matches") -> None:
        for column, values in zip([self.winners, *self.captures], [part.winners, *part.captures]):
            for row, value in zip(rows, values):
                column[row] = value


class Matcher:
    """Equal to trying each pattern in turn on each record alone."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self._patterns = list(enumerate(patterns))
        self._loners = [(index, pattern) for index, pattern in self._patterns if not pattern.embedded]
        self._width = max((len(pattern.names) for pattern in patterns), default=0)
        branches = [f"{pattern.embedded}(*:{index})" for index, pattern in self._patterns if pattern.embedded]
        padding = "()" * self._width  # the template may only name groups that exist
        self._combined = Joined(
            rf"\G{RECORD}(?|{'|'.join([*branches, f'(*:{NO_MATCH})', f'(*F){padding}'])})"
        )
        groups = "".join(f"${{{number + 2}:-{ABSENT}}}{_FIELD}" for number in range(self._width))
        self._template = f"$*MARK{_FIELD}{groups}"

    def match(self, texts: list[str]) -> Matches:
        subject = END.join(texts)
        plain = _FIELD not in subject and ABSENT not in subject and max(map(len, texts)) < LONG_RECORD
        if plain and (matches := self._at_once(texts, subject + END)):
            return matches
        matches = Matches([NO_MATCH] * len(texts), [[ABSENT] * len(texts) for _ in range(self._width)])
        if len(texts) == 1:
            self._alone(matches, 0, texts[0], self._patterns)
            return matches
        # Close in on the records that need care, and leave the others their speed.
        step = len(texts) // _RETRY_FANOUT + 1
        for start in range(0, len(texts), step):
            matches.put(range(start, start + step), self.match(texts[start : start + step]))
        return matches

    def _at_once(self, texts: list[str], subject: str) -> Matches | None:
        if (replaced := self._combined.sub(self._template, subject)) is None:
            return None
        cells = replaced.split(_FIELD)
        cells.pop()
        stride = self._width + 1
        if len(cells) != stride * len(texts):  # some record holds END
            return None
        matches = Matches(cells[::stride], [cells[column::stride] for column in range(1, stride)])
        if self._loners:
            for row, winner in enumerate(matches.winners):
                rivals = [loner for loner in self._loners if winner == NO_MATCH or loner[0] < int(winner)]
                self._alone(matches, row, texts[row], rivals)
        return matches

    def _alone(self, matches: Matches, row: int, text: str, patterns: list[tuple[int, Pattern]]) -> None:
        for index, pattern in patterns:
            try:
                found, winner = pattern.search(text), str(index)
            except CutOff:
                found, winner = {}, CUT_OFF
            if found is not None:
                found = {name: _Present(text) if text == ABSENT else text for name, text in found.items()}
                values = [found.get(name, ABSENT) for name in pattern.names]
                matches.put([row], Matches([winner], [[value] for value in values + [ABSENT] * self._width]))
                return
