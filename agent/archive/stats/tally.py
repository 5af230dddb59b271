"""Tally one piece, and merge tallies."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from operator import add
from typing import Any

from msgspec import Struct, field

from agent.archive.stats.job import Cell, Job, Piece, Problems, Records
from agent.archive.stats.plan import Plan, column_of, plan_for, values_for
from agent.archive.stats.statistics import Count, Statistic
from agent.model import pick

_BATCHES_AT_ONCE = 70


class Tally(Struct):
    read: int = 0
    passed: int = 0  # the filter
    counts: Counter[Cell] = field(default_factory=Counter)  # of every partition
    states: dict[int, dict[Cell, Any]] = {}  # by the index of each statistic that is not a count
    never_seen: set[str] | None = None  # keys that no record has; None before the first record
    problems: Problems = field(default_factory=Problems)


def tally_piece(job: Job, piece: Piece) -> Tally:
    """Shares nothing with other calls; its arguments and its result can be pickled."""
    plan, tally = plan_for(job), Tally()
    batches = iter(piece.batches(plan.keys, tally.problems))
    while True:
        # Adding to a partition costs more than filtering a record, so several batches are added at once.
        kept: dict[str, list[Any]] = {key: [] for key in plan.tallied_keys}
        passed = [_sift(plan, records, kept, tally) for records in islice(batches, _BATCHES_AT_ONCE)]
        if not passed:
            return tally
        _add(plan, kept, sum(passed), tally)


def merge(job: Job, total: Tally, other: Tally) -> Tally:
    """Adds `other` to `total` and returns that. The order of merging does not matter."""
    statistics = plan_for(job).statistics
    total.read += other.read
    total.passed += other.passed
    if other.never_seen is not None:
        total.never_seen = (
            other.never_seen if total.never_seen is None else total.never_seen & other.never_seen
        )
    total.problems.merge(other.problems)
    _merge_cells(total.counts, other.counts, add)
    for index, states in other.states.items():
        _merge_cells(total.states.setdefault(index, {}), states, statistics[index].merge)
    return total


def _merge_cells(ours: dict[Cell, Any], theirs: dict[Cell, Any], join: Callable[[Any, Any], Any]) -> None:
    joined = {cell: join(ours[cell], theirs[cell]) for cell in ours.keys() & theirs.keys()}
    dict.update(ours, theirs)
    dict.update(ours, joined)


def _sift(plan: Plan, records: Records, kept: dict[str, list[Any]], tally: Tally) -> int:
    """Adds the records that pass to `kept`, and counts them."""
    rows = plan.passing(records)
    tally.read += records.count
    tally.passed += len(rows)
    if records.count:
        unseen = plan.keys if tally.never_seen is None else tally.never_seen
        tally.never_seen = {key for key in unseen if all(value is None for value in records.columns[key])}
    for key, column in kept.items():
        column += column_of(records, key, rows)
    return len(rows)


def _add(plan: Plan, kept: dict[str, list[Any]], passed: int, tally: Tally) -> None:
    cells, rows = plan.cells(kept, passed, tally.problems)
    tally.counts.update(cells)
    for index, statistic in enumerate(plan.statistics):
        if isinstance(statistic, Count):
            continue
        key = statistic.key
        values = values_for(statistic, key, kept[key], tally.problems) if key else [None] * passed
        states = tally.states.setdefault(index, {})
        for cell, some in _by_cell(statistic, cells, values if rows is None else pick(values, rows)).items():
            states[cell] = statistic.add(states[cell] if cell in states else statistic.start(), some)


def _by_cell(statistic: Statistic, cells: list[Cell], values: Sequence[Any]) -> dict[Cell, list[Any]]:
    grouped = defaultdict(list)
    keeps_all = not statistic.key
    for cell, value in zip(cells, values):
        if value is not None or keeps_all:
            grouped[cell].append(value)
    return grouped
