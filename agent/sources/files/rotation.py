"""Reconcile what a scan found with what was known. docs/architecture.md numbers the steps."""

import os
import time
from collections.abc import Callable
from contextlib import closing

from agent.formats.charsets import charset_in_use
from agent.formats.compression import EXTENSIONS, MAGIC_BYTES
from agent.model import Position
from agent.sources.files import deletion, identity
from agent.sources.files.discovery import Sighting, Survey
from agent.sources.files.generations import lineage
from agent.sources.files.identity import Likeness
from agent.sources.files.opening import UntrustedLink
from agent.sources.files.probe import Probe
from agent.sources.files.roster import Roster
from agent.sources.files.tracked import Changed, TrackedFile, signature_of
from agent.state.records import FileRecord, Fingerprint
from agent.trouble import describe

TWIN_SECONDS = 5.0  # a copy left alone this long was not the first half of a rotation
_TWIN_BYTES_PER_SECOND = 10 << 20  # logrotate syncs a large copy before it truncates
_CHEAP_REPEAT_BYTES = 64 << 10
_FACELESS_BYTES = 64  # any line of the log might begin with so few
UNFINISHED_ARCHIVE_SECONDS = 60.0
UNREACHABLE_SECONDS = 86400.0  # how long to remember files whose whole directory is away


class Reconciliation:
    def __init__(
        self,
        roster: Roster,
        survey: Survey,
        now: float,
        is_first_start: Callable[[str], bool],
        from_end: bool,
    ) -> None:
        self.touched: list[TrackedFile] = []  # may have something to read
        self.deleted: list[TrackedFile] = []  # can be read only through a descriptor or the spool
        self.unsettled = False  # another scan should follow soon
        self._roster = roster
        self._survey = survey
        self._now = now
        self._is_first_start = is_first_start
        self._from_end = from_end
        self._unclaimed = dict(survey.sightings)
        self._by_inode: dict[tuple[str, int], Sighting] | None = None
        self._missing: list[TrackedFile] = []
        self._rotated: set[str] = set()  # logs
        self._awaited: set[str] = set()  # logs with a generation that cannot be judged yet
        self._new: set[TrackedFile] = set()
        self._unordered: list[tuple[Sighting, TrackedFile]] = []

        for file in roster:
            self._locate(file)
        strangers = sorted(self._unclaimed.values(), key=lambda sighting: sighting.seniority)
        if self._missing or self.deleted:
            self._find_heirs(strangers)
        self._adopt_all([sighting for sighting in strangers if sighting.key in self._unclaimed])
        for file in self._missing:
            self._miss(file)

    # 1. Each known file, by its inode, checked by its content.

    def _locate(self, file: TrackedFile) -> None:
        record = file.record
        if file.deleted_at is not None and deletion.is_still_held(file, self._roster):
            self.deleted.append(file)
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
                if (
                    is_faceless and sighting.path != record.log
                ):  # it may have been copied and truncated unseen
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
        self._missing.append(file)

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
            try:
                status = os.lstat(path)
            except OSError:
                continue
            # Without a descriptor or any content to go by, an equal inode number proves nothing.
            is_provable = file.descriptor is not None or record.fingerprint.tails
            if status.st_ino == record.inode and is_provable and not self._survey.is_own(path):
                self._survey.directories.list(os.path.dirname(path))
                return Sighting(path, record.name, record.log, False, status)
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
                resized = file.signature and file.signature[0] != sighting.status.st_size
                if resized or probe.size > record.size:
                    record.complete = False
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
        self.deleted.append(file)
        self.touched.append(file)
        return True

    def _settle(self, file: TrackedFile, sighting: Sighting) -> None:
        record = file.record
        if (sighting.path, sighting.key) != (record.path, file.key) or record.missing_since:
            if sighting.path != record.path:
                self._note_rotation(file)
            self._roster.displace(file)
            record.path, record.missing_since = sighting.path, None
            record.device, record.inode = sighting.key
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

    # 2. A file that is gone lives on in the generation that has its content.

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
                file.hold(probe.take_descriptor())
        except OSError:
            self._awaited.add(record.log)
            self.unsettled = True
            del self._unclaimed[sighting.key]
            return
        (self.deleted if is_deleted else self._missing).remove(file)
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

    # 3. All else is new, unless it is a copy in the making or from before the first start.

    def _adopt_all(self, strangers: list[Sighting]) -> None:
        # Originals first, so that a copy or an archive being made of one is known for its twin.
        adopted = self._unordered + [
            (sighting, file)
            for sighting in sorted(
                strangers, key=lambda found: (found.path != found.log, found.path.endswith(EXTENSIONS))
            )
            if (file := self._consider(sighting))
        ]
        for _, file in sorted(adopted, key=lambda pair: pair[0].seniority):
            file.record.order = self._roster.next_order()
            file.save()
        for log in {file.record.log for _, file in adopted}:
            files = self._roster.logs[log]
            live = self._roster.by_path.get(log)
            if live in files and live and not live.changed and live.deleted_at is None:
                live.record.order = self._roster.next_order()
                live.save()
            files.sort(key=lambda file: file.record.order)

    def _consider(self, sighting: Sighting) -> TrackedFile | None:
        skipped = not sighting.matched and (
            self._is_first_start(sighting.name) or (sighting.doubtful and self._is_neighbour(sighting))
        )
        size = sighting.status.st_size
        if (not size and sighting.path != sighting.log) or (
            size < MAGIC_BYTES and sighting.path.endswith(EXTENSIONS)
        ):
            self._await_if_recent(sighting)
            return None
        try:
            with closing(Probe(sighting)) as probe:
                if not self._is_first_start(sighting.name) and self._must_wait(probe):
                    return None
                return self._adopt(sighting, probe, skipped)
        except FileNotFoundError:
            self.unsettled = True
        except OSError as error:
            if skipped and not isinstance(error, UntrustedLink):
                return self._adopt(sighting, None, skipped)
            self._survey.errors[sighting.name if sighting.matched else sighting.path] = describe(error)
        return None

    def _is_neighbour(self, sighting: Sighting) -> bool:
        """A doubtful name is a generation if its log rotates to such names, or has just gone unseen."""
        records = (file.record for file in self._roster.logs.get(sighting.log, ()))
        paths = [record.path for record in records if not record.skipped and record.path != record.log]
        if not paths:
            return sighting.log not in self._rotated
        return not any(lineage(os.path.basename(path)).doubtful for path in paths)

    def _await_if_recent(self, sighting: Sighting) -> bool:
        is_recent = time.time() - sighting.status.st_ctime < UNFINISHED_ARCHIVE_SECONDS
        if is_recent and sighting.path.endswith(EXTENSIONS):
            self._awaited.update(sighting.kin)
        return is_recent

    def _must_wait(self, probe: Probe) -> bool:
        sighting = probe.sighting
        relatives = [file for log in sighting.kin for file in self._roster.logs.get(log, ())]
        if probe.unfinished and relatives and self._await_if_recent(sighting):
            return True
        if sighting.doubtful and sighting.matched:
            return False
        for file in relatives:
            is_peer = file in self._new and file.record.path != file.record.log and not probe.compression
            is_spooled = file.spooled and file.descriptor is None
            if file.changed or file.record.compression or is_peer or is_spooled:
                continue
            try:
                is_twin = identity.is_prefix(probe.read, probe.size, file.read_raw)
            except Changed:
                self.unsettled = True
                return True
            except OSError:
                continue  # it may never be readable; at worst, this repeats lines
            if is_twin:
                size = sighting.status.st_size
                left_alone = (
                    time.time() - sighting.status.st_ctime > TWIN_SECONDS + size / _TWIN_BYTES_PER_SECOND
                )
                return not (left_alone and (sighting.matched or probe.size <= _CHEAP_REPEAT_BYTES))
        return False

    def _adopt(self, sighting: Sighting, probe: Probe | None, skipped: bool) -> TrackedFile:
        roster = self._roster
        record = FileRecord(
            roster.new_id(), roster.stream, sighting.name, sighting.log, sighting.path, *sighting.key,
            order=0, fingerprint=Fingerprint(), marks={}, skipped=skipped,
        )  # fmt: skip
        file = roster.add(record)
        self._new.add(file)
        if not probe:
            return file
        record.compression = probe.compression
        if probe.compression:
            file.take_in(0, probe.read(0, probe.size))
            file.signature = signature_of(sighting.status)
        file.hold(probe.take_descriptor())
        if not probe.compression:
            file.observe(sighting.status)
        if skipped:
            file.close()
        elif self._from_end:
            self._skip_to_end(file)
        self.touched.append(file)
        return file

    def _skip_to_end(self, file: TrackedFile) -> None:
        record, rules = file.record, self._roster.rules
        offset = record.size
        charset = charset_in_use(rules.charset, record.marked_charset)
        if record.compression:
            record.complete = True
        elif rules.framer("utf-8").is_text:  # a half line there is shipped whole
            start, newline = max(0, offset - rules.max_record_bytes) // 4 * 4, "\n".encode(charset)
            found = file.read_raw(start, offset - start).rfind(newline)
            offset = start + found + len(newline) if found >= 0 else offset if start else 0
        for lane in record.marks:
            record.marks[lane] = Position(offset, offset)
            file.rewind(lane)

    # 4. What two scans in a row have not found is gone.

    def _miss(self, file: TrackedFile) -> None:
        record = file.record
        file.misses += 1
        if file.misses < 2:
            self.unsettled = True
            return
        if record.log in self._awaited:
            return
        if record.missing_since is None:
            replaced = file.key in self._survey.sightings
            self._roster.lose_after(file, 0, "truncated" if replaced else "deleted")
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
