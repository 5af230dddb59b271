"""The rows of `stats` as a table, CSV or JSON lines."""

import csv
import io
from collections.abc import Iterator, Sequence

import msgspec

from agent.archive.stats.job import Job, Number, Row
from agent.cli.archive_view import escaped_json
from agent.daemon.logs import printable

_MISSING = "(missing)"
_BAR_WIDTH = 30
_WIDEST_COLUMN = 80  # a longer id is printed whole, and widens only its own row


def as_json(rows: Sequence[Row]) -> Iterator[str]:
    for row in rows:
        line = msgspec.json.encode({"partitions": dict(row.partition), "statistics": row.statistics})
        yield escaped_json(line.decode()) + "\n"


def as_csv(job: Job, rows: Sequence[Row]) -> Iterator[str]:
    keys = _keys(job)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, [*keys, *(step.name for step in job.statistics)]))
    for row in rows:
        ids = dict(row.partition)
        writer.writerow([*(_inert(ids.get(key, "")) for key in keys), *row.statistics.values()])
    yield text.getvalue()


def as_table(job: Job, rows: Sequence[Row], width: int | None) -> Iterator[str]:
    """With the `width` of a terminal, it has bars for the statistic that it is sorted by."""
    from rich.cells import cell_len

    keys, names = _keys(job), [step.name for step in job.statistics]
    lines = [[*keys, *names]]
    for row in rows:
        ids = dict(row.partition)
        lines.append([*(ids.get(key, _MISSING) for key in keys), *map(_shown, row.statistics.values())])
    lines = [[printable(cell).replace("\t", r"\t") for cell in line] for line in lines]
    widths = [min(_WIDEST_COLUMN, max(map(cell_len, column))) for column in zip(*lines)]
    room = min(_BAR_WIDTH, (width or 0) - sum(widths) - 2 * len(widths)) if names else 0
    sizes = [0, *(max(0, row.statistics[job.sort_stat or names[0]] or 0) if names else 0 for row in rows)]
    largest = max(sizes) or 1
    for line, size in zip(lines, sizes):
        gaps = [" " * (each - cell_len(cell)) for cell, each in zip(line, widths)]
        cells = [
            cell + gap if at < len(keys) else gap + cell for at, (cell, gap) in enumerate(zip(line, gaps))
        ]
        yield "  ".join([*cells, "█" * round(room * size / largest)]).rstrip() + "\n"


def _keys(job: Job) -> list[str]:
    return list(dict.fromkeys(step.name for step in job.partitions))


def _shown(value: Number | None) -> str:
    if isinstance(value, float):
        return str(round(value, 3)) if abs(value) >= 1 else f"{value:.4g}"
    return "-" if value is None else str(value)


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula."""
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith("\t") else text
