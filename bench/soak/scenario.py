"""Run the storm, let the shipper catch up, and account for every line in Kafka."""

import time
from contextlib import closing
from dataclasses import dataclass

from bench.destinations.durable_kafka import DurableTopic
from bench.figures import Figures, Metric
from bench.logs import Logs
from bench.process import Process
from bench.soak.account import Account, Disk
from bench.soak.audit import verify_audit, with_audit
from bench.soak.rotation import Logrotate
from bench.soak.storm import Storm
from bench.trial import POLL_SECONDS, Scale, Trial

WRITTEN = Metric("Lines", ",.0f")
DESTROYED = Metric("Destroyed by logrotate", ",.0f")
RESCUED = Metric("Of those, delivered", ",.0f")
LOST = Metric("Lost", ",.0f")
REPEATS = Metric("Repeats", ",.0f")
GENERATIONS = 1000  # all, since a dead agent cannot save what is deleted
SILENCE_SECONDS = 30  # after which a line that has not arrived is lost


@dataclass(frozen=True)
class Soak:
    records: int
    rate: int  # records a second, over all the logs

    def prepare(self, logs: Logs, scale: Scale) -> None:
        """Trials share nothing: each writes its own records."""

    def measure(self, trial: Trial, scale: Scale) -> Figures:
        topic = trial.destination
        assert isinstance(topic, DurableTopic)
        trial = with_audit(trial)
        trial.logs.clear()
        logrotate = Logrotate(trial.logs, trial.directory, GENERATIONS)
        with closing(Storm(trial, logrotate, [topic], scale.records or self.records, self.rate)) as storm:
            storm.run(storm.kill_then_watch)
            disk = Disk(trial.logs, logrotate.deleted)
            account = _await_all(topic, disk, storm.process)
            storm.process.stop()
        account.enter(topic.arrivals())  # for the last repeats
        return {
            WRITTEN: trial.logs.written,
            **storm.faults,
            DESTROYED: disk.destroyed,
            RESCUED: account.rescued,
            LOST: account.missing,
            REPEATS: account.repeats,
            **verify_audit(trial, disk.destroyed),
            **storm.footprint.figures(),
        }


def _await_all(topic: DurableTopic, disk: Disk, process: Process) -> Account:
    account, progressed = Account(disk), time.monotonic()
    while missing := account.missing:
        process.check_alive()
        account.enter(topic.arrivals())
        if account.missing < missing:
            progressed = time.monotonic()
        elif time.monotonic() - progressed > SILENCE_SECONDS:
            raise process.failure(account.describe_loss())
        time.sleep(POLL_SECONDS)
    return account
