"""The rows of `stats` as a table, CSV or JSON lines."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat

import msgspec

from agent.archive.stats.job import Job, Number, Row
from agent.cli.archive_view import escaped_json
from agent.daemon.logs import printable

_MISSING = "(missing)"
_BAR_WIDTH = 30
_ROWS_AT_ONCE = 1000
_FORMULA = re.compile(r"\t|\s*[-=+@]").match
_WIDEST_COLUMN = 80  # a longer id is printed whole, and widens only its own row


def as_json(rows: Sequence[Row]) -> Iterator[str]:
    encode = msgspec.json.Encoder().encode_lines
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        lines = encode([{"partitions": dict(row.partition), "statistics": row.statistics} for row in some])
        yield escaped_json(lines.decode())


def as_csv(job: Job, rows: Sequence[Row]) -> Iterator[str]:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_inert([*_keys(job), *(step.name for step in job.statistics)]))
    writer.writerows(zip(*map(_inert, _ids(job, rows, "")), *_results(job, rows)))
    yield text.getvalue()


def as_table(job: Job, rows: Sequence[Row], width: int | None) -> Iterator[str]:
    """With the `width` of a terminal, it has bars for the statistic that it is sorted by."""
    names = [step.name for step in job.statistics]
    columns = [_padded([key, *ids], str.ljust) for key, ids in zip(_keys(job), _ids(job, rows, _MISSING))]
    columns += [
        _padded([name, *map(_shown, each)], str.rjust) for name, each in zip(names, _results(job, rows))
    ]
    room = min(_BAR_WIDTH, (width or 0) - sum(len(column[0]) + 2 for column in columns))
    if room > 0 and names:
        sizes = [0, *(max(0, row.statistics[job.sort_stat or names[0]] or 0) for row in rows)]
        largest = max(sizes) or 1
        columns.append(["█" * round(room * size / largest) for size in sizes])
    yield "\n".join(map(str.rstrip, map("  ".join, zip(*columns)))) + "\n"


def _ids(job: Job, rows: Sequence[Row], missing: str) -> list[list[str]]:
    partitions = [dict(row.partition) for row in rows]
    return [[ids.get(key, missing) for ids in partitions] for key in _keys(job)]


def _results(job: Job, rows: Sequence[Row]) -> list[list[Number | None]]:
    return [[row.statistics[step.name] for row in rows] for step in job.statistics]


def _padded(cells: list[str], pad: Callable[[str, int], str]) -> list[str]:
    if not (joined := "".join(cells)).isprintable():
        cells = [printable(cell).replace("\t", r"\t") for cell in cells]
    if joined.isascii():
        return list(map(pad, cells, repeat(min(_WIDEST_COLUMN, max(map(len, cells))))))
    from rich.cells import cell_len

    widths = list(map(cell_len, cells))
    widest = min(_WIDEST_COLUMN, max(widths))
    return [pad(cell, widest - width + len(cell)) for cell, width in zip(cells, widths)]


def _keys(job: Job) -> list[str]:
    return list(dict.fromkeys(step.name for step in job.partitions))


def _shown(value: Number | None) -> str:
    if isinstance(value, float):
        return str(round(value, 3)) if abs(value) >= 1 else f"{value:.4g}"
    return "-" if value is None else str(value)


def _inert(cells: list[str]) -> list[str]:
    """A spreadsheet runs a cell that starts like a formula."""
    if not "".join(cells).isprintable():
        cells = list(map(printable, cells))
    return ["'" + cell if _FORMULA(cell) else cell for cell in cells]
