"""One run of one shipper on one workload."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from bench.destinations import Destination
from bench.destinations.kafka import KafkaTopic
from bench.errors import TrialFailed
from bench.figures import Figures
from bench.job import Job, Processing
from bench.logs import Logs, Sample
from bench.process import Process
from bench.samples import access_line
from bench.shippers import Shipper
from bench.verify import verify

STALL_SECONDS = 90  # longer than any shipper's wait between retries
POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Scale:
    records: int | None  # None leaves the size of a backlog to its scenario
    seconds: float


class Scenario(Protocol):
    """How the load is applied, and what is measured."""

    def prepare(self, logs: Logs, scale: Scale) -> None:
        """Write what all the trials share."""

    def measure(self, trial: "Trial", scale: Scale) -> Figures: ...


@dataclass(frozen=True)
class Workload:
    description: str
    scenario: Scenario
    processing: Processing = field(default_factory=Processing)
    sample: Sample = access_line
    files: int = 1
    keys: int = 0  # distinct ones, in Thrift logs
    destination: Callable[[int], Destination] = KafkaTopic  # is given `partitions`
    others: tuple[Callable[[int], Destination], ...] = ()  # more sinks, which each get every record too
    partitions: int = 4
    has_peers: bool = True
    exactly_once: bool = True  # if not, the scenario checks what arrived


@dataclass(frozen=True)
class Trial:
    shipper: Shipper
    processing: Processing
    logs: Logs
    destination: Destination
    directory: Path
    others: tuple[Destination, ...] = ()

    @contextmanager
    def running(self, *, urgent: bool = False) -> Iterator[Process]:
        job = Job(self.logs.glob, self.processing, self.destination, self.directory, urgent, self.others)
        with closing(Process(self.shipper.command(job), self.directory)) as process:
            yield process

    def by_destination(self) -> list["Trial"]:
        return [replace(self, destination=each, others=()) for each in (self.destination, *self.others)]

    @property
    def open_events(self) -> int:
        """The last multiline record of each file, which only a timer can close."""
        return len(self.logs.paths) if self.processing.multiline_start else 0

    @property
    def excused(self) -> int:
        return self.open_events if self.shipper.holds_last_event else 0

    def await_delivery(self, process: Process, *, all_but: int = 0) -> None:
        received, progressed = 0, time.monotonic()
        while (now_received := self.destination.count()) < self.logs.written - all_but:
            process.check_alive()
            if now_received > received:
                received, progressed = now_received, time.monotonic()
            elif time.monotonic() - progressed > STALL_SECONDS:
                raise process.failure(f"stalled at {received:,} of {self.logs.written:,} records")
            time.sleep(POLL_SECONDS)

    def check_exactly_once(self) -> None:
        count = self.destination.count()
        if not self.logs.written - self.excused <= count <= self.logs.written:
            raise TrialFailed(f"{count:,} records arrived for {self.logs.written:,} written")
        verify(self.destination.retained(), self.logs, self.processing, self.shipper.is_peer)


def run_trial(shipper: Shipper, workload: Workload, logs: Logs, scale: Scale) -> Figures:
    processing = replace(workload.processing, redact=()) if shipper.is_peer else workload.processing
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="tailrace-trial-"))
        first, *others = (
            stack.enter_context(closing(make(workload.partitions)))
            for make in (workload.destination, *workload.others)
        )
        trial = Trial(shipper, processing, logs, first, Path(directory), tuple(others))
        figures = workload.scenario.measure(trial, scale)
        for each in trial.by_destination() if workload.exactly_once else ():
            each.check_exactly_once()
        return figures
