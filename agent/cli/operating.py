"""Commands that act on a running agent through its control socket."""

import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

from agent.cli.options import config_option, find_state_dir, state_dir_option, timeout_option
from agent.model import ConfigError


def _agent_command(function: Callable[..., None]) -> click.Command:
    return click.command()(config_option(state_dir_option(function)))


_stream_option = click.option("--stream", metavar="NAME", help="Only this stream.")
_sink_option = click.option("--sink", metavar="NAME", help="Only this sink.")


def _ask(command: str, config_path: str, state_dir: str | None, **arguments: Any) -> Iterator[dict[str, Any]]:
    from agent.daemon.control import ask

    return ask(find_state_dir(config_path, state_dir), command, **arguments)


def _tell(command: str, **arguments: Any) -> None:
    from agent.daemon.logs import printable

    for reply in _ask(command, **arguments):
        click.echo(printable(reply["note"]), err=True)


@_agent_command
def ping(**where: Any) -> None:
    """Exit 0 if the agent's loop answers."""
    list(_ask("ping", **where))


@_agent_command
def reload(**where: Any) -> None:
    """Have the agent read its configuration again, and wait for the outcome."""
    _tell("reload", patience=60, **where)


@_agent_command
@click.argument("stream", required=False)
@_sink_option
def pause(**options: Any) -> None:
    """Stop reading for a stream, a sink or everything, until `resume` or a restart."""
    _tell("pause", paused=True, **options)


@_agent_command
@click.argument("stream", required=False)
@_sink_option
def resume(**options: Any) -> None:
    """Undo `pause`."""
    _tell("pause", paused=False, **options)


@_agent_command
@click.argument("path", required=False)
@_stream_option
@_sink_option
@click.option(
    "--offset", type=click.IntRange(0), default=0, help="Where a record starts in PATH. By default, 0."
)
def rewind(path: str | None, **options: Any) -> None:
    """Ship PATH, or all the files of a stream, again."""
    if not path and (not options["stream"] or options["offset"]):
        raise ConfigError("name a PATH, or a --stream to rewind to its start")
    _tell("rewind", path=path and os.path.realpath(path), **options)


@_agent_command
@timeout_option
def drain(**options: Any) -> None:
    """Wait until every sink has stored all that is in the files now, unfinished lines included."""
    _tell("drain", patience=None, **options)


@_agent_command
@click.argument("stream")
@click.option("-n", "--count", type=click.IntRange(1), help="Stop after this many events.")
def tap(count: int | None, **options: Any) -> None:
    """Print a stream's events, redacted, as they pass."""
    from agent.daemon.logs import printable

    for reply in _ask("tap", patience=None, **options):
        if not reply["events"]:
            click.echo(f"tapping {options['stream']}", err=True)
            continue
        if reply["missed"]:
            click.echo(f"({reply['missed']} events went by unseen)", err=True)
        events = reply["events"].split("\n")[:count]
        click.echo("\n".join(map(printable, events) if sys.stdout.isatty() else events))
        if count and not (count := count - len(events)):
            return
