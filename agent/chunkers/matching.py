"""Find, for each record of a batch, the first pattern that matches it, and its captures."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache

from msgspec import Struct

from agent.chunkers.prefilter import Prefilter
from agent.formats.extraction import Extractor, pick
from agent.formats.patterns import Pattern

NO_MATCH, CUT_OFF = -1, -2


class Group(Struct):
    winner: int  # the index of a pattern, NO_MATCH or CUT_OFF
    rows: Sequence[int]  # in no set order, unless they are a range
    columns: dict[str, list[str]] = {}


class Matcher:
    """Equal to trying each pattern in turn on each record alone.

    Each record gets a short list of candidates. Then each pattern in turn takes, in one call, the
    records that have it next on their list, and passes its misses on.
    """

    def __init__(
        self, patterns: Sequence[Pattern], admits: Callable[[int, Hashable], bool] = lambda *_: True
    ) -> None:
        """`admits` says whether a pattern applies to the records of a class."""
        self._extractors = list(map(Extractor, patterns))
        prefilter = Prefilter(patterns) if len(patterns) > 2 else None
        self._prefilter = prefilter if prefilter and prefilter.is_useful else None
        self._admits = admits
        self._order = list(range(len(patterns)))
        self._routes = lru_cache(maxsize=4096)(self._route)
        self.hits = [0] * len(patterns)
        self.tries = [0] * len(patterns)
        self.seconds = [0.0] * len(patterns)

    def sort_by_hits(self) -> None:
        order = sorted(self._order, key=lambda index: -self.hits[index])
        if order != self._order:
            self._order = order
            self._routes.cache_clear()

    def _route(self, signature: str | None, kind: Hashable) -> dict[int | None, int]:
        """What comes after each candidate, and after None, the first."""
        possible = (
            self._prefilter.candidates(signature)
            if self._prefilter and signature is not None
            else self._order
        )
        chain = [index for index in self._order if index in possible and self._admits(index, kind)]
        return dict(zip([None, *chain], [*chain, NO_MATCH]))

    def match(self, texts: Sequence[str], kinds: Sequence[Hashable] | None = None) -> list[Group]:
        """`kinds` gives each record's class, where some patterns do not apply to all."""
        signatures = self._prefilter.signatures(texts) if self._prefilter else None
        waiting: dict[int, list[int]] = defaultdict(list)
        alike: dict[Hashable, list[int]] = defaultdict(list)
        labels: Sequence[Hashable] | None = (
            list(zip(signatures, kinds)) if signatures and kinds else signatures or kinds
        )
        for row, label in enumerate(labels or ()):
            alike[label].append(row)

        def route(row: int) -> dict[int | None, int]:
            return self._routes(signatures[row] if signatures else None, kinds[row] if kinds else None)

        for members in alike.values() if labels else [list(range(len(texts)))]:
            waiting[route(members[0])[None]] += members
        groups = []
        for index in self._order:
            if rows := waiting.get(index):
                group, misses, cut_off = self._try(index, texts, rows, is_whole=len(alike) < 2)
                groups.append(group)
                waiting[CUT_OFF] += cut_off
                if len(alike) < 2:
                    waiting[route(0)[index]] += misses
                else:
                    for row in misses:
                        waiting[route(row)[index]].append(row)
        groups += [Group(outcome, waiting[outcome]) for outcome in (NO_MATCH, CUT_OFF)]
        return [group for group in groups if group.rows]

    def _try(
        self, index: int, texts: Sequence[str], rows: list[int], is_whole: bool
    ) -> tuple[Group, Sequence[int], Sequence[int]]:
        began, extractor = time.perf_counter(), self._extractors[index]
        found = (
            extractor.run(texts)
            if is_whole and len(rows) == len(texts)
            else extractor.run(pick(texts, rows), rows)
        )
        self.hits[index] += len(found.hits)
        self.tries[index] += len(rows)
        self.seconds[index] += time.perf_counter() - began
        return Group(index, found.hits, found.columns), found.misses, found.cut_off
