"""Read a running agent's plain counters. Nothing here costs anything until somebody asks."""

import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from agent.sources.files.discovery import Survey
from agent.sources.files.roster import LOSS_CAUSES
from agent.sources.files.stream import FileStream
from agent.sources.files.tailer import Tailer
from agent.state import dead_letters
from agent.telemetry.lag import LagClock, OldestReads, add_lag, worst
from agent.telemetry.reasons import OLD_GENERATION, why_not_read
from agent.telemetry.snapshot import (
    Books,
    FileReport,
    FileState,
    Finding,
    Flow,
    LaneState,
    Problem,
    Snapshot,
    StreamState,
    problems_of,
)
from agent.telemetry.workers import worker_totals

if TYPE_CHECKING:
    from agent.daemon.agent import Agent

# Present from the start, for `increase`.
_ODDITIES = "malformed", "undecodable", "unconverted", "cut_off", "bad_checksum"

_clocks: WeakKeyDictionary[FileStream, LagClock] = WeakKeyDictionary()


def take_snapshot(agent: "Agent") -> Snapshot:
    now = time.time()
    snapshot = Snapshot(now, process=os.getpid(), started_at=agent.started_at)
    reads = _oldest_reads(agent)
    for key, lane in agent.lanes.items():
        problem = next(iter(problems_of(lane.health.troubles)), None)
        snapshot.lanes[key] = LaneState(
            lane.health.errors, list(lane.health.sends), lane.health.send_seconds, problem
        )
    snapshot.streams = {name: _stream_state(agent, name, reads, now) for name in agent.outlets}
    snapshot.worst_files = worst(
        file
        for files in agent.file_streams
        for file in _add_files(snapshot.streams[files.name], files, reads, now)
    )
    snapshot.state_problem = next(iter(problems_of(agent.store.troubles)), None)
    if shared := agent.shared:
        snapshot.descriptors = len(shared.descriptors)
        snapshot.spool_bytes = shared.spool.used if shared.spool else 0
    if agent.store.directory:
        snapshot.dead_letter_bytes = directory_bytes(agent.store.directory, dead_letters.DIRECTORY_NAME)
    if agent.file_streams and agent.plan.config.watcher != "poll":
        snapshot.polling = any(isinstance(source, Tailer) and source.is_polling for source in agent.sources)
    worker_totals.add_to(snapshot)
    return snapshot


def directory_bytes(state_dir: str, name: str) -> int:
    size = 0
    with suppress(OSError), os.scandir(os.path.join(state_dir, name)) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):  # removed just now
                size += entry.stat().st_size
    return size


def _oldest_reads(agent: "Agent") -> OldestReads:
    return {key: lane.oldest_reads() for key, lane in agent.lanes.items()}


def _stream_state(agent: "Agent", name: str, reads: OldestReads, now: float) -> StreamState:
    outlet = agent.outlets[name]
    chunking = outlet.processor.chunking
    state = StreamState(
        chunker_hits={chunker.name: hits for chunker, hits in zip(chunking.chunkers, chunking.matcher.hits)},
        oddities=dict.fromkeys(_ODDITIES, 0)
        | dict(outlet.processor.counts + agent.plan.streams[name].rules.counts),
    )
    has_files = agent.file_stream(name) is not None
    for key, valve in outlet.lanes.items():
        ledger = valve.lane.ledger
        records, size = (
            Books(*(totals[name, entry] for entry in Books.__struct_fields__))
            for totals in (ledger.totals, ledger.byte_totals)
        )
        flow = state.flows[key] = Flow(records, size, paused=valve.paused)
        if not has_files:  # all that is known of a queue or a pipe is what has been taken from it
            times = [at for (stream, _), at in reads.get(key, {}).items() if stream == name]
            flow.lag_bytes = valve.lane.unstored_bytes(name)
            flow.lag_seconds = max(0.0, now - min(times, default=now))
    if queue := agent.queues.get(name):
        lines = [line.partition(": ") for line in queue.problems()]
        state.set_problems([Problem(subject, cause) for subject, _, cause in lines])
    return state


def _add_files(state: StreamState, files: FileStream, reads: OldestReads, now: float) -> list[FileState]:
    """Returns those that are behind."""
    clock, behind = _clocks.setdefault(files, LagClock()), {}
    for file in files.roster:
        state.files += bool(file.cursors)
        if file.deleted_at is not None and file.descriptor is not None:
            state.pinned_bytes += os.fstat(file.descriptor).st_size
        if not file.finished:
            behind[file.record.id] = clock.measure(file, reads, now)
    clock.keep_only(behind)
    add_lag(state, behind.values())
    state.lost_bytes = dict.fromkeys(LOSS_CAUSES, 0) | files.roster.lost_bytes
    state.set_problems([problem for troubles in files.all_troubles() for problem in problems_of(troubles)])
    return list(behind.values())


def describe_file(agent: "Agent", path: str) -> FileReport:
    report = FileReport(path, time.time(), True, [])
    for files in agent.file_streams:
        report.findings.append(_finding(agent, files, path, report.taken_at))
        report.waiting[files.name] = {
            key: "paused" if valve.paused else next(iter(valve.lane.health.troubles.causes.values()))
            for key, valve in agent.outlets[files.name].lanes.items()
            if valve.paused or valve.lane.health.troubles.causes
        }
    return report


def _finding(agent: "Agent", files: FileStream, path: str, now: float) -> Finding:
    assert agent.shared
    real = os.path.realpath(path)
    if file := files.roster.by_path.get(real):
        if file.record.skipped:
            return Finding(files.name, reason=OLD_GENERATION)
        state = _clocks.setdefault(files, LagClock()).measure(file, _oldest_reads(agent), now)
        state.note = files.reader.troubles.causes.get(real) or files.troubles.causes.get(real) or state.note
        return Finding(files.name, state)
    logs = {log: generations[-1].record.name for log, generations in files.roster.logs.items()}
    reason = why_not_read(path, files.selection, Survey(files.selection, logs, agent.shared.own_files))
    return Finding(files.name, reason=reason or "it is new, and the next scan will take it")
