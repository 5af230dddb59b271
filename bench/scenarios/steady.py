"""The share of a core that a shipper takes while files grow at a fixed rate, or not at all."""

import time
from dataclasses import dataclass
from itertools import cycle

from bench.errors import TrialFailed
from bench.figures import PEAK_MEMORY, Figures, Metric
from bench.logs import Logs
from bench.scenarios.live import Live
from bench.trial import Scale, Trial

CORE_SHARE = Metric("CPU (% of a core)", ".2f", compared=True)
TICK_SECONDS = 0.001
LATE_SECONDS = 1


@dataclass(frozen=True)
class Steady(Live):
    rate: int  # records a second, over all the busy files
    busy_files: int

    def measure(self, trial: Trial, scale: Scale) -> Figures:
        with self.caught_up(trial) as process:
            cpu_before, began = process.cpu_seconds(), time.monotonic()
            if self.rate:
                self._write(trial.logs, scale.seconds)
            else:
                time.sleep(scale.seconds)
            trial.await_delivery(process)
            share = (process.cpu_seconds() - cpu_before) / (time.monotonic() - began)
            return {CORE_SHARE: share * 100, PEAK_MEMORY: process.peak_megabytes()}

    def _write(self, logs: Logs, seconds: float) -> None:
        """One write for each record, as applications log, to each busy file in turn."""
        began = time.monotonic()
        busy = cycle(logs.paths[: self.busy_files])
        for number in range(round(self.rate * seconds)):
            early = began + number / self.rate - time.monotonic()
            if early > 0:
                time.sleep(max(early, TICK_SECONDS))
            elif early < -LATE_SECONDS:
                raise TrialFailed(f"the runner could not write {self.rate:,} records a second")
            logs.append(next(busy), 1)
