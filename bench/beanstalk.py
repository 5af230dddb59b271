"""The Beanstalk source and sink against bare greenstalk loops, and one worker against two.

Run `python -m bench.beanstalk`. Tailrace's times are of the whole command, its start included.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tests.servers.beanstalkd import TUBE, Beanstalkd

Trial = Callable[[Beanstalkd, Path], Callable[[], object]]  # prepares, and returns what is timed

# Each backtracks through the whole message before it fails, and has no fixed text to rule it out by.
_COSTLY = {f"c{n}": rf"(?<a>\w+)\W+(?<b>\w+).*\W(?<c>\w+)\W\d{{{n + 9}}}" for n in range(4)}


def _jobs(count: int) -> list[bytes]:
    message = "Accepted publickey for deploy from 192.0.2.7 port {} ssh2 after a wait in the queue"
    header = {"timestamp": "2026-01-02T03:04:05Z", "source_host": "web1", "program": "sshd"}
    return [json.dumps(header | {"message": message.format(n)}).encode() for n in range(count)]


def _tailrace(*arguments: object) -> Callable[[], object]:
    command = [sys.executable, "-m", "agent", *map(str, arguments)]
    return partial(subprocess.run, command, check=True, capture_output=True)


def _bare_put(jobs: list[bytes], server: Beanstalkd, directory: Path) -> Callable[[], object]:
    return partial(server.put, jobs)


def _sink(jobs: list[bytes], server: Beanstalkd, directory: Path) -> Callable[[], object]:
    (directory / "in").write_bytes(b"\n".join(jobs) + b"\n")
    return _tailrace("ship", directory / "in", "--to", f"beanstalk://{server.address}/{TUBE}")


def _bare_take(jobs: list[bytes], server: Beanstalkd, directory: Path) -> Callable[[], object]:
    _sink(jobs, server, directory)()
    return server.take


def _source(
    chunkers: dict[str, str], flags: list[str], jobs: list[bytes], server: Beanstalkd, directory: Path
) -> Callable[[], object]:
    _sink(jobs, server, directory)()
    config = {
        "state_dir": str(directory / "state"),
        "sinks": {"out": {"type": "file", "path": str(directory / "out")}},
        "streams": {"jobs": {"beanstalk": {"server": server.address}, "chunkers": chunkers, "sinks": "out"}},
    }
    (directory / "config.yaml").write_text(json.dumps(config))
    return _tailrace("run", "-c", directory / "config.yaml", "--once", *flags)


def _rate(trial: Trial, count: int, left_in_tube: int) -> float:
    with Beanstalkd() as server, tempfile.TemporaryDirectory() as directory:
        timed = trial(server, Path(directory))
        began = time.monotonic()
        timed()
        seconds = time.monotonic() - began
        out = Path(directory, "out")
        if server.count() != left_in_tube or (out.exists() and out.read_bytes().count(b"\n") != count):
            sys.exit("jobs were lost or repeated")
    return count / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200_000, help="a tenth as many meet the costly regexes")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    jobs = _jobs(options.jobs)
    few = jobs[: len(jobs) // 10]
    trials: dict[str, tuple[Trial, int, int]] = {
        "greenstalk put": (partial(_bare_put, jobs), len(jobs), len(jobs)),
        "sink": (partial(_sink, jobs), len(jobs), len(jobs)),
        "greenstalk reserve and delete": (partial(_bare_take, jobs), len(jobs), 0),
        "source, to a file": (partial(_source, {}, [], jobs), len(jobs), 0),
        "costly regexes, 1 worker": (partial(_source, _COSTLY, ["-w1"], few), len(few), 0),
        "costly regexes, 2 workers": (partial(_source, _COSTLY, ["-w2"], few), len(few), 0),
    }
    runs = [{name: _rate(*trial) for name, trial in trials.items()} for _ in range(options.runs)]
    for name in trials:
        rates = [run[name] for run in runs]
        print(f"{name:32}{statistics.median(rates):9,.0f} jobs/s  ({min(rates):,.0f} to {max(rates):,.0f})")


if __name__ == "__main__":
    main()
