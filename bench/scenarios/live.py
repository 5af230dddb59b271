"""The start of a scenario that writes while the shipper runs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench.logs import Logs
from bench.process import Process
from bench.trial import Scale, Trial

SETTLE_SECONDS = 2


class Live:
    def prepare(self, logs: Logs, scale: Scale) -> None:
        """Trials share nothing: each writes its own records."""

    @contextmanager
    def caught_up(self, trial: Trial, *, urgent: bool = False) -> Iterator[Process]:
        """A shipper that has delivered one record from every file, and so is known to be following all."""
        trial.logs.clear()
        trial.logs.fill(len(trial.logs.paths))
        with trial.running(urgent=urgent) as process:
            trial.await_delivery(process)
            time.sleep(SETTLE_SECONDS)  # saving the first offsets belongs to start-up
            yield process
            process.stop()
