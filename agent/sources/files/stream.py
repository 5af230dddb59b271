"""One stream's files. Everything here is driven by calls that are told the time."""

import logging
import time
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from msgspec import Struct

from agent.config.schema import StreamConfig
from agent.model import Outlet
from agent.sources.cutters import make_cutter
from agent.sources.files import deletion
from agent.sources.files.adoption import Start
from agent.sources.files.descriptors import Descriptors
from agent.sources.files.discovery import OwnFiles, Survey
from agent.sources.files.globs import absolute
from agent.sources.files.reader import Reader
from agent.sources.files.roster import DAY, Roster
from agent.sources.files.rotation import Reconciliation
from agent.sources.files.routings import Routings
from agent.sources.files.selection import Selection
from agent.sources.files.singer_watermarks import adopt_watermark
from agent.sources.files.spool import Spool
from agent.sources.files.tracked import Changed, TrackedFile
from agent.sources.rules import Rules
from agent.state.records import FileRecord, Running, StreamRecord
from agent.state.store import Store
from agent.trouble import Troubles, describe

if TYPE_CHECKING:
    from agent.sources.kubernetes.gate import PodGate

log = logging.getLogger("tailrace")

_TEND_SECONDS = 0.25
_SCAN_SHARE = 0.1  # of the time, however often directories change


class Shared(Struct):
    """What all file streams of an agent have in common."""

    store: Store
    descriptors: Descriptors
    spool: Spool | None
    own_files: OwnFiles


class FileStream:
    def __init__(self, name: str, config: StreamConfig, rules: Rules, outlet: Outlet, shared: Shared) -> None:
        self.name = name
        self.config = config
        self.roster = Roster(name, (), rules, shared.store, shared.descriptors, shared.spool)
        self.gate: PodGate | None = None
        self.selection = self._select()
        self.reader = Reader(outlet, self.roster, self.want_scan)
        self.troubles = Troubles()
        self.passed_over: dict[str, str] = {}
        self.directories: Collection[str] = ()
        self.wants_scan = True
        self.scanned_at = self._scan_allowed_at = self._tend_at = 0.0
        self._shared = shared
        self._deleted: dict[TrackedFile, None] = {}
        self._upkeep = Troubles()
        self._resume()
        self.routings = Routings(self.roster, self.reader)

    def _select(self) -> Selection:
        """The files that the configuration asks for. For pods' logs, a gate has a say too."""
        config, selection = self.config, Selection.of(self.config)
        self.roster.name_regex = config.name_regex
        if not config.kubernetes:
            if self.gate:
                self.gate.stop()
            self.gate, self.roster.withheld = None, set()
            return selection
        from agent.sources.kubernetes.gate import PodGate

        self.gate = self.gate or PodGate(config.kubernetes, self.roster, self.want_scan)
        self.gate.configure(config.kubernetes)
        selection.leaves_out = self.gate.leaves_out
        return selection

    def _resume(self) -> None:
        store = self._shared.store
        before = next((record for record in store.load(StreamRecord) if record.name == self.name), None)
        # Logs outside this selection have their first start now. After a loss of state none has.
        self._known_selection = self.selection if store.recovering else None
        if before:
            self._known_selection = Selection(before.paths, before.exclude, before.name_regex)
        self._take_up_records()

    def _take_up_records(self) -> None:
        store, spool = self._shared.store, self._shared.spool
        records = {record.id: record for record in store.load(FileRecord) if record.stream == self.name}
        followed = {file.record.id for file in self.roster}
        spooled = {}
        for record, kept in spool.found(self.name) if spool else ():
            if record.id in followed:
                continue
            spooled[record.id] = kept
            # The header is as of the deletion. Of each watermark, the later one holds.
            saved = records.get(record.id, record)
            record.marks = {
                lane: max(mark, record.marks.get(lane, mark)) for lane, mark in saved.marks.items()
            }
            record.size = max(record.size, saved.size)
            records[record.id] = record
        crash_days = [running.day for running in store.load(Running) if running.stream == self.name]
        for record in (record for record in records.values() if record.id not in followed):
            if record.first_seen and record.first_seen[-1][1] // DAY in crash_days:
                self.roster.grown_before_crash.add(record.id)
            if not self.selection.takes(record.name):
                continue  # its watermarks stay, should it be configured again
            file = self.roster.add(record)
            if record.id in spooled:
                kept = spooled[record.id]
                file.spooled, file.sealed, file.deleted_at = kept, True, 0.0
                if not record.compression:
                    self.roster.lose_after(file, kept.end, "deleted")
                    record.size = max(record.size, kept.end)
                self.reader.touch(file)

    def reconfigure(self, config: StreamConfig, rules: Rules) -> None:
        """Files stay open and every lane keeps its place."""
        self.config, self.roster.rules = config, rules
        self.selection = self._select()
        self.release(keeping=self.selection)
        self._take_up_records()
        for file in self.roster:
            for cursor in file.cursors.values():
                cursor.cutter = make_cutter(rules, cursor.cutter.position)
            self.reader.touch_if_behind(file)
        self.want_scan()

    def release(self, keeping: Selection | None = None) -> None:
        """Stop following files. Their watermarks stay, should they be configured again."""
        if self.gate and not keeping:
            self.gate.stop()
        for file in self.roster:
            if not keeping or not keeping.takes(file.record.name):
                self.roster.displace(file)
                file.close()
                for cursor in file.cursors.values():  # they stay, for the acknowledgements in flight
                    cursor.cutter.due, cursor.unread = None, False
                self._deleted.pop(file, None)

    def want_scan(self) -> None:
        self.wants_scan = True

    def notice(self, written: Iterable[str]) -> None:
        by_path = self.roster.by_path
        for path in written:
            # An empty file may have been filled, copied and truncated: the scan must find that copy first.
            if (file := by_path.get(path)) and (file.record.size or not self.wants_scan):
                self.reader.touch(file)
                if file.record.compression:
                    self.wants_scan = True

    def next_scan_at(self, interval: float) -> float:
        due = min(self.scanned_at + interval, self.gate.due) if self.gate else self.scanned_at + interval
        return max(self._scan_allowed_at, 0.0 if self.wants_scan else due)

    def scan(self, now: float) -> None:
        began = time.thread_time()
        roster, known = self.roster, self._known_selection
        survey = Survey(
            self.selection,
            {log: files[-1].record.name for log, files in roster.logs.items()},
            self._shared.own_files,
        )

        def is_first_start(name: str) -> bool:
            return known is not self.selection and not (known and known.takes(name))

        start = Start(
            is_first_start, known is None and self.config.start == "end", self.selection.owns_prefixed
        )
        outcome = Reconciliation(roster, survey, now, start)
        for files in roster.logs.values() if self.config.singer and known is not self.selection else ():
            if is_first_start(files[-1].record.name) and all(file.is_unread for file in files):
                adopt_watermark(self.config, files)
        self._deleted, self.wants_scan = outcome.deleted, outcome.unsettled
        if self.gate:
            self.gate.review(now)
            self._deleted = {
                file: None for file in self._deleted if file in roster.logs.get(file.record.log, ())
            }
        self._tend_at = now
        self.directories = survey.to_watch()
        self._report(survey)
        if known is not self.selection:
            self._known_selection = self.selection
            exclude = tuple(
                absolute(pattern) if "/" in pattern else pattern for pattern in self.config.exclude
            )
            roster.store.put(
                self.name,
                StreamRecord(
                    self.name, tuple(map(absolute, self.config.paths)), exclude, self.config.name_regex
                ),
            )
        roster.grown_before_crash.clear()
        if roster.rules.keeps_first_seen:
            roster.store.put(self.name, Running(self.name, int(time.time() // DAY)))
        roster.commit_before_sending()
        for file in outcome.touched:
            self.reader.touch_if_behind(file)
        for file in roster:
            self._after_scan(file)
        self.scanned_at = now
        self._scan_allowed_at = now + min(1.0, (time.thread_time() - began) / _SCAN_SHARE)

    def _after_scan(self, file: TrackedFile) -> None:
        if file.record.routings:
            self.routings.retire(file)
        for cursor in file.cursors.values():
            if cursor.unread:  # it may have been waiting for an older generation to be found
                self.reader.queue(cursor)
        if file.deleted_at is not None and file.sealed and file.finished:
            del self._deleted[file]
            self.roster.forget(file)
        elif self.config.delete_after is not None and self.config.generations != "exact":
            deletion.delete_if_due(file, self.roster, self.config.delete_after, self._upkeep)

    def _report(self, survey: Survey) -> None:
        for path in self.troubles.causes.keys() - survey.errors.keys():
            self.troubles.resolve(path)
        for path, cause in survey.errors.items():
            self.troubles.report(path, cause)
        for path in self.reader.troubles.causes.keys() - self.roster.by_path.keys():
            self.reader.troubles.forget(path)
        for path, reason in survey.passed_over.items():
            if path not in self.passed_over and reason not in ("excluded", "is a directory"):
                log.warning("%s: not read, as it %s", path, reason)
        self.passed_over = survey.passed_over

    def next_turn_at(self) -> float:
        if self.reader.has_work:
            return 0.0
        return min(self.reader.next_due, self._tend_at) if self._deleted else self.reader.next_due

    def turn(self, now: float) -> None:
        if self._deleted and now >= self._tend_at:
            self._tend_at = now + _TEND_SECONDS
            for file in self._deleted:
                try:
                    self._tend(file, now)
                except (OSError, Changed) as error:
                    self._upkeep.report(file.record.path, describe(error))
        self.reader.turn(now)

    def _tend(self, file: TrackedFile, now: float) -> None:
        if deletion.note_growth(file, now):
            self.reader.touch_if_behind(file)
        if deletion.secure(file, self.roster, self.reader.outlet.lanes, self._upkeep):
            self._tend_at = now
        if file.changed or (file.sealed and file.finished):
            self.wants_scan = True  # which finds its heir, or forgets it

    def rewind(self, lane: str) -> None:
        for file in self.roster:
            if lane in file.cursors:
                file.rewind(lane)
                self.reader.touch_if_behind(file)

    def finish(self) -> None:
        self.reader.finishing = True
        for file in self.roster:
            self.reader.touch_if_behind(file)

    def exhausted(self, ignoring: Collection[str]) -> bool:
        awaits_labels = self.gate is not None and self.gate.due < float("inf")
        paused = self.reader.outlet.lanes.keys() - self._running()
        return self.reader.exhausted({*ignoring, *paused}) and not self.wants_scan and not awaits_labels

    def problems(self) -> list[str]:
        lost = [
            f"stream {self.name}: {size} bytes were lost ({cause})"
            for cause, size in self.roster.lost_bytes.items()
        ]
        paused = [f"stream {self.name} is paused, with records left unsent"] * (
            not self.reader.exhausted(self._running())
        )
        return [line for troubles in self.all_troubles() for line in troubles.lines()] + lost + paused

    def _running(self) -> set[str]:
        return {key for key, lane in self.reader.outlet.lanes.items() if not lane.paused}

    def all_troubles(self) -> list[Troubles]:
        return [
            self.troubles,
            self.reader.troubles,
            *([self.gate.watch.troubles, self.gate.held] if self.gate else []),
        ]

    def secure_deleted(self, deadline: float) -> None:
        """Spool what only our descriptors keep, for as long as there is time."""
        self.scan(time.monotonic())
        self.roster.store.delete(Running, self.name)
        for file in self._deleted:
            deletion.note_growth(file, time.monotonic())
            while time.monotonic() < deadline and deletion.secure(
                file, self.roster, self.reader.outlet.lanes, self._upkeep
            ):
                pass
