"""Decide how early the lines that a search finds may be printed."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from math import inf
from typing import Literal

from agent.archive.finding import hour_of
from agent.archive.scanning import Piece
from agent.archive.search import Findings, shares_of
from agent.archive.sorting import Run, merge
from agent.archive.storage import Entry

Order = Literal["hourly", "strict", "none"]


class Schedule:
    """The shares of a search, in the order in which their lines are needed."""

    def __init__(self, files: Sequence[Entry], order: Order) -> None:
        self.shares: list[list[Piece]] = []
        self.total = Findings()  # its runs are those that are not printed yet
        self._order = order
        self._earliest: list[float] = []  # no line of that share or a later one should come before

        def start_of(file: Entry) -> float:
            return -inf if order != "hourly" or (hour := hour_of(file.path)) is None else hour

        for start, some in groupby(sorted(files, key=start_of), start_of):
            self.shares += shares_of(some)
            self._earliest += [inf if order == "none" else start] * (len(self.shares) - len(self._earliest))

    def texts(self, findings: Iterable[Findings], scratch: str) -> Iterator[bytes]:
        """`findings` has one for each share."""
        total, printed = self.total, None
        bounds = [*self._earliest[1:], inf]
        for found, share, earliest, bound in zip(findings, self.shares, self._earliest, bounds):
            total.add(found)
            if self._order == "hourly" and printed and any(run.first < printed for run in found.runs):
                total.problems.append(
                    f"{share[0].file.label}: this or another file of its hour has lines of an earlier hour, "
                    "which were printed late; use --order strict"
                )
            if bound > earliest or bound == inf:
                ready, total.runs = _split(total.runs, bound)
                printed = max((run.last for run in ready), default=printed)
                yield from merge(ready, scratch)


def _split(runs: list[Run], bound: float) -> tuple[list[Run], list[Run]]:
    """Those that end before `bound` and before all the others start, and the others."""
    runs = sorted(runs, key=lambda run: run.last)
    waiting: list[Run] = []
    while runs and runs[-1].last[0] >= bound:
        waiting.append(runs.pop())
        bound = min(bound, waiting[-1].first[0])
    return runs, waiting
