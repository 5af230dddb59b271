"""The files that one stream knows, by log and by path."""

import logging
import os
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from agent.config.units import show_size
from agent.model import Origin, Position
from agent.sources.files.descriptors import Descriptors
from agent.sources.files.selection import name_groups
from agent.sources.files.spool import Spool
from agent.sources.files.tracked import TrackedFile
from agent.sources.rules import Rules
from agent.state.records import FileRecord
from agent.state.store import Store

log = logging.getLogger("tailrace")

DAY = 86400
_DAYS_KEPT = 60


class Roster:
    def __init__(
        self,
        stream: str,
        lanes: Iterable[str],
        rules: Rules,
        store: Store,
        descriptors: Descriptors,
        spool: Spool | None,
    ) -> None:
        self.stream = stream
        self.lanes = list(lanes)
        self.rules = rules
        self.store = store
        self.descriptors = descriptors
        self.spool = spool
        self.logs: dict[str, list[TrackedFile]] = {}  # generations, oldest first
        self.by_path: dict[str, TrackedFile] = {}
        self.lost_bytes: Counter[str] = Counter()  # by cause
        self.withheld: set[str] = set()  # logs that are kept, and not read until more is known of their pod
        self._must_commit = False
        self.grown_before_crash: set[str] = set()  # ids whose size may have been saved too small
        self.name_regex: str | None = None
        self._last_order = 0

    def __iter__(self) -> Iterator[TrackedFile]:
        return iter([file for files in self.logs.values() for file in files])

    def origin_of(self, record: FileRecord) -> Origin:
        groups = self.name_regex and name_groups(self.name_regex, os.path.basename(record.name))
        return Origin(
            self.stream, record.id, record.name, record.log, record.inode, record.fields, groups or {}
        )

    def next_order(self) -> int:
        self._last_order += 1
        return self._last_order

    def new_id(self) -> str:
        self._must_commit = True
        return os.urandom(12).hex()

    def note_growth(self, record: FileRecord) -> None:
        """Call before the record's size is raised."""
        if self.rules.keeps_first_seen and record.id not in self.grown_before_crash:
            now = time.time()
            if not record.first_seen or record.first_seen[-1][1] // DAY != now // DAY:
                record.first_seen = [*record.first_seen[-_DAYS_KEPT:], (record.size, now)]
                self._must_commit = True

    def commit_before_sending(self) -> None:
        """A record sent again after a crash must have the same file id and the same day."""
        if self._must_commit:
            self._must_commit = False
            self.store.commit(durable=True)

    def add(self, record: FileRecord) -> TrackedFile:
        if not record.skipped and not record.marks:
            record.marks = dict.fromkeys(self.lanes, Position())
        file = TrackedFile(record, self)
        self._last_order = max(self._last_order, record.order)
        self.place(file)
        return file

    def place(self, file: TrackedFile) -> None:
        """Enter it under its record's log and path."""
        files = self.logs.setdefault(file.record.log, [])
        files.append(file)
        files.sort(key=lambda other: other.record.order)
        self.by_path[file.record.path] = file
        file.save()

    def displace(self, file: TrackedFile) -> None:
        files = self.logs[file.record.log]
        files.remove(file)
        if not files:
            del self.logs[file.record.log]
        if self.by_path.get(file.record.path) is file:
            del self.by_path[file.record.path]

    def declare_lanes(self, keeping: Collection[str] | None = None) -> None:
        """Tell the audit which lanes each file has, and what those about to be given up will miss."""
        if not (witness := self.store.witness):
            return
        for record in (file.record for file in self):
            witness.note_lanes(record)
            for lane in record.marks.keys() - keeping if keeping is not None else ():
                witness.lost(record, [lane], record.marks[lane].sent, record.routings[-1][0], "sink_removed")

    def forget(self, file: TrackedFile) -> None:
        self.displace(file)
        self.unspool(file)
        if self.store.witness:
            self.store.witness.ended(file.record)
        file.close()
        file.cursors.clear()
        self.store.delete(FileRecord, file.record.id)

    def unspool(self, file: TrackedFile) -> None:
        # Without the commit, a crash would leave watermarks that point into nothing.
        if file.spooled and self.spool and self.store.commit():
            self.spool.remove(file.spooled)
            file.spooled = None

    def lose_after(self, file: TrackedFile, kept: int, cause: str) -> None:
        """The file's content past `kept` is gone. What a lane has not read of that is lost."""
        record = file.record
        read = min(
            (
                c.cutter.position.offset if c.cutter.due else c.cutter.position.sent
                for c in file.cursors.values()
            ),
            default=record.size,
        )
        reported = record.lost_from is not None
        lost = (record.size if record.lost_from is None else record.lost_from) - max(kept, read)
        if lost > 0 or not reported:
            record.lost_from = max(kept, read)
            file.save()
        if lost > 0:
            self.lost_bytes[cause] += lost
            self._declare_lost(record, max(kept, read), lost, cause)
            log.error(
                "%s: LOST %d bytes (%s) that were not yet sent: %s",
                record.path,
                lost,
                show_size(lost),
                LOSS_CAUSES[cause],
            )
        elif (
            not reported
            and file.cursors
            and record.compression
            and not record.complete
            and cause != "truncated"
        ):
            log.error("%s: LOST what was not yet sent of this archive: %s", record.path, LOSS_CAUSES[cause])
            self._declare_lost(record, record.size, 0, cause)

    def _declare_lost(self, record: FileRecord, start: int, length: int, cause: str) -> None:
        if self.store.witness:
            self.store.witness.lost(record, record.marks, start, start + length, cause)


LOSS_CAUSES = {
    "sink_removed": "its sink was taken out of the configuration",
    "truncated": "it was truncated or overwritten, and no copy holds them",
    "deleted": "it was deleted while the agent did not have it open",
    "pod_unknown": "it was deleted, and its pod was gone before the agent could tell if it was selected",
    "spool_full": "it was deleted, its sink is not taking records, and the spool is full",
}
