"""A stream's chunkers together: which one takes each record."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

from agent.chunkers.chunker import Chunker
from agent.chunkers.matching import NO_MATCH, Group, Matcher, Runner
from agent.chunkers.packing import packing
from agent.chunkers.splicing import Splicer
from agent.chunkers.tables import Table
from agent.formats.extraction import ABSENT
from agent.model import pick

_SORT_EVERY = 100
_NO_MESSAGE = "no message"


class Chunking:
    def __init__(self, chunkers: Sequence[Chunker], *, by_hits: bool) -> None:
        self.chunkers = chunkers
        self.matcher = Matcher([chunker.pattern for chunker in chunkers], self._admits)
        # A value that no filter names is as good as any other, which keeps the classes few.
        self._named: dict[str, set[str]] = {}
        for chunker in chunkers:
            for field, values in chunker.filters.items():
                self._named.setdefault(field, set()).update(values)
        self.packers = lru_cache(maxsize=64)(self._choose_packers)
        self._all_plain = all(chunker.is_plain for chunker in chunkers)
        self._captured = {name for chunker in chunkers for name in chunker.pattern.names}
        self._by_hits = by_hits
        self._seen = self._sort_at = 0

    @property
    def fields_read(self) -> list[str]:
        return ["message", *self._named] if self.chunkers else []

    def _admits(self, index: int, kind: Any) -> bool:
        if kind is None or kind == _NO_MESSAGE:
            return kind is None
        values = dict(zip(self._named, kind))
        return all(values[field] in allowed for field, allowed in self.chunkers[index].filters.items())

    def _choose_packers(self, needed: frozenset[str] | None) -> Sequence[Runner]:
        """Captures that are not in `needed` may come packed. With None, none does."""
        if needed is None:
            return self.matcher.extractors
        pairs = zip(self.matcher.extractors, self.chunkers)
        return [packing(extractor, needed | chunker.converted_names) for extractor, chunker in pairs]

    def splices(self, needed: frozenset[str]) -> bool:
        """Whether no capture has to be looked at."""
        return self._all_plain and needed.isdisjoint(self._captured)

    @cached_property
    def splicers(self) -> Sequence[Runner]:
        return list(map(Splicer, self.matcher.extractors, (chunker.label for chunker in self.chunkers)))

    def groups(
        self, table: Table, count: int, constants: dict[str, Any], runners: Sequence[Runner]
    ) -> Iterator[Group]:
        if not self.chunkers:
            yield Group(NO_MATCH, range(count))
            return
        messages, kinds = table.messages, self._kinds(table, count, constants)
        if table.without_message:
            kinds = kinds or [None] * count
            for row in table.without_message:
                kinds[row] = _NO_MESSAGE
        if not self._by_hits:
            yield from self.matcher.match(messages, kinds, runners)
            return
        start = 0
        while start < count:
            if self._seen >= self._sort_at:  # less often as the counts settle
                self.matcher.sort_by_hits()
                self._sort_at = self._seen + max(_SORT_EVERY, self._seen // 10)
            rows = range(start, min(count, start + self._sort_at - self._seen))
            for group in self.matcher.match(pick(messages, rows), kinds and pick(kinds, rows), runners):
                yield Group(group.winner, [start + row for row in group.rows], group.columns)
            self._seen, start = self._seen + len(rows), rows.stop

    def _kinds(self, table: Table, count: int, constants: dict[str, Any]) -> list[Hashable] | None:
        columns = []
        for field, named in self._named.items():
            default = constants.get(field)
            values = [
                default if value is ABSENT else value for value in table.own(field) or [default] * count
            ]
            columns.append([value if type(value) is str and value in named else None for value in values])
        return list(zip(*columns)) if columns else None
