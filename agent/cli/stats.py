"""`stats`."""

import gc
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import click

from agent.cli.archives import engine_options, print_chunks, usable_cores
from agent.model import ConfigError, RunError

if TYPE_CHECKING:
    from agent.archive.stats.inputs import Reading
    from agent.archive.stats.job import Group, Job
    from agent.formats.omniture.schema import Schema

_QUESTION = "where", "by", "stat", "per", "sort", "ascending", "top"
_FORMATS = "json", "text", "boom", "omniture", "sequencefile"
_PROGRESS_AFTER_SECONDS = 0.5


@click.command()
@click.argument("inputs", nargs=-1, metavar="INPUT...")
@click.option("--where", metavar="FORMULA", multiple=True, help="As in 'status=500 and not path~^/health'.")
@click.option("--by", metavar="KEY[:HOW]", multiple=True, help="Partition: path, time:1h, path:first:5...")
@click.option(
    "--stat", multiple=True, help="count (default), or sum, min, max, mean, distinct, p95 with :KEY."
)
@click.option("--per", metavar="KEY[:HOW]", multiple=True, help="Partition, and sort and cut within each.")
@click.option("--sort", metavar="STAT", help="Sort by this statistic.  [default: the first]")
@click.option("--ascending", is_flag=True, default=None, help="Smallest first.")
@click.option("--top", metavar="N", type=click.IntRange(0), help="Only the first N rows.")
@click.option("--timezone", metavar="ZONE", default="UTC", show_default=True, help="For times in --by.")
@click.option("--job", metavar="FILE", help="A CoAnSys job.properties, in place of the flags above.")
@click.option("--format", type=click.Choice(_FORMATS), help="Of the input.  [default: by its start or name]")
@click.option("--regex", multiple=True, help="Make fields of text with this regex's named groups.")
@click.option("-c", "--config", metavar="CONFIG", help="Make fields of text as a stream of CONFIG does.")
@click.option("--stream", metavar="NAME", help="Which stream, if CONFIG has several.")
@click.option("--schema", metavar="FILE", help="The schema JSON of an Omniture feed.")
@click.option("--charset", metavar="NAME", help="The input's encoding, if not UTF-8 (omniture: ISO-8859-1).")
@click.option("--output", type=click.Choice(["table", "csv", "json", "sequencefile"]), default="table")
@click.option("-j", "--jobs", type=click.IntRange(1), help="Processes.  [default: one per core]")
@engine_options
def stats(inputs: tuple[str, ...], **options: Any) -> None:
    """Filter, partition and count records.

    INPUT is a file, directory, glob or URL, or - for standard input. Exits 1, after the results, if
    some of it could not be used.
    """
    from agent.archive.stats import running
    from agent.archive.stats.discovery import find_inputs
    from agent.archive.stats.plan import plan_for
    from agent.archive.stats.results import groups_of, leading_rows, rows_of
    from agent.daemon.process import keep_large_buffers

    _check_usage(options)
    job_file = None
    if options["job"]:
        from agent.archive.stats import coansys

        job_file = coansys.load_job(options["job"])
        inputs = inputs or ((job_file.input,) if job_file.input else ())
    if not inputs:
        raise click.UsageError("Give an INPUT.")
    job = job_file.job if job_file else _job(options)
    plan_for(job)
    reading = _reading(options)
    if job_file:
        coansys.check_outputs(job_file, inputs)
    on_spark = options["engine"] == "spark"
    if on_spark and "-" in inputs:
        raise click.UsageError("Spark's executors cannot read this standard input; name a file or a URL.")
    engine = (
        running.on_spark(options["master"])
        if on_spark
        else running.on_cores(options["jobs"] or usable_cores())
    )
    keep_large_buffers()
    gc.freeze()
    gc.set_threshold(1_000_000)  # partitions are many small containers without cycles
    with _stdin_as_file(inputs) as locations:
        files = find_inputs(locations, reading)
        with _progress(sum(max(file.size, 0) for file in files)) as advance:
            tally = running.tally_files(job, files, reading, engine, advance)
        rows, problems = (rows_of if job_file else leading_rows)(job, tally), tally.problems
        groups = groups_of(job, rows)
        if job_file:
            pieces = running.pieces_in_order(files, reading)
            coansys.write_phases(job_file, pieces, rows, groups, is_whole=not problems.count)
    _write(job, groups, options["output"])
    for key in sorted(tally.never_seen or ()):
        click.echo(f"tailrace: warning: no record has the field {key!r}", err=True)
    if problems.count:
        summary = (
            f"{problems.count} problem{'s' * (problems.count > 1)} in the input; {tally.read} records read"
        )
        raise RunError("\n".join([*(each.replace("\n", r"\n") for each in problems.examples), summary]))


def _check_usage(options: dict[str, Any]) -> None:
    asked = [name for name in _QUESTION if options[name] not in (None, ())]
    if options["job"] and asked:
        raise click.UsageError(f"--job cannot be combined with --{asked[0]}.")
    if options["master"] and options["engine"] != "spark":
        raise click.UsageError("--master needs --engine spark.")
    if options["stream"] and not options["config"]:
        raise click.UsageError("--stream needs -c CONFIG.")
    if options["regex"] and options["config"]:
        raise click.UsageError("Give either --regex or -c CONFIG.")
    if options["charset"] and options["config"]:
        raise click.UsageError("With -c CONFIG, the charset is the stream's.")
    is_feed = options["schema"] or options["format"] in ("omniture", "sequencefile")
    if is_feed and (options["regex"] or options["config"]):
        raise click.UsageError("--regex and -c are for text, JSON lines and Boom.")
    if options["output"] == "sequencefile" and sys.stdout.isatty():
        raise click.UsageError("A SequenceFile is binary: redirect standard output to a file.")


def _job(options: dict[str, Any]) -> "Job":
    from agent.archive.stats.question import job_from_flags, parse_where

    where, *rest = (options[name] for name in _QUESTION)
    for formula in where:  # alone, so that an error's position is in what the user wrote
        parse_where(formula)
    formula = where[0] if len(where) == 1 else " and ".join(f"( {each} )" for each in where if each.strip())
    by, statistics, per, sort, ascending, top = rest
    return job_from_flags(formula, by, statistics, per, sort, bool(ascending), top, options["timezone"])


def _reading(options: dict[str, Any]) -> "Reading":
    from agent.archive.stats.inputs import Reading
    from agent.config.flags import config_from_flags

    format, name, charset = options["format"], options["stream"], options["charset"]
    if charset:
        [checked] = config_from_flags(["-"], [], [], [], {"charset": charset}, None, None).streams.values()
        charset = checked.charset
    if options["schema"]:
        return Reading(format or "omniture", schema=_schema(options["schema"]), charset=charset)
    if not (options["config"] or options["regex"] or format == "text"):
        return Reading(format, charset=charset)
    from agent.cli.options import load
    from agent.config.values import suggest

    if options["config"]:
        streams = load(options["config"]).streams
    else:
        settings = {"format": "json" if format == "json" else None, "charset": charset}
        streams = config_from_flags(["-"], [], options["regex"], [], settings, None, None).streams
    name = name or (next(iter(streams)) if len(streams) == 1 else "")
    if name not in streams:
        raise ConfigError(f"--stream: name one of the streams; {suggest(name, streams)}")
    return Reading(format, streams[name], name, _schema(streams[name].schema))


def _schema(url: str | None) -> "Schema | None":
    if not url:
        return None
    from agent.archive.omniture import load_schema

    return load_schema(url)


@contextmanager
def _stdin_as_file(inputs: tuple[str, ...]) -> Iterator[list[str]]:
    if "-" not in inputs:
        yield list(inputs)
        return
    from tempfile import NamedTemporaryFile

    with NamedTemporaryFile(prefix="tailrace-stdin-") as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.flush()
        yield [copy.name if each == "-" else each for each in inputs]


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """A bar appears on a terminal once the run has proved long."""
    appear_at, done, bar = time.monotonic() + _PROGRESS_AFTER_SECONDS, 0, None

    def advance(size: int) -> None:
        nonlocal done, bar
        done += size
        if not bar and time.monotonic() >= appear_at and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(
                Progress(console=Console(stderr=True), auto_refresh=False, transient=True)
            )
            bar.add_task("reading", total=total)
        if bar:
            bar.update(bar.task_ids[0], completed=done, refresh=True)

    with ExitStack() as stack:
        yield advance


def _write(job: "Job", groups: list["Group"], output: str) -> None:
    from agent.cli import stats_view

    if output == "sequencefile":
        from agent.archive.stats.coansys import write_groups

        write_groups(job, groups, sys.stdout.buffer)
        return
    rows = [row for group in groups for row in group.rows]
    if output == "table":
        texts = stats_view.as_table(
            job, rows, shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        )
    else:
        texts = stats_view.as_csv(job, rows) if output == "csv" else stats_view.as_json(rows)
    print_chunks(text.encode(errors="replace") for text in texts)
