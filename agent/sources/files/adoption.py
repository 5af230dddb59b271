"""Unknown files are new, unless they are copies in the making or from before the first start."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from agent.formats.charsets import charset_in_use
from agent.formats.compression import EXTENSIONS, MAGIC_BYTES
from agent.model import Position
from agent.sources.files import identity
from agent.sources.files.discovery import Sighting
from agent.sources.files.generations import lineage
from agent.sources.files.opening import UntrustedLink
from agent.sources.files.probe import Probe
from agent.sources.files.roster import Roster
from agent.sources.files.tracked import Changed, TrackedFile, signature_of
from agent.state.records import FileRecord, Fingerprint
from agent.trouble import describe

TWIN_SECONDS = 5.0  # a copy left alone this long was not the first half of a rotation
_TWIN_BYTES_PER_SECOND = 10 << 20  # logrotate syncs a large copy before it truncates
_CHEAP_REPEAT_BYTES = 64 << 10
UNFINISHED_ARCHIVE_SECONDS = 60.0


class Start(NamedTuple):
    is_first: Callable[[str], bool]  # for the log of this name
    from_end: bool
    ships_old: bool  # generations that were there before the first start


class Adoption:
    def __init__(self, roster: Roster, rotated: set[str], start: Start) -> None:
        """`rotated` names the logs of which this scan has found a file moved or gone."""
        self.adopted: list[TrackedFile] = []
        self.awaited: set[str] = set()  # logs with a generation that cannot be judged yet
        self.errors: dict[str, str] = {}
        self.unsettled = False
        self._roster = roster
        self._rotated = rotated
        self._start = start
        self._new: set[TrackedFile] = set()

    def adopt_all(self, strangers: list[Sighting], unordered: list[tuple[Sighting, TrackedFile]]) -> None:
        # Originals first, so that a copy or an archive being made of one is known for its twin.
        adopted = unordered + [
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
            (self._start.is_first(sighting.name) and not self._start.ships_old)
            or (sighting.doubtful and self._is_neighbour(sighting))
        )
        size = sighting.status.st_size
        if (not size and sighting.path != sighting.log) or (
            size < MAGIC_BYTES and sighting.path.endswith(EXTENSIONS)
        ):
            self._await_if_recent(sighting)
            return None
        try:
            with closing(Probe(sighting)) as probe:
                if not self._start.is_first(sighting.name) and self._must_wait(probe):
                    return None
                return self._adopt(sighting, probe, skipped)
        except FileNotFoundError:
            self.unsettled = True
        except OSError as error:
            if skipped and not isinstance(error, UntrustedLink):
                return self._adopt(sighting, None, skipped)
            self.errors[sighting.name if sighting.matched else sighting.path] = describe(error)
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
            self.awaited.update(sighting.kin)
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
                # A truncation since the scan's own check makes the copy look like a stranger.
                if not is_twin and file.deleted_at is None:
                    file.require_intact()
            except Changed:
                file.signature = None  # so that the next scan looks inside it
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
        record.compression, record.packed_size = probe.compression, sighting.status.st_size
        if probe.compression:
            file.take_in(0, probe.read(0, probe.size))
            file.signature = signature_of(sighting.status)
        file.hold(probe.take_descriptor())
        if not probe.compression:
            file.observe(sighting.status)
        if skipped:
            file.close()
        elif self._start.from_end:
            self._skip_to_end(file)
        self.adopted.append(file)
        return file

    def _skip_to_end(self, file: TrackedFile) -> None:
        record, rules = file.record, self._roster.rules
        offset, record.started_late = record.size, True
        charset = charset_in_use(rules.charset, record.marked_charset)
        if record.compression:
            record.complete = True
        elif rules.is_text and not rules.is_boom:  # a half line there is shipped whole
            start, newline = max(0, offset - rules.max_record_bytes) // 4 * 4, "\n".encode(charset)
            found = file.read_raw(start, offset - start).rfind(newline)
            offset = start + found + len(newline) if found >= 0 else offset if start else 0
        for lane in record.marks:
            record.marks[lane] = Position(offset, offset)
            file.rewind(lane)
