"""`ship` and `run`."""

import logging

import click

from agent.cli.options import config_option, load, state_dir_option, timeout_option


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option(
    "--to",
    "urls",
    metavar="URL",
    multiple=True,
    help="- (default), file:PATH, boom:DIR, kafka://HOST:PORT/TOPIC, beanstalk://HOST:PORT/TUBE "
    "or es+http(s)://HOST:PORT/PREFIX.",
)
@click.option("-f", "--follow", is_flag=True, help="Keep going as the files grow and rotate.")
@click.option(
    "--format",
    "format_name",
    metavar="F",
    help="text (default), json, syslog, thrift, cri, docker, boom or omniture.",
)
@click.option(
    "--regex", "regexes", metavar="R", multiple=True, help="Ship JSON with this regex's named groups."
)
@click.option(
    "--chunker", "presets", metavar="NAME", multiple=True, help="A ready-made one, such as nginx_access."
)
@click.option("--multiline", metavar="R", help="What starts a record: a regex, or java, python or go.")
@click.option("--charset", metavar="NAME", help="The files' encoding, if not UTF-8 (omniture: ISO-8859-1).")
@click.option("--schema", metavar="FILE", help="omniture: the JSON file that names and types the columns.")
@click.option("--keep-escapes", is_flag=True, help="omniture: keep tabs and line breaks inside fields.")
@click.option("--lookups", is_flag=True, help="omniture: add the names that the lookup tables give to ids.")
@click.option(
    "--confirm", is_flag=True, help="Print OK for each line of - once it is stored, for rsyslog's omprog."
)
@state_dir_option
@timeout_option
def ship(
    paths: tuple[str, ...],
    urls: tuple[str, ...],
    follow: bool,
    format_name: str | None,
    regexes: tuple[str, ...],
    presets: tuple[str, ...],
    multiline: str | None,
    charset: str | None,
    schema: str | None,
    keep_escapes: bool,
    lookups: bool,
    confirm: bool,
    state_dir: str | None,
    timeout: float,
) -> None:
    """Ship files, or - for standard input, with no configuration.

    Options of a sink go after a question mark: kafka://localhost/logs?compression=zstd
    """
    from agent.config.convert import verbatim
    from agent.config.flags import config_from_flags
    from agent.daemon.launch import launch, require_files, set_deliveries_apart

    if confirm and (set(paths) != {"-"} or multiline is not None):
        raise click.UsageError(
            "--confirm answers single lines of standard input: give only -, and no --multiline"
        )
    if confirm and (not urls or "-" in urls):
        raise click.UsageError("--confirm answers on standard output: send the records elsewhere with --to")
    options = {
        "format": format_name,
        "charset": charset,
        "schema": schema and verbatim(schema),
        "omniture": {"keep_escapes": keep_escapes, "lookups": lookups},
    }
    config = config_from_flags(paths, urls, regexes, presets, options, multiline, state_dir)
    deliveries = None
    if not follow:
        require_files(config)
        config, deliveries = set_deliveries_apart(config)
    once = not follow or set(paths) == {"-"}
    log_level = logging.WARNING if once else logging.INFO
    launch(
        config, timeout=timeout if once else None, log_level=log_level, confirm=confirm, deliveries=deliveries
    )


@click.command()
@config_option
@click.option(
    "-w",
    "--workers",
    type=click.IntRange(1, 256),
    metavar="N",
    help="Serve the Beanstalk streams in N processes.",
)
@click.option("--once", is_flag=True, help="Ship what is there, then exit.")
@state_dir_option
@timeout_option
def run(config_path: str, workers: int | None, once: bool, state_dir: str | None, timeout: float) -> None:
    """Run the daemon. It reloads on SIGHUP, and when its configuration or certificates change."""
    from agent.daemon.launch import launch
    from agent.daemon.plan import ConfigSource

    source = ConfigSource(config_path, lambda: load(config_path, state_dir))
    config = source.load()
    level = logging.getLevelNamesMapping()[config.log_level.upper()]
    launch(config, timeout=timeout if once else None, log_level=level, workers=workers or 0, source=source)
