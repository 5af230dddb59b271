"""`cat` and `grep`."""

import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from datetime import datetime, tzinfo
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from agent.config.units import parse_duration
from agent.model import ConfigError, RunError

if TYPE_CHECKING:
    from agent.archive.finding import Period
    from agent.archive.matching import Terms
    from agent.archive.search import Findings, Render
    from agent.archive.storage import Entry

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _options(*options: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


selection_options = _options(
    click.option("--root", metavar="DIR", help="The top of an archive, or its URL.  [default: /service]"),
    click.option("--dc", metavar="GLOB", help="Only these data centres."),
    click.option("--service", metavar="GLOB", help="Only these services."),
    click.option("--component", metavar="GLOB", help="Only these components."),
    click.option("--logs-dir", metavar="NAME", default="logs", help="The directory that holds the days."),
    click.option("--since", metavar="TIME", help="From this ISO time, epoch millisecond, or age such as 2h."),
    click.option("--until", metavar="TIME", help="Up to this time, and without it."),
    click.option(
        "--timezone", metavar="ZONE", default="UTC", show_default=True, help="For times, in and out."
    ),
    click.option("-j", "--jobs", type=click.IntRange(1), help="Scanning processes.  [default: one per core]"),
)
engine_options = _options(
    click.option("--engine", type=click.Choice(["local", "spark"]), default="local", show_default=True),
    click.option("--master", metavar="URL", help="The cluster for --engine spark.  [default: local[*]]"),
)
_output_options = _options(
    click.option("--date-format", default="RFC5424", help="RFC5424 (default), RFC822, RFC3164 or a pattern."),
    click.option("--json", "as_json", is_flag=True, help="Print all six fields, as JSON lines."),
    click.option(
        "--order",
        type=click.Choice(["hourly", "strict", "none"]),
        default="hourly",
        show_default=True,
        help="Print each hour's directories once they are sorted, sort all first, or print at once.",
    ),
    click.option("--out", metavar="DIR", help="Write part files here, and nothing to standard output."),
)


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@selection_options
@_output_options
def cat(paths: tuple[str, ...], **options: Any) -> None:
    """Print Boom archives in order of time.

    PATH is a file, directory, glob or URL.
    """
    _search(paths, None, options)


@click.command()
@click.argument("arguments", nargs=-1, metavar="PATTERN [PATH]...")
@click.option("-e", "--regexp", multiple=True, metavar="PATTERN", help="A pattern; may be repeated.")
@click.option("-f", "--file", "files", multiple=True, type=click.File("rb"), help="Patterns, one on a line.")
@click.option("-F", "--fixed-strings", "fixed", is_flag=True, help="Patterns are plain text.")
@click.option("-i", "--ignore-case", is_flag=True, help="Match either case.")
@click.option("-v", "--invert-match", "invert", is_flag=True, help="Print the lines that do not match.")
@click.option("-x", "--line-regexp", "whole_line", is_flag=True, help="Match only a whole message.")
@click.option("--all", "require_all", is_flag=True, help="Every pattern must match.")
@click.option("-c", "--count", is_flag=True, help="Print only the number of lines.")
@click.option("--color", "--colour", type=click.Choice(["auto", "always", "never"]), default="auto")
@selection_options
@engine_options
@_output_options
def grep(
    arguments: tuple[str, ...], regexp: tuple[str, ...], files: tuple[BinaryIO, ...], **options: Any
) -> None:
    """Print the lines of Boom archives whose message matches, in order of time.

    PATTERN is a Perl regex. PATH is a file, directory, glob or URL. Exits 1 if nothing matches.
    """
    from agent.archive.matching import Terms, matcher_for
    from agent.formats.patterns import PatternError

    if options["master"] and options["engine"] != "spark":
        raise click.UsageError("--master needs --engine spark.")
    if not regexp and not files:
        regexp, arguments = arguments[:1], arguments[1:]
    listed = [os.fsdecode(line) for file in files for line in file.read().splitlines() if line.strip()]
    if not regexp and not listed:
        raise click.UsageError("Give a pattern.")
    flags = {name: options[name] for name in ("fixed", "ignore_case", "whole_line", "invert", "require_all")}
    terms = Terms((*regexp, *listed), **flags)
    try:
        matcher_for(terms)
    except PatternError as error:
        raise ConfigError(f"bad pattern: {error}") from None
    if not _search(arguments, terms, options):
        sys.exit(1)


def select_files(
    paths: tuple[str, ...], options: dict[str, Any]
) -> tuple[list["Entry"], "Period", list[str]]:
    """What `selection_options` choose: files, a period, and a message for each path that is unreadable."""
    from agent.archive.finding import Finder, Period

    zone, now = _zone(options), time.time()
    period = Period(_moment(options["since"], zone, now), _moment(options["until"], zone, now))
    if period.since is not None and period.until is not None and period.since > period.until:
        raise click.UsageError("--since is after --until.")
    if bool(paths) == any(options[name] for name in ("root", "dc", "service", "component")):
        raise click.UsageError("Give either a PATH, or --root, --dc, --service and --component.")
    finder = Finder(period, options["component"] or "*", options["logs_dir"])
    root, dc = options["root"] or "/service", options["dc"] or "*"
    files = finder.at_paths(paths) if paths else finder.in_layout(root, dc, options["service"])
    return list(files), period, finder.problems


def _zone(options: dict[str, Any]) -> tzinfo | None:
    from agent.formats.timestamps.moments import find_zone

    try:
        return find_zone(options["timezone"])
    except ValueError as error:
        raise ConfigError(f"--timezone: {error}") from None


def _moment(text: str | None, zone: tzinfo | None, now: float) -> int | None:
    if text is None:
        return None
    if re.fullmatch("[0-9]{1,18}", text):
        return int(text)
    with suppress(ValueError, OverflowError):
        return round((now - (0 if text == "now" else parse_duration(text))) * 1000)
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return round(moment.replace(tzinfo=moment.tzinfo or zone).timestamp() * 1000)
    raise ConfigError(f"{text!r} is not a time; write 2024-05-01T12:00:00Z, epoch milliseconds, or 2h")


def _renderer(terms: "Terms | None", options: dict[str, Any]) -> "Render":
    from agent.cli import archive_view
    from agent.formats.timestamps.output import TimeFormatter

    on_terminal = sys.stdout.isatty() and not options["out"]
    if options["as_json"]:
        return partial(archive_view.as_json, on_terminal=on_terminal)
    try:
        times = TimeFormatter(options["date_format"], _zone(options))
    except ValueError as error:
        raise ConfigError(f"--date-format: {error}") from None
    by_default = on_terminal and not os.environ.get("NO_COLOR")
    coloured = terms and {"auto": by_default, "always": True, "never": False}[options["color"]]
    colour = terms if coloured else None
    return partial(archive_view.as_text, times=times, on_terminal=on_terminal, colour=colour)


def _search(paths: tuple[str, ...], terms: "Terms | None", options: dict[str, Any]) -> int:
    """Returns the number of lines found."""
    import gc
    import tempfile

    from agent.archive.ordering import Schedule
    from agent.archive.scanning import Query
    from agent.archive.search import search
    from agent.cli.archive_view import prepare_parts, write_parts
    from agent.daemon.process import keep_large_buffers

    if options["out"] == "-":
        options["out"] = None
    render = None if options.get("count") else _renderer(terms, options)
    files, period, problems = select_files(paths, options)
    if options["out"]:
        prepare_parts(options["out"])
    keep_large_buffers()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the runs are removed
    gc.set_threshold(1_000_000)  # lines are many small containers without cycles
    schedule, engine = (
        Schedule(files, options["order"]),
        partial(search, jobs=options["jobs"] or usable_cores()),
    )
    if options.get("engine") == "spark":
        from agent.archive.spark_search import search_on_spark

        engine = partial(search_on_spark, master=options["master"])
    with (
        tempfile.TemporaryDirectory(prefix="tailrace-") as scratch,
        closing(engine(schedule.shares, Query(period, terms), render, scratch)) as findings,
    ):
        texts = schedule.texts(findings, scratch) if render else _count(findings, schedule.total)
        if options["out"]:
            write_parts(texts, options["out"])
        else:
            print_chunks(texts)
    if problems := problems + schedule.total.problems:
        raise RunError("\n".join(problem.replace("\n", r"\n") for problem in problems))
    return schedule.total.count


def _count(findings: Iterable["Findings"], total: "Findings") -> list[bytes]:
    for found in findings:
        total.add(found)
    return [b"%d\n" % total.count]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def print_chunks(texts: Iterable[bytes]) -> None:
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
        for text in texts:
            stdout.write(text)
            stdout.flush()  # the next may be long in coming
