"""The cost of `tailrace ship` to Boom, against `gzip -6` on the same text: python -m bench.boom_write."""

import resource
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from random import Random

import click

from bench.samples import SERIAL, access_line

_START = 1_741_000_000
_POOL = 50_000  # distinct lines; far more than deflate's window


def _write_log(path: Path, lines: int, rate: int) -> None:
    random = Random(1)
    pool = [access_line(random, position) for position in range(_POOL)]
    with path.open("w") as file:
        for number in range(lines):
            time = datetime.fromtimestamp(_START + number / rate, UTC).isoformat(timespec="milliseconds")
            file.write(f"{time} {pool[number % _POOL].replace(SERIAL, SERIAL % number)}\n")


def _cpu_seconds(*command: str | Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@click.command(help=__doc__)
@click.option("--lines", default=2_000_000, show_default=True)
@click.option("--rate", default=1000, show_default=True, help="Lines in each second of the log.")
def main(lines: int, rate: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        log, archive = Path(directory, "app.log"), Path(directory, "archive")
        _write_log(log, lines, rate)
        gzip_cpu = _cpu_seconds("gzip", "-6", "--keep", log)
        gzip_size = log.with_suffix(".log.gz").stat().st_size
        cpu = _cpu_seconds(Path(sys.executable).with_name("tailrace"), "ship", log, "--to", f"boom:{archive}")
        size = sum(path.stat().st_size for path in archive.rglob("*.bm"))
        print(f"text     {log.stat().st_size / 1e6:7.1f} MB")
        print(f"gzip -6  {gzip_size / 1e6:7.1f} MB {gzip_cpu:6.2f} CPU s")
        print(f"boom     {size / 1e6:7.1f} MB {cpu:6.2f} CPU s")
        print(f"ratio    {size / gzip_size:7.2f}    {cpu / gzip_cpu:6.2f}")


if __name__ == "__main__":
    main()
