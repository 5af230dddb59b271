"""Figures as Markdown tables."""

from collections.abc import Iterable, Sequence
from statistics import median

from bench.figures import PEAK_MEMORY, Figures
from bench.scenarios.backlog import CPU_PER_RECORD

OURS = "tailrace"

Results = dict[str, list[Figures] | str]  # each shipper has its runs, or a word on why there are none


def _medians(results: Results) -> dict[str, Figures]:
    return {
        shipper: {metric: median(run[metric] for run in runs) for metric in runs[0]}
        for shipper, runs in results.items()
        if not isinstance(runs, str)
    }


def _markdown(headings: list[str], rows: Iterable[Sequence[str]]) -> str:
    ruled = [headings, ["---"] + ["---:"] * (len(headings) - 1), *rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in ruled)


def table(results: Results) -> str:
    """Every figure of one workload."""
    medians = _medians(results)
    peers = [figures for shipper, figures in medians.items() if shipper != OURS]
    columns = {"Shipper": list(medians)}
    for metric in next(iter(medians.values()), {}):
        values = [figures[metric] for figures in medians.values()]
        columns[metric.heading] = [format(value, metric.style) for value in values]
        if metric.compared and (best := min((figures[metric] for figures in peers), default=0)):
            columns["Ratio to best peer"] = [f"{value / best:.2f}" for value in values]
    blocks = [_markdown(list(columns), zip(*columns.values()))] if medians else []
    blocks += [f"{shipper}: {why}" for shipper, why in results.items() if isinstance(why, str)]
    return "\n\n".join(blocks)


def summary(workloads: dict[str, Results], shippers: list[str]) -> str:
    """CPU per record, with a row for each backlog that Tailrace shipped. Empty if there is only one."""
    rows = []
    for name, results in workloads.items():
        medians = _medians(results)
        if CPU_PER_RECORD in medians.get(OURS, ()):
            cpu = {shipper: figures[CPU_PER_RECORD] for shipper, figures in medians.items()}
            cells = [f"{cpu[shipper]:.2f}" if shipper in cpu else "" for shipper in shippers]
            ours = cpu.pop(OURS)
            ratio = f"{ours / min(cpu.values()):.2f}" if cpu else ""
            rows.append([f"`{name}`", *cells, ratio, f"{medians[OURS][PEAK_MEMORY]:.0f}"])
    headings = ["Workload", *shippers, "Ratio to best peer", f"Peak memory of {OURS} (MB)"]
    return _markdown(headings, rows) if len(rows) > 1 else ""
