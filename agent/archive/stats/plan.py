"""A job with its steps made and its formula parsed."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import compress, filterfalse
from typing import Any, TypeVar

from agent.archive.stats.filters import FILTERS, Filter
from agent.archive.stats.formula import Formula, parse_formula
from agent.archive.stats.job import Job, Problems, Records, Step
from agent.archive.stats.partitioners import PARTITIONERS, Partitioner
from agent.archive.stats.statistics import STATISTICS, Statistic
from agent.archive.stats.values import Memo, canonical
from agent.config.values import suggest
from agent.formats.extraction import pick
from agent.model import ConfigError
from agent.plugins import load_plugin

T = TypeVar("T")


class Plan:
    def __init__(self, job: Job) -> None:
        self._filters: dict[str, Filter] = {step.name: _make(step, FILTERS) for step in job.filters}
        self._answers = {name: _answers(each) for name, each in self._filters.items()}
        self._formula = parse_formula(job.formula, self._filters)
        self.partitioners: dict[str, Partitioner] = {
            step.name: _make(step, PARTITIONERS) for step in job.partitions
        }
        self.statistics: list[Statistic] = [_make(step, STATISTICS) for step in job.statistics]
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

    def _test(self, name: str, records: Records, rows: Sequence[int]) -> list[bool]:
        test = self._filters[name]
        columns = [column_of(records, key, rows) for key in test.keys]
        if len(columns) == 1:
            return self._answers[name].of(columns[0])
        return [None not in values and bool(test.test(*map(str, values))) for values in zip(*columns)]

    def ids(self, name: str, column: Sequence[Any], problems: Problems) -> list[tuple[str | None, ...]]:
        ids = self.partitioners[name].ids
        return _convert(name, column, lambda text: tuple(dict.fromkeys(ids(text))), (None,), (), problems)

    def inputs(
        self, statistic: Statistic, columns: Mapping[str, Sequence[Any]], count: int, problems: Problems
    ) -> list[Any]:
        if not statistic.key:
            return [None] * count
        return _convert(statistic.key, columns[statistic.key], statistic.read, None, None, problems)


@lru_cache(maxsize=4)
def plan_for(job: Job) -> Plan:
    """Made once in each process. Raises ConfigError."""
    return Plan(job)


def _make(step: Step, built_in: Mapping[str, Callable[..., Any]]) -> Any:
    if ":" not in step.kind and step.kind not in built_in:
        raise ConfigError(f"{step.name}: unknown class {step.kind!r}; {suggest(step.kind, built_in)}")
    factory = built_in.get(step.kind) or load_plugin("stats", step.kind)
    try:
        return factory(*step.arguments)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{step.name}: {step.kind}: {error}") from None


def column_of(records: Records, key: str, rows: Sequence[int]) -> Sequence[str | int | None]:
    column = records.columns[key]
    return canonical(column if len(rows) == records.count else pick(column, rows))


def _answers(test: Filter) -> Memo[bool]:
    return Memo(lambda text: bool(test.test(text)), False)


def _without(rows: Sequence[int], others: Sequence[int]) -> Sequence[int]:
    return list(filterfalse(set(others).__contains__, rows)) if others else rows


def _convert(
    key: str, column: Sequence[Any], work: Callable[[str], T], missing: T, unfit: T, problems: Problems
) -> list[T]:
    reasons: dict[str, str] = {}

    def attempt(text: str) -> T:
        try:
            return work(text)
        except ValueError as error:
            reasons[text] = str(error)
            return unfit

    converted = Memo(attempt, missing).of(column)
    if reasons:
        counts = Counter(str(value) for value in column if value is not None)
        for text, reason in reasons.items():
            problems.add(f"{key}: {text[:60]!r} {reason}", counts[text])
    return converted
