"""Ship files that are already written, as fast as possible."""

import time
from dataclasses import dataclass

from bench.figures import PEAK_MEMORY, Figures, Metric
from bench.logs import Logs
from bench.trial import Scale, Trial

CPU_PER_RECORD = Metric("CPU per record (µs)", ".2f", compared=True)
RECORD_RATE = Metric("Records/s", ",.0f")
CPU_BYTE_RATE = Metric("Payload MB per CPU-second", ".0f")
BYTE_RATE = Metric("MB/s", ".0f")


@dataclass(frozen=True)
class Backlog:
    records: int = 5_000_000

    def prepare(self, logs: Logs, scale: Scale) -> None:
        logs.fill(scale.records or self.records)

    def measure(self, trial: Trial, scale: Scale) -> Figures:
        logs = trial.logs
        with trial.running() as process:
            for each in trial.by_destination():
                each.await_delivery(process, all_but=trial.open_events)  # a timer says nothing about speed
            elapsed = time.monotonic() - process.started
            for each in trial.by_destination():
                each.await_delivery(process, all_but=trial.excused)
            memory = process.peak_megabytes()
            cpu = process.stop()
        figures = {
            CPU_PER_RECORD: cpu / logs.written * 1e6,
            RECORD_RATE: logs.written / elapsed,
            BYTE_RATE: sum(path.stat().st_size for path in logs.paths) / elapsed / 1e6,
            PEAK_MEMORY: memory,
        }
        if trial.processing.format == "thrift":
            figures[CPU_BYTE_RATE] = logs.written * len(logs.record(0)) / cpu / 1e6
        return figures
