"""`check` and `parse`: trying a configuration out."""

import click

from agent.cli.options import Duration, config_option, load
from agent.model import ConfigError, RunError


@click.command()
@config_option
@click.option("--connect", is_flag=True, help="Also try every sink and queue. Nothing is written.")
@click.option("--timeout", type=Duration(), default="10s", show_default=True, help="For all of --connect.")
def check(config_path: str, connect: bool, timeout: float) -> None:
    """Validate a configuration, list what its globs match, and run its chunkers' examples."""
    from agent.daemon.checks import describe_streams, failing_examples
    from agent.daemon.logs import printable
    from agent.daemon.plan import Plan

    if not timeout:
        raise ConfigError("--timeout must be more than 0")
    plan = Plan(load(config_path))
    for line in describe_streams(plan):
        click.echo(printable(line))
    if failures := list(failing_examples(plan)):
        raise ConfigError("\n".join(failures))
    click.echo(f"{config_path} is valid", err=True)
    if connect:
        from agent.daemon.connections import try_connections

        findings = try_connections(plan, timeout)
        for finding in findings:
            click.echo(printable(str(finding)))
        if failed := sum(not finding.is_ok for finding in findings):
            raise RunError(f"{failed} of {len(findings)} connections failed")


@click.command()
@config_option
@click.option("--stream", "name", metavar="NAME", help="Needed if there are several.")
@click.argument("file")
def parse(config_path: str, name: str | None, file: str) -> None:
    """Print FILE's events as a stream would make them, and each chunker's hits and cost.

    No sink and no state is touched. FILE may be - for standard input.
    """
    from agent.daemon.logs import printable
    from agent.daemon.parsing import parse_file

    for line in parse_file(load(config_path), name, file):
        click.echo(printable(line), err=True)
