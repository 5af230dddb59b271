"""A job with its steps made and its formula parsed."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from operator import and_, not_, or_
from typing import Any, TypeVar

from agent.archive.stats.filters import FILTERS, Filter
from agent.archive.stats.formula import Formula, parse_formula
from agent.archive.stats.job import Job, Problems, Records, Step
from agent.archive.stats.partitioners import PARTITIONERS, Partitioner
from agent.archive.stats.statistics import STATISTICS, Statistic
from agent.archive.stats.values import canonical, per_value
from agent.config.values import suggest
from agent.model import ConfigError
from agent.plugins import load_plugin

T = TypeVar("T")


class Plan:
    def __init__(self, job: Job) -> None:
        self._filters: dict[str, Filter] = {step.name: _make(step, FILTERS) for step in job.filters}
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
        return self._evaluate(self._formula, records)

    def _evaluate(self, formula: Formula, records: Records) -> list[bool]:
        if isinstance(formula, str):
            return _test(self._filters[formula], records)
        operands = (self._evaluate(operand, records) for operand in formula.operands)
        result = next(operands, None) or [True] * records.count
        for operand in operands:
            result = list(map(and_ if formula.operator == "and" else or_, result, operand))
        return list(map(not_, result)) if formula.operator == "not" else result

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


def _test(test: Filter, records: Records) -> list[bool]:
    columns = [canonical(records.columns[key]) for key in test.keys]
    if len(columns) == 1:
        return per_value(columns[0], lambda text: bool(test.test(text)), False)
    return [None not in values and bool(test.test(*map(str, values))) for values in zip(*columns)]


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

    converted = per_value(column, attempt, missing)
    if reasons:
        counts = Counter(str(value) for value in column if value is not None)
        for text, reason in reasons.items():
            problems.add(f"{key}: {text[:60]!r} {reason}", counts[text])
    return converted
