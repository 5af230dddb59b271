"""Peak memory with a large backlog while the broker is down, and while catching up afterwards."""

import time
from dataclasses import dataclass

from bench.destinations.kafka import KafkaTopic
from bench.figures import Figures, Metric
from bench.logs import Logs
from bench.trial import Scale, Trial

MEMORY_WHILE_DOWN = Metric("Peak memory while down (MB)", ".0f", compared=True)
MEMORY_OVERALL = Metric("With the catch-up (MB)", ".0f")


@dataclass(frozen=True)
class Outage:
    backlog_bytes: int

    def prepare(self, logs: Logs, scale: Scale) -> None:
        logs.fill(scale.records or round(self.backlog_bytes / logs.mean_record_bytes))

    def measure(self, trial: Trial, scale: Scale) -> Figures:
        assert isinstance(trial.destination, KafkaTopic)
        trial.destination.cluster.down()
        with trial.running() as process:
            time.sleep(scale.seconds)
            while_down = process.peak_megabytes()
            trial.destination.cluster.up()
            trial.await_delivery(process)
            overall = process.peak_megabytes()
            process.stop()
        return {MEMORY_WHILE_DOWN: while_down, MEMORY_OVERALL: overall}
