"""Run an agent in this process, and turn how it ended into an exit status."""

import asyncio
import glob
import logging
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing

from msgspec.structs import replace

from agent import __version__
from agent.config.schema import STANDARD_STREAM, Config, StdoutConfig
from agent.daemon.agent import Agent
from agent.daemon.auditing import attach_audits
from agent.daemon.logs import start_logging
from agent.daemon.plan import ConfigSource, Plan
from agent.daemon.process import run_loop
from agent.model import RunError
from agent.sources.files.discovery import OwnFiles, Survey
from agent.sources.files.selection import Selection
from agent.sources.stdin import Confirmations
from agent.state.store import Store

log = logging.getLogger("tailrace")


def require_files(config: Config) -> None:
    """For a single pass, a path that leads to no file is a mistake rather than something to wait for."""
    for path in (
        path for stream in config.streams.values() for path in stream.paths if path != STANDARD_STREAM
    ):
        survey = Survey(Selection([path], []), {}, OwnFiles())
        if not survey.errors and not any(sighting.matched for sighting in survey.sightings.values()):
            reason = next(iter(survey.passed_over.values()), None)
            hint = (
                f"name its files, as in {path.rstrip('/')}/*"
                if reason == "is a directory"
                else "pipe it to -"
            )
            raise RunError(f"{path}: {reason}; {hint}" if reason else f"{path}: no such file")


def set_deliveries_apart(config: Config) -> tuple[Config, dict[str, list[str]]]:
    """By stream, the Omniture archives and manifests; and a configuration that tails none of their files."""
    streams, deliveries = dict(config.streams), {}
    for name, stream in config.streams.items():
        if stream.format == "omniture":
            from agent.sources.omniture.source import find_deliveries

            paths = [path for pattern in stream.paths for path in sorted(glob.glob(pattern, recursive=True))]
            try:
                deliveries[name], covered = find_deliveries(paths)
            except OSError as error:
                raise RunError(str(error)) from None
            streams[name] = replace(stream, exclude=(*stream.exclude, *map(glob.escape, covered)))
    return replace(config, streams=streams), deliveries


def open_deliveries(agent: Agent, deliveries: Mapping[str, Sequence[str]]) -> None:
    for name, paths in deliveries.items():
        from agent.sources.omniture.source import DeliverySource

        rules = agent.plan.streams[name].rules
        agent.add_source(DeliverySource(name, paths, rules, agent.outlets[name], agent.store))


def launch(
    config: Config,
    *,
    timeout: float | None,
    log_level: int,
    workers: int = 0,
    confirm: bool = False,
    source: ConfigSource | None = None,
    deliveries: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """With a `timeout`, ship what is there; without, run until a signal."""
    start_logging(log_level, config.log_format)
    plan = Plan(config)
    if workers and not plan.queues_only().streams:
        log.warning("-w has no effect: workers serve Beanstalk streams, and there are none")

    def open_sources(agent: Agent) -> None:
        attach_audits(agent)
        confirmations = Confirmations() if confirm else None
        agent.open_logs(follow=timeout is None, confirmations=confirmations)
        open_deliveries(agent, deliveries or {})
        if workers:
            from agent.daemon.worker_messages import Orders
            from agent.daemon.workers import WorkerPool

            agent.hire = lambda config: WorkerPool(
                workers, Orders(config, timeout, log_level), agent.paused, agent.viewers
            )
        agent.open_queues()
        if timeout is None or any(stream.singer for stream in config.streams.values()):
            from agent.daemon.deciders import Deciders

            agent.on_tick.append(Deciders(agent).apply)  # the first tick comes before the first read

    with closing(Store(config.state_dir)) as store:
        agent = run_agent(plan, store, timeout, open_sources, source)
    is_pass = timeout is not None or agent.plan.config.drain_on_stop
    if problems := shortcomings(agent, is_one_pass=is_pass):
        raise RunError("\n".join(problems))


def shortcomings(agent: Agent, *, is_one_pass: bool) -> list[str]:
    """The reasons for an agent that has stopped to exit with a failure."""
    problems = outcome(agent) if is_one_pass else []
    if agent.workers and not is_one_pass:
        problems += agent.workers.problems()
    if agent.dead_letters.count and not agent.plan.config.state_dir:
        problems.append(
            f"{agent.dead_letters.count} records could not be sent; see {agent.dead_letters.location}"
        )
    return problems


def run_agent(
    plan: Plan,
    store: Store,
    timeout: float | None,
    open_sources: Callable[[Agent], None],
    source: ConfigSource | None = None,
) -> Agent:
    async def serve(agent: Agent) -> None:
        from agent.daemon.service import attach_services

        notifier = await attach_services(agent, source)
        open_sources(agent)
        log.info("version %s started: %d streams, %d lanes", __version__, len(plan.streams), len(plan.lanes))
        notifier.ready()
        await agent.run()

    async def pass_once(agent: Agent, timeout: float) -> None:
        open_sources(agent)
        agent.finish(timeout)
        with ExitStack() as stack:
            if _wants_progress_bar(plan):
                from agent.daemon.progress import ProgressBar

                agent.on_tick.append(stack.enter_context(closing(ProgressBar(agent))).update)
            await agent.run()

    async def main() -> Agent:
        agent = Agent(plan, store)
        for number in signal.SIGTERM, signal.SIGINT:
            asyncio.get_running_loop().add_signal_handler(number, agent.stop)
        await (serve(agent) if timeout is None else pass_once(agent, timeout))
        return agent

    return run_loop(main())


def outcome(agent: Agent) -> list[str]:
    """What kept a single pass from delivering everything."""
    problems = [problem for source in agent.sources for problem in source.problems()]
    if not agent.delivered_all:
        causes = [
            line for lane in agent.lanes.values() if not lane.settled for line in lane.health.troubles.lines()
        ]
        problems.append("; ".join(["some records are left unsent", *causes]))
    return problems + agent.store.troubles.lines()


def _wants_progress_bar(plan: Plan) -> bool:
    prints_records = (
        any(isinstance(sink, StdoutConfig) for sink in plan.lanes.values()) and sys.stdout.isatty()
    )
    return sys.stderr.isatty() and not prints_records
