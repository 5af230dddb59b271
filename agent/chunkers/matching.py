"""Find, for each record of a batch, the first pattern that matches it, and its captures."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Protocol

from msgspec import Struct

from agent.chunkers.prefilter import Prefilter
from agent.formats.extraction import Extraction, Extractor, Texts
from agent.formats.patterns import Pattern
from agent.model import pick

NO_MATCH, CUT_OFF = -1, -2


class Group(Struct):
    winner: int  # the index of a pattern, NO_MATCH or CUT_OFF
    rows: Sequence[int]  # in no set order, unless they are a range, which is then all of them
    columns: dict[str, list[Any]] = {}


class Runner(Protocol):
    def run(self, texts: Texts, rows: Sequence[int]) -> Extraction: ...


class Matcher:
    """Equal to trying each pattern in turn on each record alone.

    Each record gets a short list of candidates. Then each pattern in turn takes, in one call, the
    records that have it next on their list, and passes its misses on.
    """

    def __init__(
        self, patterns: Sequence[Pattern], admits: Callable[[int, Hashable], bool] = lambda *_: True
    ) -> None:
        """`admits` says whether a pattern applies to the records of a class."""
        self.extractors = list(map(Extractor, patterns))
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

    def _route(self, label: Any) -> dict[int | None, int]:
        """What comes after each candidate, and after None, the first."""
        signature, kind = label if isinstance(label, tuple) else (label, None)
        possible = self._prefilter.candidates(signature) if self._prefilter else self._order
        chain = [index for index in self._order if index in possible and self._admits(index, kind)]
        return dict(zip([None, *chain], [*chain, NO_MATCH]))

    def match(
        self,
        texts: Texts,
        kinds: Sequence[Hashable] | None = None,
        runners: Sequence[Runner] | None = None,
    ) -> Iterator[Group]:
        """Use each group before asking for the next, while its captures are in the processor's cache.

        `kinds` gives each record's class, where some patterns do not apply to all. `runners` stand
        in for `extractors`.
        """
        labels, runners = self._labels(texts, kinds), runners or self.extractors
        waiting: dict[int, Any] = {}  # rows, by their next candidate or their outcome
        self._pass_on(range(len(texts)), None, labels, waiting)
        for index in self._order:
            if not (rows := waiting.get(index)):
                continue
            began = time.perf_counter()
            found = runners[index].run(texts if isinstance(rows, range) else pick(texts, rows), rows)
            self.seconds[index] += time.perf_counter() - began
            self.hits[index] += len(found.hits)
            self.tries[index] += len(rows)
            if found.hits:
                yield Group(index, found.hits, found.columns)
            if found.cut_off:
                waiting[CUT_OFF] = [*waiting.get(CUT_OFF, ()), *found.cut_off]
            if found.misses:
                self._pass_on(found.misses, index, labels, waiting)
        yield from (
            Group(outcome, waiting[outcome]) for outcome in (NO_MATCH, CUT_OFF) if waiting.get(outcome)
        )

    def _labels(self, texts: Texts, kinds: Sequence[Hashable] | None) -> Sequence[Hashable]:
        """Records with the same label have the same candidates. Empty if that is all of them."""
        signatures = self._prefilter.signatures(texts) if self._prefilter else []
        return list(zip(signatures or [""] * len(texts), kinds)) if kinds else signatures

    def _pass_on(
        self, rows: Sequence[int], after: int | None, labels: Sequence[Any], waiting: dict[int, Any]
    ) -> None:
        """Have each of `rows` wait for its next candidate."""
        if not labels:
            waiting[self._routes(None)[after]] = rows
            return
        alike = defaultdict(list)
        for row in rows:
            alike[labels[row]].append(row)
        for label, members in alike.items():
            queue = waiting.setdefault(self._routes(label)[after], members)
            if queue is not members:
                queue += members
