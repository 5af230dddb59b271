"""The `tailrace` command."""

import os
import sys

import click

from agent import __version__
from agent.cli import (
    archives,
    audit,
    checking,
    converting,
    dead_letters,
    fleet,
    operating,
    shipping,
    stats,
    status,
)
from agent.model import ConfigError, RunError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="tailrace")
def tailrace() -> None:
    """Ship log files without losing a line."""


for command in (
    shipping.ship,
    shipping.run,
    checking.check,
    checking.parse,
    converting.convert_config,
    dead_letters.dead_letters,
    audit.audit,
    status.status,
    status.why,
    fleet.fleet,
    operating.ping,
    operating.reload,
    operating.pause,
    operating.resume,
    operating.rewind,
    operating.drain,
    operating.tap,
    archives.cat,
    archives.grep,
    stats.stats,
):
    tailrace.add_command(command)


def main() -> None:
    try:
        sys.exit(tailrace.main(prog_name="tailrace", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(0)
    except (ConfigError, RunError, OSError) as error:
        from agent.daemon.logs import printable

        for line in str(error).split("\n"):
            print(f"tailrace: error: {printable(line)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
