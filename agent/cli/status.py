"""`status` and `why`: ask the agent, or else read what it saved."""

import json
import os
import sys
import time
from typing import TYPE_CHECKING, Any

import click

from agent.cli.options import config_option, find_state_dir, load, state_dir_option

if TYPE_CHECKING:
    from rich.console import Console

    from agent.telemetry.snapshot import Snapshot

_WATCH_SECONDS = 1.0

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _ask(config_path: str, state_dir: str | None, command: str, **arguments: Any) -> dict[str, Any] | None:
    """None if no agent is running."""
    from agent.daemon.control import AgentDown, ask

    try:
        (reply,) = ask(find_state_dir(config_path, state_dir), command, **arguments)
    except AgentDown:
        return None
    return reply


def _snapshot(config_path: str, state_dir: str | None) -> "Snapshot":
    import msgspec

    from agent.telemetry.snapshot import Snapshot

    if reply := _ask(config_path, state_dir, "status"):
        return msgspec.convert(reply, Snapshot)
    from agent.daemon.saved import saved_snapshot

    return saved_snapshot(load(config_path, state_dir))


def _print_json(value: object) -> None:
    import msgspec

    print(json.dumps(msgspec.to_builtins(value)), flush=True)


def _console() -> "Console":
    from rich.console import Console

    # In a pipe nothing is wrapped, so that grep sees whole lines.
    return Console(width=None if sys.stdout.isatty() else 10_000, markup=False, highlight=False, emoji=False)


@click.command()
@config_option
@state_dir_option
@json_option
@click.option("--watch", is_flag=True, help="Refresh every second, until Ctrl-C.")
def status(config_path: str, state_dir: str | None, as_json: bool, watch: bool) -> None:
    """Show whether data is being lost, how far behind each sink is, and why."""
    if watch and not as_json and sys.stdout.isatty():
        _watch(config_path, state_dir)
    while True:
        snapshot = _snapshot(config_path, state_dir)
        if as_json:
            _print_json(snapshot)
        else:
            from agent.cli.status_view import show_status

            console = _console()
            console.print(show_status(snapshot, console.width))
        if not watch:
            return
        time.sleep(_WATCH_SECONDS)


def _watch(config_path: str, state_dir: str | None) -> None:
    from rich.live import Live
    from rich.text import Text

    from agent.cli.status_view import show_status
    from agent.daemon.logs import printable
    from agent.model import RunError

    console = _console()
    with Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            try:
                view = show_status(_snapshot(config_path, state_dir), console.width)
            except RunError as error:  # it may be restarting
                view = Text(printable(str(error)), "red")
            live.update(view, refresh=True)
            time.sleep(_WATCH_SECONDS)


@click.command()
@config_option
@state_dir_option
@json_option
@click.argument("path")
def why(config_path: str, state_dir: str | None, as_json: bool, path: str) -> None:
    """Show which stream takes PATH and how far each sink is, or why no stream does."""
    import msgspec

    from agent.cli.status_view import show_file
    from agent.telemetry.snapshot import FileReport

    path = os.path.abspath(path)
    if reply := _ask(config_path, state_dir, "files", path=path):
        report = msgspec.convert(reply, FileReport)
    else:
        from agent.daemon.saved import saved_file_report

        report = saved_file_report(load(config_path, state_dir), path)
    if as_json:
        _print_json(report)
    else:
        _console().print(show_file(report))
