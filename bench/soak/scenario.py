"""Run the storm, let the shipper catch up, and account for every line in every sink."""

import time
from contextlib import closing
from dataclasses import dataclass

from bench.destinations import Durable
from bench.figures import Figures, Metric
from bench.logs import Logs
from bench.process import Process
from bench.soak.account import Account, Disk
from bench.soak.audit import verify_audit, with_audit
from bench.soak.storm import Storm
from bench.trial import POLL_SECONDS, Scale, Trial

WRITTEN = Metric("Lines", ",.0f")
DESTROYED = Metric("Destroyed by logrotate", ",.0f")
RESCUED = Metric("Of those, delivered", ",.0f")
LOST = Metric("Lost", ",.0f")
REPEATS = Metric("Repeats", ",.0f")
SILENCE_SECONDS = 30  # after which a line that has not arrived is lost


@dataclass(frozen=True)
class Soak:
    records: int
    rate: int  # records a second, over all the logs

    def prepare(self, logs: Logs, scale: Scale) -> None:
        """Trials share nothing: each writes its own records."""

    def measure(self, trial: Trial, scale: Scale) -> Figures:
        sinks = [sink for sink in (trial.destination, *trial.others) if isinstance(sink, Durable)]
        assert len(sinks) == 1 + len(trial.others)
        trial = with_audit(trial)
        trial.logs.clear()
        with closing(Storm(trial, sinks, scale.records or self.records, self.rate)) as storm:
            storm.run()
            disk = Disk(trial.logs)
            accounts = [_await_all(sink, disk, storm.process) for sink in sinks]
            storm.process.stop()
        for sink, account in zip(sinks, accounts):
            _read_back(sink, account)  # for the last repeats
        return {
            WRITTEN: trial.logs.written,
            **storm.faults,
            DESTROYED: disk.destroyed,
            RESCUED: min(account.rescued for account in accounts),
            LOST: max(account.missing for account in accounts),
            REPEATS: max(account.repeats for account in accounts),
            **verify_audit(trial, disk.destroyed),
            **storm.footprint.figures(),
        }


def _read_back(sink: Durable, account: Account) -> None:
    for values in sink.arrivals():
        account.enter(values)


def _await_all(sink: Durable, disk: Disk, process: Process) -> Account:
    account, progressed = Account(disk), time.monotonic()
    while missing := account.missing:
        process.check_alive()
        _read_back(sink, account)
        if account.missing < missing:
            progressed = time.monotonic()
        elif time.monotonic() - progressed > SILENCE_SECONDS:
            raise process.failure(account.describe_loss())
        time.sleep(POLL_SECONDS)
    return account
