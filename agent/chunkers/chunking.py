"""A stream's chunkers together: which one takes each record."""

from collections.abc import Hashable, Sequence
from typing import Any

from agent.chunkers.chunker import Chunker
from agent.chunkers.matching import NO_MATCH, Group, Matcher
from agent.chunkers.tables import Table
from agent.formats.extraction import ABSENT, pick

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

    def groups(
        self, table: Table, count: int, constants: dict[str, Any]
    ) -> tuple[list[Group], Sequence[Any]]:
        """Also the messages that were searched."""
        if not self.chunkers:
            return [Group(NO_MATCH, range(count))], ()
        messages: Sequence[Any] = table.messages
        kinds = self._kinds(table, count, constants)
        if None in messages:
            kinds = [
                _NO_MESSAGE if message is None else (kinds[row] if kinds else None)
                for row, message in enumerate(messages)
            ]
            messages = [message or "" for message in messages]
        if not self._by_hits:
            return self.matcher.match(messages, kinds), messages
        groups, start = [], 0
        while start < count:
            if self._seen >= self._sort_at:  # less often as the counts settle
                self.matcher.sort_by_hits()
                self._sort_at = self._seen + max(_SORT_EVERY, self._seen // 10)
            rows = range(start, min(count, start + self._sort_at - self._seen))
            for group in self.matcher.match(pick(messages, rows), kinds and pick(kinds, rows)):
                groups.append(Group(group.winner, [start + row for row in group.rows], group.columns))
            self._seen, start = self._seen + len(rows), rows.stop
        return groups, messages

    def _kinds(self, table: Table, count: int, constants: dict[str, Any]) -> list[Hashable] | None:
        columns = []
        for field, named in self._named.items():
            default = constants.get(field)
            values = [
                default if value is ABSENT else value for value in table.own(field) or [default] * count
            ]
            columns.append([value if type(value) is str and value in named else None for value in values])
        return list(zip(*columns)) if columns else None
