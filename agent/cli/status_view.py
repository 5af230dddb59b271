"""What `status` and `why` look like. The worst news comes first, as a screen may cut off the rest."""

from collections.abc import Iterable, Iterator

from rich.cells import cell_len
from rich.text import Text

from agent.config.units import show_size
from agent.daemon.logs import printable
from agent.telemetry.snapshot import FileReport, FileState, Flow, Problem, Snapshot

_BEHIND_SECONDS = 5.0  # less than this is a batch on its way
_BAD, _ODD, _GOOD = "bold red", "yellow", "green"
_LOSSES = {
    "truncated": "truncated before they were read",
    "deleted": "deleted while not open",
    "spool_full": "deleted while the spool was full",
}


def show_duration(seconds: float) -> str:
    whole = max(0, int(seconds))
    for unit, size, lesser, part in ("d", 86400, "h", 3600), ("h", 3600, "m", 60), ("m", 60, "s", 1):
        if whole >= size:
            return f"{whole // size}{unit}{whole % size // part:02}{lesser}"
    return f"{whole}s"


def _line(text: str = "", style: str = "") -> Text:
    return Text(printable(text), style)


def _joined(lines: Iterable[Text]) -> Text:
    return Text("\n").join(lines)


def show_status(snapshot: Snapshot, width: int) -> Text:
    heading = "The agent is NOT RUNNING. This is estimated from its saved state and the files."
    if snapshot.started_at:
        uptime = show_duration(snapshot.taken_at - snapshot.started_at)
        heading = f"Tailrace {snapshot.version}, process {snapshot.process}, up {uptime}"
    sections = (
        [_line(heading, "" if snapshot.started_at else _BAD), *_losses(snapshot), *_problems(snapshot)],
        list(_flows(snapshot, width)),
        list(_worst_files(snapshot.worst_files)),
        list(_resources(snapshot)),
    )
    return Text("\n\n").join(_joined(section) for section in sections if section)


def _losses(snapshot: Snapshot) -> list[Text]:
    lines = []
    for name, stream in snapshot.streams.items():
        for cause, size in stream.lost_bytes.items():
            if size:
                lines.append(
                    _line(f"LOST {show_size(size)} of stream {name}: {_LOSSES.get(cause, cause)}", _BAD)
                )
        if stream.missing_bytes:
            lines.append(_line(f"MAY HAVE LOST {show_size(stream.missing_bytes)} of stream {name}", _BAD))
    if lines or not snapshot.started_at:
        return lines or [_line("No known file has gone missing with bytes unsent.")]
    return [_line("No data lost since the start.", _GOOD)]


def _problems(snapshot: Snapshot) -> Iterator[Text]:
    def show(problem: Problem) -> Text:
        since = f", failing for {show_duration(snapshot.taken_at - problem.since)}" if problem.since else ""
        return _line(f"{problem.subject}{since}: {problem.cause}", _BAD)

    problems = snapshot.state_problem, *(lane.problem for lane in snapshot.lanes.values())
    yield from map(show, filter(None, problems))
    for name, stream in snapshot.streams.items():
        yield from map(show, stream.problems)
        if more := stream.unreadable - len(stream.problems):
            yield _line(f"and {more:,} more paths of stream {name}", _BAD)


def _state(snapshot: Snapshot, key: str, flow: Flow) -> tuple[str, str]:
    if not snapshot.started_at:
        return "stopped", _ODD
    if flow.paused:
        return "paused", _ODD
    if snapshot.lanes[key].problem:
        return "failing", _BAD
    return ("behind", _ODD) if flow.lag_seconds > _BEHIND_SECONDS else ("ok", "")


def _flows(snapshot: Snapshot, width: int) -> Iterator[Text]:
    rows = [("STREAM -> SINK", ("STATE", "BEHIND", "OLDEST", "DELIVERED", "FILTERED", "DEAD"), "bold")]
    for name, stream in snapshot.streams.items():
        for key, flow in stream.flows.items():
            state, style = _state(snapshot, key, flow)
            books = flow.records
            delivered, filtered, dead = (
                f"{count:,}" if snapshot.started_at else "-"
                for count in (books.delivered, books.filtered, books.dead_lettered)
            )
            age = show_duration(flow.lag_seconds) if flow.lag_bytes else "-"
            cells = state, show_size(flow.lag_bytes), age, delivered, filtered, dead
            rows.append((printable(f"{name} -> {key}"), cells, style))
    widths = [max(map(len, column)) + 2 for column in zip(*(cells for _, cells, _ in rows))]
    first = max(0, min(max(cell_len(label) for label, _, _ in rows), width - sum(widths)))
    for label, figures, style in rows:
        if cell_len(label) > first:  # a name is never cut: it gets a line of its own
            yield _line(label, style)
            label = ""
        yield _line(label + " " * (first - cell_len(label)) + "".join(map(str.rjust, figures, widths)), style)


def _worst_files(files: list[FileState]) -> Iterator[Text]:
    if files:
        yield _line("FILES FURTHEST BEHIND", "bold")
    for file in files:
        age = show_duration(max(progress.lag_seconds for progress in file.lanes.values()))
        note = f" ({file.note})" if file.note else ""
        yield _line(f"{show_size(file.lag_bytes):>10} {age:>7}  {file.path}{note}")


def _resources(snapshot: Snapshot) -> Iterator[Text]:
    streams = snapshot.streams.values()
    files = f"Files: {sum(stream.files for stream in streams):,}, {snapshot.descriptors:,} open"
    pinned = show_size(sum(stream.pinned_bytes for stream in streams))
    yield _line(f"{files}. Deleted but held open: {pinned}. Spool: {show_size(snapshot.spool_bytes)}.")
    if size := snapshot.dead_letter_bytes:
        yield _line(f"Dead letters: {show_size(size)}; see `tailrace dead-letters list`.", _ODD)
    if snapshot.polling:
        yield _line("File events cannot be had, so files are polled; the log says why.", _ODD)
    if snapshot.worker_restarts:
        yield _line(f"Worker restarts: {snapshot.worker_restarts:,}.", _ODD)


def show_file(report: FileReport) -> Text:
    lines = [_line(report.path, "bold")]
    if not report.running:
        lines.append(_line("The agent is NOT RUNNING. This is from its saved state.", _BAD))
    files = [finding.file for finding in report.findings if finding.file]
    for file in files:
        lines += _progress(file, report.waiting.get(file.stream, {}))
    if not files:
        lines.append(_line("No stream takes it." if report.findings else "No stream reads files.", _ODD))
        lines += [_line(f"  {finding.stream}: {finding.reason}") for finding in report.findings]
    return _joined(lines)


def _progress(file: FileState, waiting: dict[str, str]) -> Iterator[Text]:
    note = f"; {file.note}" if file.note else ""
    yield _line(f"Stream {file.stream} takes it ({show_size(file.size)}{note}).")
    for key, progress in file.lanes.items():
        if not progress.lag_bytes:
            yield _line(f"  {key}: up to date, at byte {progress.stored:,}", _GOOD)
            continue
        lag = f"{show_size(progress.lag_bytes)} and {show_duration(progress.lag_seconds)} behind"
        yield _line(f"  {key}: {lag}, at byte {progress.stored:,}", _ODD)
        if key in waiting:
            yield _line(f"    because: {waiting[key]}", _BAD)
        elif progress.is_held:
            yield _line("    because: its last record is unfinished, and waits for more or for its timeout")
