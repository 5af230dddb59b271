"""`convert-config`."""

import logging

import click

from agent.cli.options import load


@click.command("convert-config")
@click.argument("config_path", metavar="CONFIG")
def convert_config(config_path: str) -> None:
    """Print a logchunk or Singer configuration in Tailrace's own form."""
    from agent.config.export import export_config
    from agent.daemon.logs import printable, start_logging

    start_logging(logging.WARNING)
    exported = export_config(load(config_path))
    click.echo(exported.text, nl=False)
    for name, key in exported.secrets.items():
        click.echo(printable(f"tailrace: {key} is a secret and is not shown: set {name} to it"), err=True)
