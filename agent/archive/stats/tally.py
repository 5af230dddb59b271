"""Tally one piece, merge tallies, and make the results of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice, product, repeat
from typing import Any

from msgspec import Struct, field

from agent.archive.stats.job import Group, Job, Partition, Piece, Problems, Records, Row
from agent.archive.stats.plan import Plan, column_of, plan_for

_BATCHES_AT_ONCE = 70


class Tally(Struct):
    read: int = 0
    passed: int = 0  # the filter
    states: dict[Partition, list[Any]] = {}  # one for each statistic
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
    for partition, theirs in other.states.items():
        if (ours := total.states.setdefault(partition, theirs)) is not theirs:
            ours[:] = [each.merge(one, another) for each, one, another in zip(statistics, ours, theirs)]
    return total


def rows_of(job: Job, tally: Tally) -> list[Row]:
    """Every partition, in order of ids. A job without partitioners has its one row even if nothing passed."""
    named = list(zip([step.name for step in job.statistics], plan_for(job).statistics))
    empty: dict[Partition, list[Any]] = {} if job.partitions else {(): [each.start() for _, each in named]}
    return [
        Row(partition, {name: each.result(state) for (name, each), state in zip(named, states)})
        for partition, states in sorted((tally.states or empty).items())
    ]


def groups_of(job: Job, rows: Iterable[Row]) -> list[Group]:
    """Each sorted and cut. Ties go by partition ids, and rows without the statistic come last."""

    def rank(row: Row) -> tuple[bool, float, Partition]:
        value = row.statistics.get(job.sort_stat) if job.sort_stat else None
        return value is None, (value or 0) * (-1 if job.descending else 1), row.partition

    groups: dict[Partition, list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(pair for pair in row.partition if pair[0] in job.group_keys), []).append(row)
    order = sorted(groups, key=lambda fixed: (len(fixed), sorted(fixed)))
    return [Group(fixed, sorted(groups[fixed], key=rank)[: job.limit]) for fixed in order]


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
    ids = [plan.ids(name, kept[name], tally.problems) for name in plan.partitioners]
    cells = zip(*ids) if ids else repeat((), passed)
    if not any(each.key for each in plan.statistics):
        for cell, count in Counter(cells).items():
            _add_cell(plan, cell, [[None] * count] * len(plan.statistics), tally)
        return
    columns = [plan.inputs(each, kept, passed, tally.problems) for each in plan.statistics]
    rows_by_cell = defaultdict(list)
    for row, cell in enumerate(cells):
        rows_by_cell[cell].append(row)
    for cell, rows in rows_by_cell.items():
        values = [
            [value for row in rows if (value := column[row]) is not None] if each.key else column[: len(rows)]
            for each, column in zip(plan.statistics, columns)
        ]
        _add_cell(plan, cell, values, tally)


def _add_cell(plan: Plan, cell: tuple[tuple[Any, ...], ...], values: list[list[Any]], tally: Tally) -> None:
    """`cell` has all of its records' ids in each dimension, with None for a missing key."""
    for ids in product(*cell):
        partition = tuple([pair for pair in zip(plan.partitioners, ids) if pair[1] is not None])
        states = tally.states.get(partition) or [each.start() for each in plan.statistics]
        tally.states[partition] = [
            each.add(state, some) for each, state, some in zip(plan.statistics, states, values)
        ]
