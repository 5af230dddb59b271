"""From a tally to sorted rows."""

from collections.abc import Callable, Iterable, Sequence
from heapq import nsmallest
from itertools import chain, repeat
from math import inf
from typing import Any

from agent.archive.stats.job import Cell, Group, Job, Number, Partition, Row
from agent.archive.stats.plan import plan_for
from agent.archive.stats.statistics import Count
from agent.archive.stats.tally import Tally
from agent.model import pick


def rows_of(job: Job, tally: Tally) -> list[Row]:
    """Every partition, in order of ids. A job without partitioners has its one row even if nothing passed."""
    return _rows(job, tally, list(tally.counts) if job.partitions else [()])


def leading_rows(job: Job, tally: Tally) -> list[Row]:
    """The same, but perhaps without rows that the limit would cut."""
    if job.limit is None or job.sort_stat is None or job.group_keys or not job.partitions:
        return rows_of(job, tally)
    cells, index = list(tally.counts), _indexes(job)[job.sort_stat]
    ranks = _ranks(job, _results(job, tally, index, cells))
    ids = map(_partition_of(job), cells) if _lack_keys(cells) else cells
    return _rows(job, tally, [cell for _, _, cell in nsmallest(job.limit, zip(ranks, ids, cells))])


def groups_of(job: Job, rows: list[Row]) -> list[Group]:
    """Each sorted and cut. Ties keep their order, and rows without the statistic come last."""
    if name := job.sort_stat:
        ranks = _ranks(job, [row.statistics[name] for row in rows])
        rows = pick(rows, sorted(range(len(rows)), key=ranks.__getitem__))
    if not job.group_keys:
        return [Group((), rows[: job.limit])] if rows else []
    groups: dict[Partition, list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple([pair for pair in row.partition if pair[0] in job.group_keys]), []).append(
            row
        )
    order = sorted(groups, key=lambda fixed: (len(fixed), sorted(fixed)))
    return [Group(fixed, groups[fixed][: job.limit]) for fixed in order]


def _rows(job: Job, tally: Tally, cells: list[Cell]) -> list[Row]:
    partitions: Iterable[Partition]
    if not job.partitions or _lack_keys(cells):
        cells.sort(key=_partition_of(job))
        partitions = map(_partition_of(job), cells)
    else:
        cells.sort()
        partitions = zip(*map(zip, map(repeat, plan_for(job).partitioners), zip(*cells)))
    statistics: list[dict[str, Number | None]] = [{} for _ in cells]
    for name, index in _indexes(job).items():
        for own, result in zip(statistics, _results(job, tally, index, cells)):
            own[name] = result
    return list(map(Row, partitions, statistics))


def _results(job: Job, tally: Tally, index: int, cells: list[Cell]) -> Sequence[Number | None]:
    statistic = plan_for(job).statistics[index]
    if isinstance(statistic, Count):
        return list(map(tally.counts.__getitem__, cells))
    return list(map(statistic.result, map(tally.states.get(index, {}).get, cells, repeat(statistic.start()))))


def _ranks(job: Job, results: Iterable[Number | None]) -> list[Number]:
    sign = -1 if job.descending else 1
    return [inf if result is None else sign * result for result in results]


def _indexes(job: Job) -> dict[str, int]:
    return {step.name: index for index, step in enumerate(job.statistics)}


def _lack_keys(cells: list[Cell]) -> bool:
    """If none does, cells sort as their partitions do."""
    return None in chain.from_iterable(cells)


def _partition_of(job: Job) -> Callable[[Cell], Any]:
    names = list(plan_for(job).partitioners)
    return lambda cell: tuple([pair for pair in zip(names, cell) if pair[1] is not None])
