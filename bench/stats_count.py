"""Questions over JSON lines: `tailrace stats` against DuckDB with its defaults."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import click

from agent.config.units import parse_size
from bench.boom_search import PEAK, TAILRACE, children_cpu
from bench.logs import SEED

# The flags of each, and the same in SQL.
QUESTIONS = {
    "filtered count": (
        ["--where", "status=500 and not path~^/health", "--by", "path"],
        "path, count(*) FROM events WHERE status = 500 AND NOT regexp_matches(path, '^/health')",
    ),
    "many groups": (["--by", "client"], "client, count(*) FROM events"),
    "sums of many groups": (["--by", "client", "--stat", "sum:bytes"], "client, sum(bytes) FROM events"),
    "percentile": (["--by", "path", "--stat", "p50:ms"], "path, quantile_disc(ms, 0.5) FROM events"),
}
DUCKDB = """
import duckdb, json, sys
events = duckdb.read_json(sys.argv[1])
for key, value in duckdb.sql(f"SELECT {sys.argv[2]} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10").fetchall():
    print(json.dumps({"partitions": {"key": key}, "statistics": {"value": value}}))
"""


def event(random: Random) -> dict[str, object]:
    return {
        "timestamp": f"2025-03-03T{random.randrange(24):02}:{random.randrange(60):02}:00Z",
        "client": f"10.{random.randrange(256)}.{random.randrange(256)}.{random.randrange(256)}",
        "method": random.choice(["GET", "GET", "POST"]),
        "path": "/health" if random.random() < 0.1 else f"/api/items/{random.randrange(1000)}",
        "status": random.choice([200] * 16 + [302, 404, 500, 500]),
        "bytes": random.randrange(100_000),
        "ms": round(random.expovariate(0.02), 2),
        "agent": "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
    }


def make(path: Path, size: int) -> None:
    random = Random(SEED)
    block = "".join(json.dumps(event(random), separators=(",", ":")) + "\n" for _ in range(50_000)).encode()
    with open(path, "wb") as file:
        while file.tell() < size:
            file.write(block)


def run(command: list[str]) -> tuple[float, float, int, list[object]]:
    """Seconds, CPU seconds, the peak KiB of its largest process, and its rows."""
    started, used = time.perf_counter(), children_cpu()
    done = subprocess.run([sys.executable, "-c", PEAK, *command], capture_output=True, check=True)
    seconds, cpu = time.perf_counter() - started, children_cpu() - used
    rows = [json.loads(line) for line in done.stdout.splitlines() if line.startswith(b"{")]
    values: list[object] = [(*row["partitions"].values(), *row["statistics"].values()) for row in rows]
    return seconds, cpu, int(done.stderr.split()[-1]), values


@click.command()
@click.option("--size", default="1GB", show_default=True)
@click.option("--trials", default=3, show_default=True)
def main(size: str, trials: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        make(path := Path(scratch, "events.jsonl"), parse_size(size))
        for question, (flags, query) in QUESTIONS.items():
            commands = (
                [TAILRACE, "stats", str(path), *flags, "--top", "10", "--output", "json"],
                [sys.executable, "-c", DUCKDB, str(path), query],
            )
            results = [[run(command) for command in commands] for _ in range(trials)]
            ours, theirs = (min(each, key=lambda result: result[0]) for each in zip(*results))
            if not ours[-1] or ours[-1] != theirs[-1]:
                raise click.ClickException(f"{question}: the answers differ")
            click.echo(
                f"{question}: {ours[0] / theirs[0]:.2f}x DuckDB's time, {ours[1] / theirs[1]:.2f}x its CPU"
            )
            for name, (seconds, _, peak, _) in ("tailrace", ours), ("DuckDB", theirs):
                click.echo(f"  {name:<9}{seconds:6.2f} s {peak >> 10:5} MiB in its largest process")


if __name__ == "__main__":
    main()
