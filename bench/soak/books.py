"""Whether the agent's own counters, in `status` and in its metrics, agree with what was written."""

import json
import subprocess
import time
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from bench.errors import TrialFailed
from bench.soak.config import command
from bench.trial import STALL_SECONDS, Trial
from tests.servers.prometheus import get

METRICS_AGE_SECONDS = 5  # for which the agent may reuse a scrape

Status = dict[str, Any]


def status(trial: Trial) -> Status:
    done = subprocess.run(command(trial, "status"), capture_output=True, text=True)
    if not done.stdout or not (found := json.loads(done.stdout))["process"]:
        raise TrialFailed(f"status found no running agent: {done.stderr}")
    return dict(found)


def await_catching_up(trial: Trial) -> None:
    least, progressed = float("inf"), time.monotonic()
    while True:
        time.sleep(1)
        (stream,) = status(trial)["streams"].values()
        lags = {sink: flow["lag_bytes"] for sink, flow in stream["flows"].items()}
        if not (lag := sum(lags.values())):
            return
        if lag < least:
            least, progressed = lag, time.monotonic()
        elif time.monotonic() - progressed > STALL_SECONDS:
            raise TrialFailed(f"stalled with these bytes unsent: {lags}")


def check_books(trial: Trial, sinks: list[str], metrics_address: str) -> int:
    """Of an agent that has caught up, and has run from the first line on. Returns its failed attempts."""
    time.sleep(METRICS_AGE_SECONDS)
    logs, found, metrics = trial.logs, status(trial), _scrape(metrics_address)
    (stream,) = found["streams"].values()
    written = {"records": logs.written, "bytes": sum(len(logs.record(n)) + 1 for n in range(logs.written))}
    for sink in sinks:
        for unit, total in written.items():
            expected = {"read": total, "delivered": total, "filtered": 0, "dead_lettered": 0}
            scraped = {entry: metrics.get((f"tailrace_{entry}_{unit}_total", sink)) for entry in expected}
            for source, books in ("status", stream["flows"][sink][unit]), ("/metrics", scraped):
                if books != expected:
                    raise TrialFailed(f"{total:,} {unit} were written, and for {sink} {source} has {books}")
        if not found["lanes"][sink]["errors"]:
            raise TrialFailed(f"the outages of {sink} made no attempt fail")
    leftovers = {
        **{key: found[key] for key in ("spool_bytes", "dead_letter_bytes", "state_problem")},
        **{key: stream[key] for key in ("pinned_bytes", "problems")},
        **{f"lost_bytes ({cause})": size for cause, size in stream["lost_bytes"].items()},
        **{f"a problem of {sink}": lane["problem"] for sink, lane in found["lanes"].items()},
    }
    if leftovers := {key: value for key, value in leftovers.items() if value}:
        raise TrialFailed(f"at the end, status shows {leftovers}")
    return sum(lane["errors"] for lane in found["lanes"].values())


def _scrape(address: str) -> dict[tuple[str, str | None], float]:
    """By name and sink."""
    families = text_string_to_metric_families(get(address, "/metrics")[1])
    return {
        (each.name, each.labels.get("sink")): each.value for family in families for each in family.samples
    }
