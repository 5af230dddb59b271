"""The figures of one workload as a Markdown table."""

from statistics import median

from bench.figures import Figures

OURS = "tailrace"


def table(results: dict[str, list[Figures] | str]) -> str:
    """Each shipper has the figures of its runs, or a word on why there are none."""
    medians = {
        shipper: {metric: median(run[metric] for run in runs) for metric in runs[0]}
        for shipper, runs in results.items()
        if not isinstance(runs, str)
    }
    peers = [figures for shipper, figures in medians.items() if shipper != OURS]
    columns = {"Shipper": list(medians)}
    for metric in next(iter(medians.values()), {}):
        values = [figures[metric] for figures in medians.values()]
        columns[metric.heading] = [format(value, metric.style) for value in values]
        if metric.compared and (best := min((figures[metric] for figures in peers), default=0)):
            columns["Ratio to best peer"] = [f"{value / best:.2f}" for value in values]
    rows = [list(columns), ["---"] + ["---:"] * (len(columns) - 1), *zip(*columns.values())]
    blocks = ["\n".join(f"| {' | '.join(row)} |" for row in rows)] if medians else []
    blocks += [f"{shipper}: {why}" for shipper, why in results.items() if isinstance(why, str)]
    return "\n\n".join(blocks)
