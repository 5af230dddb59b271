"""Reconcile what a scan found with what was known. docs/architecture.md numbers the steps."""

import os
import time
from contextlib import closing

from agent.sources.files import deletion, identity
from agent.sources.files.adoption import Adoption, Start
from agent.sources.files.discovery import Sighting, Survey
from agent.sources.files.identity import Likeness
from agent.sources.files.probe import Probe
from agent.sources.files.roster import Roster
from agent.sources.files.tracked import Changed, TrackedFile, signature_of
from agent.trouble import describe

_FACELESS_BYTES = 64  # any line of the log might begin with so few
UNREACHABLE_SECONDS = 86400.0  # how long to remember files whose whole directory is away


class Reconciliation:
    def __init__(
        self,
        roster: Roster,
        survey: Survey,
        now: float,
        start: Start,
    ) -> None:
        self.touched: list[TrackedFile] = []  # may have something to read
        self.deleted: dict[TrackedFile, None] = {}  # can be read only through a descriptor or the spool
        self.unsettled = False  # another scan should follow soon
        self._roster = roster
        self._survey = survey
        self._now = now
        self._unclaimed = dict(survey.sightings)
        self._by_inode: dict[tuple[str, int], Sighting] | None = None
        self._missing: dict[TrackedFile, None] = {}
        self._rotated: set[str] = set()  # logs
        self._awaited: set[str] = set()  # logs with a generation that cannot be judged yet
        self._unordered: list[tuple[Sighting, TrackedFile]] = []

        for file in roster:
            self._locate(file)
        strangers = sorted(self._unclaimed.values(), key=lambda sighting: sighting.seniority)
        if self._missing or self.deleted:
            self._find_heirs(strangers)
        adoption = Adoption(roster, self._rotated, start)
        adoption.adopt_all([found for found in strangers if found.key in self._unclaimed], self._unordered)
        self.touched += adoption.adopted
        self.unsettled |= adoption.unsettled
        self._awaited |= adoption.awaited
        survey.errors |= adoption.errors
        for file in self._missing:
            self._miss(file)

    # First: each known file, by its inode, checked by its content.

    def _locate(self, file: TrackedFile) -> None:
        record = file.record
        if file.deleted_at is not None and deletion.is_still_held(file, self._roster):
            self.deleted[file] = None
            return
        sighting = self._unclaimed.get(file.key) or self._renumbered(file) or self._elsewhere(file)
        if sighting and file.is_as_last_seen(sighting):
            self._unclaimed.pop(sighting.key, None)
            return
        was_empty = not record.size and not record.skipped
        is_faceless = record.path == record.log and record.size < _FACELESS_BYTES and file.is_unread
        if (
            was_empty
            and file.descriptor is None
            and not (sighting and sighting.path == record.path == record.log)
        ):
            self._rotated.add(record.log)
            self._roster.forget(file)  # nothing identifies it, and nothing was read of it
            return
        try:
            if sighting and self._is_still(file, sighting):
                if is_faceless and sighting.path != record.log:  # perhaps after an unseen copy
                    self._unordered.append((sighting, file))
                self._unclaimed.pop(sighting.key, None)
                self._settle(file, sighting)
                return
            if not sighting and self._is_held(file):
                return
        except (FileNotFoundError, Changed):
            self.unsettled = True
        except OSError as error:  # it may well be there: neither lose it nor take it for a new file
            self._survey.errors[record.path] = describe(error)
            self._unclaimed.pop(sighting.key if sighting else file.key, None)
            file.changed, file.misses = True, 2
            return
        file.close()
        file.changed, file.signature = True, None
        self._note_rotation(file)
        self._missing[file] = None

    def _note_rotation(self, file: TrackedFile) -> None:
        if not file.record.skipped:  # that may be a neighbour, whose rotations say nothing of this log
            self._rotated.add(file.record.log)

    def _renumbered(self, file: TrackedFile) -> Sighting | None:
        """Device numbers may change from one boot to the next."""
        if file.descriptor is not None:
            return None
        if self._by_inode is None:
            self._by_inode = {(os.path.dirname(s.path), s.key[1]): s for s in self._unclaimed.values()}
        sighting = self._by_inode.get((os.path.dirname(file.record.path), file.record.inode))
        return sighting if sighting and sighting.key in self._unclaimed else None

    def _elsewhere(self, file: TrackedFile) -> Sighting | None:
        """It may have been given a name that says nothing, or moved to another directory."""
        record = file.record
        if record.skipped or file.key in self._survey.sightings:
            return None
        paths = [record.path]
        if file.descriptor is not None:
            paths.append(os.path.realpath(f"/proc/self/fd/{file.descriptor}"))
        elif record.fingerprint.tails and (
            listing := self._survey.directories.list(os.path.dirname(record.path))
        ):
            paths.append(os.path.join(listing.real, listing.inodes.get(record.inode, "")))
        for path in paths:
            if self._survey.is_outside(record.name, path):
                continue
            try:
                status = os.lstat(path)
            except OSError:
                continue
            # Without a descriptor or any content to go by, an equal inode number proves nothing.
            is_provable = file.descriptor is not None or record.fingerprint.tails
            if status.st_ino == record.inode and is_provable and not self._survey.is_own(path):
                self._survey.directories.list(os.path.dirname(path))
                return Sighting(path, record.name, record.log, False, status, fenced=bool(self._survey.fence))
        return None

    def _is_still(self, file: TrackedFile, sighting: Sighting) -> bool:
        record = file.record
        if record.skipped and (sighting.matched or not record.fingerprint.tails):
            return not sighting.matched and record.path == sighting.path and not record.size
        if file.descriptor is not None and not record.compression:
            return file.observe(os.fstat(file.descriptor))
        with closing(Probe(sighting)) as probe:
            if probe.compression != record.compression:
                return False
            if probe.compression:
                if (
                    not probe.likeness(record.fingerprint)
                    and record.fingerprint.tails
                    and not probe.unfinished
                ):
                    return False
                if record.packed_size != sighting.status.st_size:
                    record.complete, record.packed_size = False, sighting.status.st_size
                    file.save()
                    self._restart_unpacking(file)
                file.signature = signature_of(sighting.status)
            file.hold(probe.take_descriptor())
        return bool(record.compression) or file.observe(sighting.status)

    def _is_held(self, file: TrackedFile) -> bool:
        if file.record.skipped:
            return False
        if file.descriptor is not None:
            if not file.record.compression and not file.observe(os.fstat(file.descriptor)):
                return False
        elif file.spooled:
            file.sealed = True
        else:
            return False
        file.deleted_at, file.changed = self._now, False
        self._rotated.add(file.record.log)
        self.deleted[file] = None
        self.touched.append(file)
        return True

    def _settle(self, file: TrackedFile, sighting: Sighting) -> None:
        record = file.record
        if (sighting.path, sighting.key) != (record.path, file.key) or record.missing_since:
            if sighting.path != record.path:
                self._note_rotation(file)
            self._roster.displace(file)
            record.path, record.missing_since = sighting.path, None
            record.device, record.inode, record.lost_from = *sighting.key, None
            if sighting.matched and record.log not in (sighting.log, *sighting.kin):
                record.log, record.name, record.order = sighting.log, sighting.name, self._roster.next_order()
            self._roster.place(file)
        file.changed, file.misses = False, 0
        if record.skipped:
            file.close()
        self.touched.append(file)

    @staticmethod
    def _restart_unpacking(file: TrackedFile) -> None:
        for cursor in file.cursors.values():
            cursor.archive = None

    # Then: a file that is gone lives on in the generation that has its content.

    def _find_heirs(self, strangers: list[Sighting]) -> None:
        by_log: dict[str, list[Sighting]] = {}
        for sighting in strangers:
            for log in sighting.kin:
                by_log.setdefault(log, []).append(sighting)
        for file in sorted([*self._missing, *self.deleted], key=lambda file: file.record.order):
            candidates = [s for s in by_log.get(file.record.log, ()) if s.key in self._unclaimed]
            likenesses = [self._likeness(file, sighting) for sighting in candidates]
            if any(likenesses):
                self._inherit(file, candidates[likenesses.index(max(likenesses))], max(likenesses))

    def _likeness(self, file: TrackedFile, sighting: Sighting) -> Likeness:
        try:
            with closing(Probe(sighting)) as probe:
                return probe.likeness(file.record.fingerprint)
        except OSError:
            self._awaited.add(file.record.log)
            return Likeness.DIFFERENT

    def _inherit(self, file: TrackedFile, sighting: Sighting, likeness: Likeness) -> None:
        record = file.record
        is_deleted = file.deleted_at is not None and file not in self._missing
        if is_deleted and not self._may_let_go(file, sighting, likeness):
            del self._unclaimed[sighting.key]  # the original may hold more than its copy does
            return
        try:
            with closing(Probe(sighting)) as probe:
                if likeness is Likeness.PREFIX and not probe.is_sample:
                    self._roster.lose_after(file, probe.size, "truncated")
                    identity.shorten(record.fingerprint, probe.size)
                    record.size = probe.size
                record.compression, record.complete = probe.compression, is_deleted and file.finished
                record.packed_size = sighting.status.st_size
                file.hold(probe.take_descriptor())
        except OSError:
            self._awaited.add(record.log)
            self.unsettled = True
            del self._unclaimed[sighting.key]
            return
        del (self.deleted if is_deleted else self._missing)[file]
        del self._unclaimed[sighting.key]
        self._roster.unspool(file)
        self._restart_unpacking(file)
        file.deleted_at, file.sealed = None, False
        file.signature = signature_of(sighting.status)
        if not record.compression:
            file.observe(sighting.status)
        self._settle(file, sighting)
        file.save()

    @staticmethod
    def _may_let_go(file: TrackedFile, heir: Sighting, likeness: Likeness) -> bool:
        if file.descriptor is None:
            return file.finished or bool(file.spooled and file.spooled.end < file.record.size)
        if not file.sealed and file.has_writer() is not False:
            return False
        status = os.fstat(file.descriptor)
        if file.finished and status.st_size == file.record.size:
            return True
        return likeness is Likeness.SAME and status.st_mtime_ns <= heir.status.st_mtime_ns

    # Last: what two scans in a row have not found is gone.

    def _miss(self, file: TrackedFile) -> None:
        record = file.record
        file.misses += 1
        if file.misses < 2:
            self.unsettled = True
            return
        if record.log in self._awaited:
            return
        # Asked again each time, since a lane may have dropped what it had read.
        self._roster.lose_after(file, 0, "truncated" if file.key in self._survey.sightings else "deleted")
        if record.missing_since is None:
            record.missing_since = time.time()
            file.save()
        in_flight = any(record.marks[lane] != cursor.cutter.position for lane, cursor in file.cursors.items())
        listing = self._survey.directories.list(os.path.dirname(record.path))
        # An empty or absent directory may be a volume that is not mounted yet.
        may_return = (
            not (listing and listing.names) and time.time() - record.missing_since < UNREACHABLE_SECONDS
        )
        if not in_flight and not may_return:
            self._roster.forget(file)
