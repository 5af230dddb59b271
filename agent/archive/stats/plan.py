"""A job with its steps made and its formula parsed."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, compress, filterfalse
from typing import Any, TypeVar

from agent.archive.stats.filters import FILTERS, Filter
from agent.archive.stats.formula import Formula, parse_formula
from agent.archive.stats.job import Cell, Job, Problems, Records, Step
from agent.archive.stats.partitioners import (
    PARTITIONERS,
    DateRanges,
    Equals,
    Partitioner,
    TimeBuckets,
    whole_seconds,
)
from agent.archive.stats.statistics import STATISTICS, Distinct, Statistic
from agent.archive.stats.user_classes import UserPartitioner, user_filter, user_statistic
from agent.archive.stats.values import Memo, canonical, plain_numbers
from agent.config.values import suggest
from agent.model import ConfigError, pick

T = TypeVar("T")


class Plan:
    def __init__(self, job: Job) -> None:
        self._filters: dict[str, Filter] = {
            step.name: _make(step, FILTERS, user_filter) for step in job.filters
        }
        self._answers = {name: Memo[object](each.test, False) for name, each in self._filters.items()}
        self._formula = parse_formula(job.formula, self._filters)
        self.partitioners: dict[str, Partitioner] = {
            step.name: _make(step, PARTITIONERS, UserPartitioner) for step in job.partitions
        }
        self.statistics: list[Statistic] = [
            _make(step, STATISTICS, user_statistic) for step in job.statistics
        ]
        names = [step.name for step in job.statistics]
        if job.sort_stat is not None and job.sort_stat not in names:
            raise ConfigError(f"cannot sort by {job.sort_stat!r}; {suggest(job.sort_stat, names)}")
        if job.limit is not None and job.limit < 0:
            raise ConfigError("the limit cannot be negative")
        self.tallied_keys = {*self.partitioners, *(each.key for each in self.statistics if each.key)}
        self.keys = sorted(self.tallied_keys.union(*(each.keys for each in self._filters.values())))

    def passes(self, records: Records) -> list[bool]:
        """For each record, whether the formula holds."""
        return list(map(set(self.passing(records)).__contains__, range(records.count)))

    def passing(self, records: Records) -> Sequence[int]:
        return self._select(self._formula, records, range(records.count))

    def _select(self, formula: Formula, records: Records, rows: Sequence[int]) -> Sequence[int]:
        """Each operand is asked only about the rows that are still undecided."""
        if isinstance(formula, str):
            return list(compress(rows, self._test(formula, records, rows)))
        if formula.operator == "and":
            for operand in formula.operands:
                rows = self._select(operand, records, rows)
            return rows
        failing = rows
        for operand in formula.operands:
            failing = _without(failing, self._select(operand, records, failing))
        return failing if formula.operator == "not" else _without(rows, failing)

    def _test(self, name: str, records: Records, rows: Sequence[int]) -> list[object]:
        test = self._filters[name]
        columns = [column_of(records, key, rows) for key in test.keys]
        if len(columns) == 1:
            return self._answers[name].of(columns[0])
        whole = [values for values in zip(*columns) if None not in values]
        answers = iter(test.test(*(list(map(str, column)) for column in zip(*whole))) if whole else ())
        return [None not in values and next(answers) for values in zip(*columns)]

    def cells(
        self, columns: Mapping[str, Sequence[Any]], count: int, problems: Problems
    ) -> tuple[list[Cell], list[int] | None]:
        """The partitions that the records count in, and the row of each unless every record has just one."""
        dimensions: list[Sequence[str | None]] = []
        rows: list[int] | None = None
        for name, partitioner in self.partitioners.items():
            if isinstance(partitioner, Equals):
                dimensions.append(_texts(columns[name] if rows is None else pick(columns[name], rows)))
                continue
            ids = _ids(name, partitioner, columns[name], problems)
            ids = ids if rows is None else pick(ids, rows)
            if set(map(len, ids)) != {1}:
                places = [place for place, some in enumerate(ids) for _ in some]
                dimensions = [pick(dimension, places) for dimension in dimensions]
                rows = places if rows is None else pick(rows, places)
            dimensions.append(list(chain.from_iterable(ids)))
        return list(zip(*dimensions)) if dimensions else [()] * count, rows


@lru_cache(maxsize=4)
def plan_for(job: Job) -> Plan:
    """Made once in each process. Raises ConfigError."""
    return Plan(job)


def _make(step: Step, built_in: Mapping[str, Callable[..., T]], from_user: Callable[[Step], T]) -> T:
    if ":" in step.kind:
        return from_user(step)
    if step.kind not in built_in:
        raise ConfigError(f"{step.name}: unknown class {step.kind!r}; {suggest(step.kind, built_in)}")
    try:
        return built_in[step.kind](*step.arguments)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{step.name}: {step.kind}: {error}") from None


def column_of(records: Records, key: str, rows: Sequence[int]) -> Sequence[str | int | None]:
    column = records.columns[key]
    return canonical(column if len(rows) == records.count else pick(column, rows))


def values_for(statistic: Statistic, key: str, column: Sequence[Any], problems: Problems) -> Sequence[Any]:
    """What the statistic makes of each value of its column, or None."""
    if isinstance(statistic, Distinct):
        return _texts(column)
    reads_numbers = getattr(statistic.read, "__func__", None) is Statistic.read
    if reads_numbers and set(map(type, column)) == {int} and max(map(abs, column)) < 1 << 64:
        return column
    return _convert(
        key, column, statistic.read, None, None, problems, plain_numbers if reads_numbers else None
    )


def _texts(column: Sequence[Any]) -> Sequence[str | None]:
    return Memo[str | None](list, None).of(column) if int in set(map(type, column)) else column


def _ids(
    key: str, partitioner: Partitioner, column: Sequence[Any], problems: Problems
) -> list[tuple[str | None, ...]]:
    if isinstance(partitioner, TimeBuckets | DateRanges):
        column = whole_seconds(column)
    ids = partitioner.ids
    return _convert(key, column, lambda text: tuple(dict.fromkeys(ids(text))), (None,), (), problems)


def _without(rows: Sequence[int], others: Sequence[int]) -> Sequence[int]:
    return list(filterfalse(set(others).__contains__, rows)) if others else rows


def _convert(
    key: str,
    column: Sequence[Any],
    work: Callable[[str], T],
    missing: T,
    unfit: T,
    problems: Problems,
    at_once: Callable[[list[str]], Iterable[Any] | None] | None = None,
) -> list[T]:
    reasons: dict[str, str] = {}

    def attempt(text: str) -> T:
        try:
            return work(text)
        except ValueError as error:
            reasons[text] = str(error)
            return unfit

    converted = Memo(lambda texts: (at_once and at_once(texts)) or map(attempt, texts), missing).of(column)
    if reasons:
        counts = Counter(str(value) for value in column if value is not None)
        for text, reason in reasons.items():
            problems.add(f"{key}: {text[:60]!r} {reason}", counts[text])
    return converted
