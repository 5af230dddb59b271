"""`check`."""

import click

from agent.cli.options import config_option, load


@click.command()
@config_option
def check(config_path: str) -> None:
    """Validate a configuration and list what its globs match."""
    from agent.daemon.checks import describe_streams
    from agent.daemon.logs import printable
    from agent.daemon.plan import Plan

    for line in describe_streams(Plan(load(config_path))):
        click.echo(printable(line))
    click.echo(f"{config_path} is valid", err=True)
