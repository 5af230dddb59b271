"""`audit verify`."""

import time
from collections import Counter

import click

from agent.cli.options import Duration, config_option, load
from agent.model import RunError


@click.group()
def audit() -> None:
    """Check the audit topic against what Kafka holds."""


@audit.command()
@config_option
@click.option("--since", type=Duration(), help="Only entries this recent, as in 2h.")
@click.option("--host", help="Only this host's entries.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object, with the totals and the findings.")
def verify(config_path: str, since: float | None, host: str | None, as_json: bool) -> None:
    """Check that every file's ranges are unbroken, and that Kafka holds their records."""
    import msgspec

    from agent.daemon.logs import printable
    from agent.daemon.process import run_loop
    from agent.daemon.verifying import verify_audit
    from agent.telemetry.audit.chains import FAILURES

    report = run_loop(verify_audit(load(config_path), time.time() - since if since else 0.0, host))
    kinds = Counter(finding.kind for finding in report.findings)
    if as_json:
        click.echo(msgspec.json.encode(report))
    else:
        for each in report.findings:
            where = f"{each.stream} -> {each.lane} {each.path} ({each.file}) bytes {each.start}-{each.end}"
            click.echo(
                printable(f"{each.kind}: {each.host}{f' {where}' if each.file else ''}: {each.reason}")
            )
        click.echo(
            f"{report.hosts} hosts, {report.files} files: {report.verified:,} of {report.records:,} records "
            f"verified in Kafka; {report.filtered:,} filtered, {report.dead_lettered:,} dead-lettered"
        )
    if failures := [f"{kinds[kind]} {kind}" for kind in FAILURES if kinds[kind]]:
        raise RunError(f"the audit fails: {', '.join(failures)}")
