"""The load and the faults. Each runs in a thread of its own, so that they overlap as they would in life."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from random import Random
from threading import Event
from typing import Protocol

from bench.figures import Metric
from bench.logs import SEED
from bench.soak.footprint import Footprint
from bench.soak.reloads import Reloads
from bench.soak.rotation import Application, Logrotate
from bench.trial import Trial

ROTATIONS = Metric("Rotations", ".0f")
KILLS = Metric("Kills", ".0f")
RELOADS = Metric("Reloads", ".0f")
OUTAGES = Metric("Outages", ".0f")

LINES_PER_WRITE = 100
KILLING_ENDS = 0.5  # of the run. One process lives through the rest, as a leak needs time to show
WARM_UP_SECONDS = 2
SAMPLE_SECONDS = 0.2


class Sink(Protocol):
    """A destination that keeps everything, and can be taken away for a while."""

    def arrivals(self) -> Iterator[list[bytes]]:
        """The records that it holds, in batches."""

    def outage(self, number: int) -> AbstractContextManager[None]:
        """`number` counts the outages, so that they can differ in kind."""


class Storm:
    def __init__(
        self, trial: Trial, logrotate: Logrotate, sinks: list[Sink], records: int, rate: int
    ) -> None:
        self.faults: Counter[Metric] = Counter(dict.fromkeys([ROTATIONS, OUTAGES], 0))
        self.footprint = Footprint(trial.logs.directory)
        self._trial, self._sinks, self._records, self._rate = trial, sinks, records, rate
        self._logrotate = logrotate
        self._over = Event()
        self._life = ExitStack()
        self.process = self._life.enter_context(trial.running())

    def run(self, *more: Callable[[], None]) -> None:
        """Write, rotate and interrupt the sinks, with `more` actors beside."""
        # Until it has seen the logs, their generations would count as history from before the first start.
        self._trial.logs.fill(len(self._trial.logs.paths))
        self._trial.await_delivery(self.process)
        actors = [self._write, self._rotate, *more]
        actors += [partial(self._interrupt, number) for number in range(len(self._sinks))]
        with ThreadPoolExecutor(len(actors)) as pool:
            futures = [pool.submit(actor) for actor in actors]
            try:
                wait(futures, return_when=FIRST_EXCEPTION)
            finally:
                self._over.set()
        for future in futures:
            future.result()

    def close(self) -> None:
        self._life.close()

    def _moments(self, name: str, shortest: float, longest: float) -> Iterator[Random]:
        """Yield after each of a seeded series of pauses, until the writing ends."""
        random = Random(f"{SEED} {name}")
        while not self._over.wait(random.uniform(shortest, longest)):
            yield random

    def _write(self) -> None:
        logs, began = self._trial.logs, time.monotonic()
        with closing(Application(logs, self._logrotate.copying)) as application:
            while logs.written < self._records:
                if self._over.wait(began + logs.written / self._rate - time.monotonic()):
                    break
                application.write(LINES_PER_WRITE)
        self._over.set()

    def _rotate(self) -> None:
        for _ in self._moments("rotate", 0.5, 3):
            self._logrotate.rotate()
            self.faults[ROTATIONS] += 1

    def _interrupt(self, sink: int) -> None:
        for number, random in enumerate(self._moments(f"outage {sink}", 4, 8)):
            with self._sinks[sink].outage(number):
                self._over.wait(random.uniform(2, 5))
            self.faults[OUTAGES] += 1

    def reload(self, reloads: Reloads) -> None:
        for random in self._moments("reload", 2, 8):
            reloads.reload(random)
            self.faults[RELOADS] += 1

    def kill_then_watch(self) -> None:
        self.faults[KILLS] = 0
        for random in self._moments("kill", 0.3, 3):
            if self._trial.logs.written > self._records * KILLING_ENDS:
                break
            self.process.check_alive()
            self._life.close()  # with SIGKILL
            self.faults[KILLS] += 1
            self._over.wait(random.choice((0, 0, 1, 4)))  # at times, for several rotations
            self.process = self._life.enter_context(self._trial.running())
        self.watch()

    def watch(self) -> None:
        self._over.wait(WARM_UP_SECONDS)
        self.footprint.sample(self.process)
        while not self._over.wait(SAMPLE_SECONDS):
            self.footprint.sample(self.process)
