"""A sink's rate on a backlog when it is alone, beside a second sink, and beside one that is down."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bench.destinations.kafka import KafkaTopic
from bench.figures import PEAK_MEMORY, Figures, Metric
from bench.logs import Logs
from bench.process import Process
from bench.trial import Scale, Trial

ALONE = Metric("Alone (records/s)", ",.0f")
BOTH_UP = Metric("Both up", ",.0f")
ONE_DOWN = Metric("Other down", ",.0f")
SHARE_OF_BOTH_UP = Metric("Share of both up", ".0%")
SHARE_OF_ALONE = Metric("Share of alone", ".0%")
PARTITIONS = 4


@dataclass(frozen=True)
class OneSinkDown:
    backlog_bytes: int

    def prepare(self, logs: Logs, scale: Scale) -> None:
        logs.fill(scale.records or round(self.backlog_bytes / logs.mean_record_bytes))

    def measure(self, trial: Trial, scale: Scale) -> Figures:
        with _afresh(trial) as single, single.running() as process:
            alone = _rate(single, process)
            process.stop()
            single.check_exactly_once()

        with _afresh(trial) as first, closing(KafkaTopic(PARTITIONS)) as other:
            with replace(first, others=(other,)).running() as process:
                both_up = _rate(first, process)
                _finish(replace(first, destination=other), process)
            first.check_exactly_once()

        with closing(KafkaTopic(PARTITIONS)) as other:
            other.cluster.down()
            with replace(trial, others=(other,)).running() as process:
                one_down = _rate(trial, process)
                memory = process.peak_megabytes()
                other.cluster.up()
                _finish(replace(trial, destination=other), process)

        return {
            ALONE: alone,
            BOTH_UP: both_up,
            ONE_DOWN: one_down,
            SHARE_OF_BOTH_UP: one_down / both_up,
            SHARE_OF_ALONE: one_down / alone,
            PEAK_MEMORY: memory,
        }


@contextmanager
def _afresh(trial: Trial) -> Iterator[Trial]:
    """The same logs, with a new broker and empty state."""
    with tempfile.TemporaryDirectory(dir=trial.directory) as path, closing(KafkaTopic(PARTITIONS)) as topic:
        yield replace(trial, destination=topic, directory=Path(path))


def _rate(trial: Trial, process: Process) -> float:
    trial.await_delivery(process)
    return trial.logs.written / (time.monotonic() - process.started)


def _finish(trial: Trial, process: Process) -> None:
    trial.await_delivery(process)
    process.stop()
    trial.check_exactly_once()
