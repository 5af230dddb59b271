"""The time from appending a line on a quiet shipper until a consumer has it."""

import time
from contextlib import closing
from dataclasses import dataclass
from random import Random
from statistics import median, quantiles

from bench.destinations.kafka import KafkaTopic
from bench.destinations.kafka_probe import KafkaProbe
from bench.figures import Figures, Metric
from bench.logs import SEED, Logs
from bench.scenarios.live import Live
from bench.trial import Scale, Trial

P50 = Metric("p50 (ms)", ".2f")
P99 = Metric("p99 (ms)", ".2f", compared=True)
RESOLUTION = Metric("Consumer's poll (ms)", ".2f")
PAUSE_SECONDS = 0.00005  # between fetches, to leave the cores to the shipper
GRACE_SECONDS = 10


@dataclass(frozen=True)
class Latency(Live):
    """Needs one file and one partition, so that a record's offset is its serial number."""

    rate: int

    def measure(self, trial: Trial, scale: Scale) -> Figures:
        assert isinstance(trial.destination, KafkaTopic)
        count = round(self.rate * scale.seconds)
        with self.caught_up(trial, urgent=True) as process, closing(KafkaProbe(trial.destination)) as probe:
            delays, polls = self._time_records(trial.logs, probe, count)
            if len(delays) < count:
                raise process.failure(f"only {len(delays)} of {count} records arrived in time")
        return {
            P50: median(delays) * 1000,
            P99: quantiles(delays, n=100, method="inclusive")[98] * 1000,
            RESOLUTION: median(polls) * 1000,
        }

    def _time_records(self, logs: Logs, probe: KafkaProbe, count: int) -> tuple[list[float], list[float]]:
        """Appends keep to their schedule however late the shipper is, so a stall counts against each."""
        random, first, began = Random(SEED), logs.written, time.monotonic()
        # Jittered, or they could fall in step with a shipper's timer.
        schedule = [began + (number + random.random() / 2) / self.rate for number in range(count)]
        appended: list[float] = []
        delays: list[float] = []
        polls: list[float] = []
        while len(delays) < count and (now := time.monotonic()) < schedule[-1] + GRACE_SECONDS:
            if len(appended) < count and now >= schedule[len(appended)]:
                appended.append(now)
                logs.append(logs.paths[0], 1)
            elif len(delays) == len(appended):
                time.sleep(schedule[len(appended)] - now)
            else:
                time.sleep(PAUSE_SECONDS)
                arrived = probe.fetch(first + len(delays)) - first
                seen = time.monotonic()
                delays += [seen - moment for moment in appended[len(delays) : arrived]]
                polls.append(seen - now)
        return delays, polls
