"""A filtered count-by over JSON lines: `tailrace stats` against DuckDB with its defaults."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import click

from agent.config.units import parse_size
from bench.boom_search import PEAK, TAILRACE
from bench.logs import SEED

WHERE = "status=500 and not path~^/health"
DUCKDB = """
import duckdb, json, sys
query = "SELECT path, count(*) FROM read_json(?) WHERE status = 500 AND NOT regexp_matches(path, '^/health')"
for path, count in duckdb.execute(query + " GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10", sys.argv[1:]).fetchall():
    print(json.dumps({"partitions": {"path": path}, "statistics": {"count": count}}))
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


def run(command: list[str]) -> tuple[float, int, list[object]]:
    """Seconds, the peak KiB of its largest process, and its rows."""
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", PEAK, *command], capture_output=True, check=True)
    rows = [json.loads(line) for line in done.stdout.splitlines() if line.startswith(b"{")]
    return time.perf_counter() - started, int(done.stderr.split()[-1]), rows


@click.command()
@click.option("--size", default="1GB", show_default=True)
@click.option("--trials", default=3, show_default=True)
def main(size: str, trials: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        make(path := Path(scratch, "events.jsonl"), parse_size(size))
        question = "--where", WHERE, "--by", "path", "--top", "10", "--output", "json"
        commands = [TAILRACE, "stats", str(path), *question], [sys.executable, "-c", DUCKDB, str(path)]
        results = [[run(command) for command in commands] for _ in range(trials)]
    ours, theirs = (min(each, key=lambda result: result[0]) for each in zip(*results))
    if not ours[2] or ours[2] != theirs[2]:
        raise click.ClickException("the answers differ")
    for name, (seconds, peak, _) in ("tailrace", ours), ("DuckDB", theirs):
        click.echo(f"{name:<9}{seconds:6.2f} s {peak >> 10:5} MiB in its largest process")
    click.echo(f"{ours[0] / theirs[0]:.2f}x DuckDB's time")


if __name__ == "__main__":
    main()
