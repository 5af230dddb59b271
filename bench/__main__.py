"""Run seeded workloads through Tailrace and its peers, and print the figures as Markdown."""

import argparse
import compileall
import os
import platform
import resource
import signal
import sys
import tempfile
from pathlib import Path

import agent
from bench.errors import TrialFailed, Unsupported
from bench.logs import Logs
from bench.report import OURS, Results, summary, table
from bench.shippers import SHIPPERS, Shipper
from bench.soak.workloads import SOAKS
from bench.trial import Scale, Workload, run_trial
from bench.workloads import WORKLOADS

FAILED = "FAILED"


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:17}{workload.description}" for name, workload in WORKLOADS.items())
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog=f"workloads:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="default: all but the soaks")
    add("--records", type=positive, metavar="N", help="size of a backlog (default: the workload's own)")
    add("--seconds", type=positive, default=20, metavar="N", help="length of a timed scenario (default: 20)")
    add("--runs", type=positive, default=3, metavar="N", help="report the median of N runs (default: 3)")
    add("--shippers", nargs="+", choices=SHIPPERS, help="default: all that are installed")
    arguments = parser.parse_args()
    for name in arguments.workloads:
        if name not in WORKLOADS:
            parser.error(f"unknown workload {name}: choose from {', '.join(WORKLOADS)}")
    installed = [name for name, shipper in SHIPPERS.items() if shipper.program]
    for name in arguments.shippers or ["tailrace"]:
        if name not in installed:
            parser.error(f"{name} is not on PATH")
    arguments.shippers = arguments.shippers or installed
    return arguments


def compare(workload: Workload, shippers: dict[str, Shipper], scale: Scale, runs: int) -> Results:
    results: Results = {name: [] for name in shippers}
    with tempfile.TemporaryDirectory(prefix="tailrace-bench-") as directory:
        logs = Logs(
            Path(directory).resolve() / "logs",
            workload.sample,
            workload.files,
            workload.processing.is_container,
            workload.keys if workload.processing.format == "thrift" else None,
        )
        workload.scenario.prepare(logs, scale)
        os.sync()  # or the write-back of the logs would slow whichever shipper goes first
        # Shippers take turns, so that a change in the machine's speed falls on all alike.
        for run in range(1, runs + 1):
            for name, shipper in shippers.items():
                if isinstance(figures := results[name], str):
                    continue
                print(f"{name}, run {run} of {runs}", file=sys.stderr)
                try:
                    figures.append(run_trial(shipper, workload, logs, scale))
                except Unsupported as reason:
                    results[name] = f"not run, {reason}"
                except TrialFailed as failure:
                    print(f"{name}: {failure}", file=sys.stderr)
                    results[name] = f"{FAILED}, {str(failure).splitlines()[0]}"
    return results


def main() -> int:
    arguments = parse_arguments()
    shippers = {name: SHIPPERS[name] for name in arguments.shippers}
    scale = Scale(arguments.records, arguments.seconds)
    # Shippers run in sessions of their own, and would outlive a runner that did not unwind.
    for ending in signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    # The peers hold every file open, and the usual soft limit is 1,024.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    # As pip does for an installed copy. Where Python may not write bytecode, each start would compile it.
    compileall.compile_dir(Path(agent.__file__).parent, quiet=2)

    versions = ", ".join(f"{name} {shipper.version()}" for name, shipper in shippers.items())
    machine = f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
    sizes = f"--runs {arguments.runs} --seconds {scale.seconds}"
    sizes += f" --records {scale.records}" if scale.records else ""
    print(f"{versions}; {machine}; `{sizes}`", flush=True)
    done: dict[str, Results] = {}
    for name in arguments.workloads or [name for name in WORKLOADS if name not in SOAKS]:
        workload = WORKLOADS[name]
        entrants = shippers if workload.has_peers else {OURS: SHIPPERS[OURS]}
        done[name] = compare(workload, entrants, scale, arguments.runs)
        print(f"\n### {name}: {workload.description}\n\n{table(done[name])}", flush=True)
    if overview := summary(done, list(shippers)):
        print(f"\n### CPU per record (µs)\n\n{overview}")
    outcomes = (outcome for results in done.values() for outcome in results.values())
    return int(any(isinstance(outcome, str) and outcome.startswith(FAILED) for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
