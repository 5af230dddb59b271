"""Decide which file each lane reads next, and share a read among the lanes that keep pace."""

import time
from collections.abc import Callable, Collection

from agent.model import Outlet
from agent.sources.cutter import READ_BYTES, Seam
from agent.sources.files import seams
from agent.sources.files.archives import Archive
from agent.sources.files.roster import Roster
from agent.sources.files.tracked import Changed, Cursor, TrackedFile
from agent.trouble import Troubles, describe

_TURN_SECONDS = 0.05
_COST_OF_A_READ = 1024  # in bytes of a turn's budget


class Reader:
    def __init__(self, outlet: Outlet, roster: Roster, want_scan: Callable[[], None]) -> None:
        self.outlet = outlet
        self.finishing = False
        self.troubles = Troubles()
        self.next_due = float("inf")
        self._roster = roster
        self._want_scan = want_scan
        self._pending: dict[str, dict[str, None]] = {}  # by lane, the logs in the order of their turns
        self._holding: set[Cursor] = set()
        self._unpacking: dict[str, Cursor] = {}  # one archive a lane, as each takes megabytes

    def touch(self, file: TrackedFile) -> None:
        """There may be more to read in it."""
        for cursor in file.cursors.values():
            self.queue(cursor)

    def touch_if_behind(self, file: TrackedFile) -> None:
        for cursor in file.cursors.values():
            if cursor.unread or file.may_have_more(cursor):
                self.queue(cursor)

    def queue(self, cursor: Cursor) -> None:
        cursor.unread = True
        self._pending.setdefault(cursor.lane, {})[cursor.file.record.log] = None

    def keep_only(self, lanes: Collection[str]) -> None:
        self._pending = {lane: logs for lane, logs in self._pending.items() if lane in lanes}

    def exhausted(self, ignoring: Collection[str] = ()) -> bool:
        return not any(logs for lane, logs in self._pending.items() if lane not in ignoring)

    @property
    def has_work(self) -> bool:
        lanes = self.outlet.lanes
        return any(logs and lanes[lane].hungry for lane, logs in self._pending.items())

    def turn(self, now: float) -> None:
        """Give each hungry lane about one read's worth, from the logs that have waited longest."""
        if now >= self.next_due:
            self._queue_due(now)
        for lane, logs in self._pending.items():
            budget, until = READ_BYTES, time.monotonic() + _TURN_SECONDS
            while logs and budget > 0 and time.monotonic() < until and self.outlet.lanes[lane].hungry:
                log = next(iter(logs))
                del logs[log]
                if cursor := self._next_cursor(log, lane):
                    budget -= self._read(cursor, now) + _COST_OF_A_READ
                    if self._next_cursor(log, lane):
                        logs[log] = None

    def _next_cursor(self, log: str, lane: str) -> Cursor | None:
        for file in () if log in self._roster.withheld else self._roster.logs.get(log, ()):
            cursor = file.cursors.get(lane)
            if file.changed and cursor and file.misses < 2:
                return None  # its successors wait for the scan that will find it
            if cursor and cursor.unread and not file.changed:
                other = self._unpacking.get(lane)
                if file.record.compression and other and self._is_unpacking(other):
                    return other
                return cursor
        return None

    def _is_unpacking(self, cursor: Cursor) -> bool:
        file = cursor.file
        return bool(
            cursor.archive and cursor.unread and not file.changed and file.cursors.get(cursor.lane) is cursor
        )

    def _read(self, cursor: Cursor, now: float) -> int:
        file, cutter, seam = cursor.file, cursor.cutter, Seam()
        if self._roster.rules.joining:
            if holder := seams.holder_before(cursor, self._roster):
                cursor.unread = seams.has_begun(file)
                if cursor.unread:
                    self.queue(holder)
                return 0
            seam = seams.seam_of(file, self._roster)
        group = [
            other
            for other in file.cursors.values()
            if other is cursor
            or (other.unread and other.cutter.position == cutter.position and self._may_share(other))
        ]
        if file.record.compression:
            file.archive = cursor.archive = cursor.archive or Archive(file.record.compression)
        try:
            batch = cutter.cut(file, now, self.finishing, self.outlet.most_records, seam)
        except Changed:
            file.changed = True
            self._want_scan()
            return 0
        except OSError as error:
            self.troubles.report(file.record.path, describe(error))
            file.changed, file.signature = True, None  # the next scan tries it again
            return 0
        finally:
            file.archive = None
        if file.damage and cutter.at_end:
            self.troubles.report(file.record.path, file.damage)
        elif self.troubles.causes:
            self.troubles.resolve(file.record.path)
        for member in group:
            self._after_read(member, cursor)
        for member in group if cutter.at_end else ():
            member.archive = None
        if batch:
            batch.first_seen, batch.routings = file.record.first_seen, file.record.routings
            self._roster.commit_before_sending()
            self.outlet.deliver(batch, cutter.position, {member.lane: member for member in group})
            return batch.end - batch.start
        return 0 if cutter.at_end else READ_BYTES

    def _may_share(self, cursor: Cursor) -> bool:
        """Only if it is this lane's next read of that log too: generations go oldest first."""
        has_room = self.outlet.lanes[cursor.lane].has_room
        return has_room and self._next_cursor(cursor.file.record.log, cursor.lane) is cursor

    def _after_read(self, member: Cursor, leader: Cursor) -> None:
        if member is not leader:
            member.cutter.follow(leader.cutter)
        member.unread = not member.cutter.at_end
        if leader.archive:
            member.archive = leader.archive
            self._unpacking[member.lane] = member
            for other in member.file.cursors.values():  # one that was left behind must unpack for itself
                if other.archive is leader.archive and other.cutter.position < leader.cutter.position:
                    other.archive = None
        if member.cutter.due is not None:
            self._holding.add(member)
            self.next_due = min(self.next_due, member.cutter.due)

    def _queue_due(self, now: float) -> None:
        self.next_due = float("inf")
        for cursor in list(self._holding):
            due = cursor.cutter.due
            if due is not None and due > now:
                self.next_due = min(self.next_due, due)
                continue
            self._holding.remove(cursor)
            if due is not None and cursor.file.cursors.get(cursor.lane) is cursor:
                self.queue(cursor)
