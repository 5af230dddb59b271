"""The same answers as a running agent gives, from its saved state and a look at the files."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress

from agent.config.schema import STANDARD_STREAM, Config
from agent.daemon.plan import Plan
from agent.daemon.snapshot import directory_bytes
from agent.model import RunError
from agent.sources.files import identity, spool
from agent.sources.files.discovery import Sighting, Survey
from agent.sources.files.opening import open_log
from agent.sources.files.selection import Selection
from agent.state import dead_letters
from agent.state.records import FileRecord, StreamRecord
from agent.state.store import DATABASE_NAME, Damaged, decode_rows, read_rows
from agent.telemetry.lag import add_lag, worst
from agent.telemetry.reasons import OLD_GENERATION, why_not_read
from agent.telemetry.snapshot import (
    FileReport,
    FileState,
    Finding,
    Flow,
    Problem,
    Progress,
    Snapshot,
    StreamState,
)
from agent.trouble import describe

Rows = list[tuple[str, bytes]]


def _saved_rows(state_dir: str | None) -> Rows:
    """From a copy, since even a reader makes SQLite write beside the database."""
    if not state_dir or not os.path.exists(path := os.path.join(state_dir, DATABASE_NAME)):
        return []
    with tempfile.TemporaryDirectory(prefix="tailrace-") as scratch:
        copy = shutil.copy(path, scratch)
        with suppress(FileNotFoundError):
            shutil.copy(f"{path}-wal", scratch)
        try:
            return read_rows(copy)
        except Damaged as damage:
            raise RunError(f"{path} is damaged ({damage}); the next start reads every file again") from None


class _SavedStream:
    def __init__(self, plan: Plan, name: str, rows: Rows, now: float) -> None:
        config = plan.streams[name].config
        self.name = name
        self.selection = Selection.of(config)
        self.files: dict[str, FileState] = {}  # by real path
        self.missing: list[FileState] = []
        self._lanes = plan.streams[name].lanes
        self._now = now
        self._has_run = any(record.name == name for record in decode_rows(rows, StreamRecord))
        self._from_end = config.start == "end" and not self._has_run
        self._state_dir = plan.config.state_dir or ""
        records = {
            record.id: record
            for record in decode_rows(rows, FileRecord)
            if record.stream == name and self.selection.takes(record.name)
        }
        self.survey = Survey(
            self.selection, {each.log: each.name for each in records.values()}, plan.own_files()
        )
        by_key = {(record.device, record.inode): record for record in records.values()}
        for key, sighting in self.survey.sightings.items():
            try:
                record = _confirmed(by_key.get(key), sighting)
            except OSError as error:
                self.survey.errors[sighting.path] = describe(error)
                record = by_key.get(key)
            if record:
                del records[record.id]
            self._add(sighting, record)
        self.missing = list(self._not_found(list(records.values())))

    def _add(self, sighting: Sighting, record: FileRecord | None) -> None:
        size = sighting.status.st_size
        if record:
            if record.skipped:
                return
            if record.compression:
                size = record.size if record.complete else max(record.size + 1, size)
        elif sighting.path != sighting.log and not (
            self._has_run and (sighting.matched or not sighting.doubtful)
        ):
            return
        marks = {lane: mark.sent for lane, mark in record.marks.items()} if record else {}
        furthest = size if self._from_end else max(marks.values(), default=0)  # where a new lane starts
        age = max(0.0, self._now - sighting.status.st_mtime)
        lanes = {lane: _progress(marks.get(lane, furthest), size, age) for lane in self._lanes}
        note = self.survey.errors.get(sighting.path) or (None if record else "not seen by the agent yet")
        self.files[sighting.path] = FileState(self.name, sighting.path, size, lanes, note)

    def _not_found(self, records: list[FileRecord]) -> Iterator[FileState]:
        for record in records:
            size = record.size if record.lost_from is None else record.lost_from
            lanes = {lane: _progress(mark.sent, size, 0.0) for lane, mark in record.marks.items()}
            is_spooled = os.path.exists(
                os.path.join(self._state_dir, spool.DIRECTORY_NAME, f"{record.id}.spool")
            )
            file = FileState(self.name, record.path, size, lanes, _SPOOLED if is_spooled else _GONE)
            if file.lag_bytes:
                yield file


_SPOOLED = "deleted; its rest is in the spool"
_GONE = "gone with bytes unsent; they are lost unless a rotated copy holds them"


def _confirmed(record: FileRecord | None, sighting: Sighting) -> FileRecord | None:
    """A known inode may hold new content. Raises OSError if the file cannot be read."""
    with open(open_log(sighting.path), "rb", buffering=0) as file:
        if not record or record.compression or record.skipped:
            return record
        is_same = identity.is_intact(
            record.fingerprint, lambda offset, size: os.pread(file.fileno(), size, offset)
        )
    return record if is_same else None


def _progress(stored: int, size: int, age: float) -> Progress:
    return Progress(stored, size - stored, age) if stored < size else Progress(stored)


def saved_snapshot(config: Config) -> Snapshot:
    plan, rows, snapshot = Plan(config), _saved_rows(config.state_dir), Snapshot(time.time())
    every_file: list[FileState] = []
    for name, stream in plan.streams.items():
        saved = _SavedStream(plan, name, rows, snapshot.taken_at)
        state = snapshot.streams[name] = StreamState(
            {lane: Flow() for lane in stream.lanes}, files=len(saved.files)
        )
        files = [*saved.files.values(), *saved.missing]
        add_lag(state, files)
        every_file += files
        gone = [Problem(file.path, _GONE) for file in saved.missing if file.note == _GONE]
        state.missing_bytes = sum(file.lag_bytes for file in saved.missing if file.note == _GONE)
        state.set_problems(gone + [Problem(*error) for error in saved.survey.errors.items()])
    snapshot.worst_files = worst(every_file)
    if config.state_dir:
        snapshot.spool_bytes = directory_bytes(config.state_dir, spool.DIRECTORY_NAME)
        snapshot.dead_letter_bytes = directory_bytes(config.state_dir, dead_letters.DIRECTORY_NAME)
    return snapshot


def saved_file_report(config: Config, path: str) -> FileReport:
    plan, rows = Plan(config), _saved_rows(config.state_dir)
    report, real = FileReport(path, time.time(), False, []), os.path.realpath(path)
    for name in (name for name, stream in config.streams.items() if set(stream.paths) - {STANDARD_STREAM}):
        saved = _SavedStream(plan, name, rows, report.taken_at)
        reason = why_not_read(path, saved.selection, saved.survey)
        file = None if reason else saved.files.get(real)
        if file := file or next((file for file in saved.missing if file.path == real), None):
            report.findings.append(Finding(name, file))
        else:
            report.findings.append(Finding(name, reason=reason or OLD_GENERATION))
    return report
