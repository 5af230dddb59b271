"""`parse`: one stream's pipeline, from a given file to standard output."""

import logging
from collections.abc import Iterator

from msgspec.structs import replace

from agent.chunkers.processor import Processor
from agent.config.flags import as_glob
from agent.config.schema import Config, StdoutConfig
from agent.config.singer_options import SingerConfig
from agent.config.values import suggest
from agent.daemon.agent import Agent
from agent.daemon.launch import open_deliveries, outcome, require_files, run_agent, set_deliveries_apart
from agent.daemon.logs import start_logging
from agent.daemon.plan import Plan
from agent.model import ConfigError, RunError
from agent.state.store import Store

_NOTES = {
    "filtered": "left out by keep, drop or sample, or blank",
    "dead_lettered": "could not be made records",
    "malformed": "not in the stream's format",
    "undecodable": "with bytes that are not UTF-8",
    "unconverted": "captures that did not convert",
    "cut_off": "cut off by the step limit",
}


def parse_file(config: Config, name: str | None, path: str) -> Iterator[str]:
    """Prints the events, and yields the lines of the report."""
    name = name or (next(iter(config.streams)) if len(config.streams) == 1 else "")
    if name not in config.streams:
        raise ConfigError(f"--stream: name one of the streams; {suggest(name, config.streams)}")
    Plan(config)  # what `run` would refuse is refused here too
    stream = config.streams[name]
    stream = replace(
        stream, paths=(as_glob(path),), exclude=(), beanstalk=None, format=stream.framing, kubernetes=None,
        name_regex=None, generations="exact", singer=stream.singer and _for_reading(stream.singer),
        start="beginning", rate_limit=None, delete_after=None, sinks={"stdout": {}},
        chunkers={key: replace(chunker, sinks=None) for key, chunker in stream.chunkers.items()},
    )  # fmt: skip
    config, deliveries = set_deliveries_apart(
        Config(state_dir=None, sinks={"stdout": StdoutConfig(encoding="json")}, streams={name: stream})
    )
    plan = Plan(config)
    start_logging(logging.WARNING)
    require_files(plan.config)

    def open_sources(agent: Agent) -> None:
        agent.open_logs(follow=False)
        open_deliveries(agent, deliveries)

    agent = run_agent(plan, Store(None), float("inf"), open_sources)
    totals = {key: count for (_, key), count in agent.lanes["stdout"].ledger.totals.items()}
    yield from _report(plan.streams[name].processor, totals)
    if problems := outcome(agent):
        raise RunError("\n".join(problems))


def _for_reading(singer: SingerConfig) -> SingerConfig:
    """Text that is not wrapped in Thrift, and a name under which Singer has left no watermark."""
    return SingerConfig(
        log_name="tailrace-parse", text=singer.text and replace(singer.text, text_message=False)
    )


def _report(processor: Processor, totals: dict[str, int]) -> Iterator[str]:
    chunkers, matcher = processor.chunking.chunkers, processor.chunking.matcher
    width = max(len(name) for name in ["(no match)", *(chunker.name for chunker in chunkers)])
    yield f"{'chunker':<{width}} {'hits':>10} {'tried':>10} {'µs a try':>9}"
    for chunker, hits, tries, seconds in zip(chunkers, matcher.hits, matcher.tries, matcher.seconds):
        yield f"{chunker.name:<{width}} {hits:>10} {tries:>10} {seconds * 1e6 / (tries or 1):>9.2f}"
    yield f"{'(no match)':<{width}} {totals.get('delivered', 0) - sum(matcher.hits):>10}"
    counts = totals | dict(processor.counts)
    yield from (f"{counts[key]} {note}" for key, note in _NOTES.items() if counts.get(key))
