"""`dead-letters list`, `replay` and `drop`. They work whether or not the agent is running."""

import logging
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from agent.cli.options import config_option, load, state_dir_option, timeout_option
from agent.model import ConfigError, RunError

if TYPE_CHECKING:
    from agent.config.schema import Config


@click.group("dead-letters")
def dead_letters() -> None:
    """List, replay or drop the records that could not be delivered."""


def _selecting(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--sink", help="Only those meant for this sink."),
        click.option("--stream", help="Only those of this stream."),
        state_dir_option,
        config_option,
        click.argument("ids", metavar="[ID]...", nargs=-1),
    ):
        command = option(command)
    return command


def _select(
    ids: tuple[str, ...], config_path: str, state_dir: str | None, stream: str | None, sink: str | None
) -> tuple["Config", list[str]]:
    from agent.state.dead_letters import id_of, letter_files, read_letters

    config = load(config_path, state_dir)
    paths = letter_files(config.state_dir) if config.state_dir else []
    if unknown := set(ids) - set(map(id_of, paths)):
        raise RunError(f"there are no dead letters with the id {min(unknown)}")

    def is_wanted(path: str) -> bool:
        if not stream and not sink:
            return True
        first, _ = next(read_letters(path))  # the letters of a file share their stream and sink
        return stream in (None, first.origin.stream) and sink in (
            None,
            first.sink,
            first.sink.partition("{")[0],
        )

    return config, [path for path in paths if (not ids or id_of(path) in ids) and is_wanted(path)]


@dead_letters.command("list")
@_selecting
@click.option("--json", "as_json", is_flag=True, help="One JSON object per letter.")
def list_letters(as_json: bool, **selection: Any) -> None:
    """Show where each dead letter came from, and why it is one."""
    damage = []
    for path in _select(**selection)[1]:
        try:
            _show(path, as_json)
        except FileNotFoundError:
            continue  # replayed or dropped meanwhile
        except RunError as error:
            damage.append(str(error))
    if damage:
        raise RunError("\n".join(damage))


def _show(path: str, as_json: bool) -> None:
    """Never the record itself, which may not have been redacted."""
    import json

    from agent.daemon.logs import printable
    from agent.formats.timestamps import rfc3339
    from agent.state.dead_letters import id_of, read_letters

    for letter, _ in read_letters(path):
        row = {
            "id": id_of(path),
            "time": rfc3339(letter.time),
            "stream": letter.origin.stream,
            "sink": letter.sink,
            "file": letter.origin.path,
            "offset": letter.offset,
            "bytes": letter.length,
            "reason": letter.reason,
        }
        text = "{id}  {stream} -> {sink}  {file} at {offset}, {bytes} bytes: {reason}".format(**row)
        click.echo(json.dumps(row) if as_json else printable(text))


@dead_letters.command()
@_selecting
@timeout_option
def replay(timeout: float, **selection: Any) -> None:
    """Send dead letters through their stream again, and remove those that arrive."""
    from agent.daemon.agent import Agent
    from agent.daemon.launch import outcome, run_agent
    from agent.daemon.logs import start_logging
    from agent.daemon.plan import Plan
    from agent.sources.replay import ReplaySource
    from agent.state.dead_letters import sole_editor
    from agent.state.store import Store

    start_logging(logging.WARNING)
    config, paths = _select(**selection)
    limits = {name: stream.max_record_bytes for name, stream in config.streams.items()}
    sources = []

    def open_source(agent: Agent) -> None:
        agent.dead_letters.lift_cap()  # those refused again only take the place of their old selves
        sources.append(ReplaySource(paths, agent.outlets, limits))
        agent.add_source(sources[0])

    with sole_editor(config.state_dir):
        agent = run_agent(Plan(config), Store(None), timeout, open_source)
    problems, refused = outcome(agent), agent.dead_letters.count
    if refused:
        problems.append(f"{refused} records were refused again, and are still dead letters")
    if agent.delivered_all:
        click.echo(f"replayed {sources[0].replayed} records", err=True)
    if problems:
        raise RunError("\n".join(problems))


@dead_letters.command()
@_selecting
@click.option("--all", "everything", is_flag=True, help="Needed when nothing narrows the choice.")
def drop(everything: bool, **selection: Any) -> None:
    """Delete dead letters for good."""
    if not (everything or selection["ids"] or selection["stream"] or selection["sink"]):
        raise ConfigError("say which to drop: ids, --stream, --sink or --all")
    paths = _select(**selection)[1]
    for path in paths:
        os.unlink(path)
    click.echo(f"dropped {len(paths)} groups of dead letters", err=True)
