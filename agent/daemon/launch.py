"""Run an agent in this process, and turn how it ended into an exit status."""

import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing

from msgspec.structs import replace

from agent import __version__
from agent.config.schema import STANDARD_STREAM, Config, StdoutConfig
from agent.daemon.agent import Agent
from agent.daemon.logs import start_logging
from agent.daemon.plan import Plan
from agent.daemon.process import run_loop
from agent.model import RunError
from agent.sources.files.discovery import OwnFiles, Survey
from agent.sources.files.globs import Selection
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


def launch(
    config: Config, *, timeout: float | None, log_level: int, workers: int = 0, confirm: bool = False
) -> None:
    """With a `timeout`, ship what is there; without, run until a signal."""
    start_logging(log_level)
    plan = Plan(config)
    queues = {name: stream for name, stream in config.streams.items() if stream.beanstalk}
    if workers and not queues:
        log.warning("-w has no effect: workers serve Beanstalk streams, and there are none")

    def open_sources(agent: Agent) -> None:
        confirmations = Confirmations() if confirm else None
        agent.open_logs(follow=timeout is None, confirmations=confirmations)
        if workers and queues:
            from agent.daemon.workers import Orders, WorkerPool

            agent.employ(WorkerPool(workers, Orders(replace(config, streams=queues), timeout, log_level)))
        else:
            agent.open_queues()

    with closing(Store(config.state_dir)) as store:
        agent = run_agent(plan, store, timeout, open_sources)
    if problems := shortcomings(agent, is_one_pass=timeout is not None):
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
    plan: Plan, store: Store, timeout: float | None, open_sources: Callable[[Agent], None]
) -> Agent:
    async def main() -> Agent:
        agent = Agent(plan, store)
        open_sources(agent)
        with ExitStack() as stack:
            if timeout is None:
                log.info(
                    "version %s started: %d streams, %d lanes",
                    __version__,
                    len(plan.streams),
                    len(plan.lanes),
                )
            else:
                agent.finish(timeout)
                if _wants_progress_bar(plan):
                    from agent.daemon.progress import ProgressBar

                    agent.on_tick.append(stack.enter_context(closing(ProgressBar(agent))).update)
            await agent.run()
        return agent

    return run_loop(main())


def outcome(agent: Agent) -> list[str]:
    """What kept a single pass from delivering everything."""
    problems = [problem for source in agent.sources for problem in source.problems()]
    if not agent.delivered_all:
        causes = [line for lane in agent.lanes.values() if not lane.settled for line in lane.troubles.lines()]
        problems.append("; ".join(["some records are left unsent", *causes]))
    return problems + agent.store.troubles.lines()


def _wants_progress_bar(plan: Plan) -> bool:
    prints_records = (
        any(isinstance(sink, StdoutConfig) for sink in plan.lanes.values()) and sys.stdout.isatty()
    )
    return sys.stderr.isatty() and not prints_records
