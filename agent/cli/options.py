"""Options that several commands share."""

import logging
from typing import TYPE_CHECKING, Any

import click

from agent.config.units import parse_duration

if TYPE_CHECKING:
    from agent.config.schema import Config


class Duration(click.ParamType[float]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_duration(f"{value}s" if str(value).replace(".", "", 1).isdigit() else value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


config_option = click.option(
    "-c",
    "--config",
    "config_path",
    required=True,
    envvar="TAILRACE_CONFIG",
    metavar="CONFIG",
    help="The configuration.",
)
state_dir_option = click.option(
    "--state-dir", metavar="DIR", help="Where watermarks, spool and dead letters are kept."
)
timeout_option = click.option(
    "--timeout",
    type=Duration(),
    default="60s",
    show_default=True,
    help="Give up after this long without progress.",
)


def load(config_path: str, state_dir: str | None = None) -> "Config":
    import msgspec

    from agent.config.load import load_config
    from agent.daemon.logs import start_logging

    if not logging.getLogger("tailrace").handlers:
        start_logging(logging.INFO)  # an importer may have warnings
    config = load_config(config_path)
    return msgspec.structs.replace(config, state_dir=state_dir) if state_dir else config


def find_state_dir(config_path: str, state_dir: str | None) -> str | None:
    """Reads no more than it must, so that an agent can be reached while its configuration is broken."""
    from agent.config.load import configured_state_dir

    return state_dir or configured_state_dir(config_path)
