"""One process feeds a sink of every kind through rotations, reloads and outages. Then all is counted."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

from bench.destinations.durable_kafka import DurableTopic
from bench.destinations.mounted import MountedArchive, MountedFile
from bench.destinations.search_index import SearchIndex
from bench.destinations.tube import Tube
from bench.errors import TrialFailed
from bench.figures import Figures, Metric
from bench.soak.account import Account, Disk
from bench.soak.audit import VERIFIED, verify_audit, with_audit
from bench.soak.books import await_catching_up, check_books
from bench.soak.config import Config, amended
from bench.soak.reloads import Reloads, agent_log
from bench.soak.rotation import Logrotate
from bench.soak.scenario import LOST, WRITTEN, Soak
from bench.soak.storm import Sink, Storm
from bench.trial import Scale, Trial
from tests.servers.programs import reserve_port

FAILED_ATTEMPTS = Metric("Failed attempts", ",.0f")
GENERATIONS = 5  # so few that logrotate deletes some before a sink that is away has them

OTHER_SINKS = {"elasticsearch": SearchIndex, "beanstalk": Tube, "boom": MountedArchive, "file": MountedFile}
ONE_COPY = "elasticsearch", "boom"


@dataclass(frozen=True)
class AllSinksSoak(Soak):
    def measure(self, trial: Trial, scale: Scale) -> Figures:
        assert isinstance(trial.destination, DurableTopic)
        with ExitStack() as stack:
            others = {name: stack.enter_context(closing(make())) for name, make in OTHER_SINKS.items()}
            sinks: dict[str, Sink] = {"kafka": trial.destination, **others}
            http = f"127.0.0.1:{stack.enter_context(reserve_port()).getsockname()[1]}"
            settings = {name: sink.settings for name, sink in others.items()}
            trial = with_audit(amended(trial, partial(_add_sinks, settings, http)))
            trial.logs.clear()
            logrotate = Logrotate(trial.logs, trial.directory, GENERATIONS, spares_lines=True)
            records = scale.records or self.records
            with closing(Storm(trial, logrotate, list(sinks.values()), records, self.rate)) as storm:
                storm.run(storm.watch, partial(storm.reload, Reloads(trial)))
                await_catching_up(trial)
                failed_attempts = check_books(trial, list(sinks), http)
                storm.process.stop()
            if "Traceback" in (log := agent_log(trial)):
                raise TrialFailed(f"the agent logged a fault\n{log[log.index('Traceback') :][:3000]}")
            disk = Disk(trial.logs, logrotate.deleted)
            if disk.destroyed:
                raise TrialFailed(f"logrotate destroyed {disk.destroyed:,} lines")
            accounts = {name: _account(name, sink, disk) for name, sink in sinks.items()}
        return {
            WRITTEN: trial.logs.written,
            **storm.faults,
            FAILED_ATTEMPTS: failed_attempts,
            LOST: max(account.missing for account in accounts.values()),
            **{Metric(f"Repeats: {name}", ",.0f"): account.repeats for name, account in accounts.items()},
            VERIFIED: verify_audit(trial, destroyed_lines=0)[VERIFIED],
            **storm.footprint.figures(bounded_generations=True),
        }


def _add_sinks(settings: dict[str, Config], http: str, config: Config) -> None:
    (kafka,), (stream,) = config["sinks"].values(), config["streams"].values()
    config.update(sinks={"kafka": kafka, **settings}, http=http)
    stream["sinks"] = list(config["sinks"])


def _account(name: str, sink: Sink, disk: Disk) -> Account:
    account = Account(disk)
    try:
        account.enter(sink.arrivals())
    except TrialFailed as failure:
        raise TrialFailed(f"{name}: {failure}") from None
    if account.missing:
        raise TrialFailed(f"{name} {account.describe_loss()}")
    if account.repeats and name in ONE_COPY:
        raise TrialFailed(f"{name} holds {account.repeats:,} second copies")
    return account
