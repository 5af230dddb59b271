"""Change a stream's routing without losing what its slower lanes have yet to read.

A change takes effect, in each file, where the furthest lane is. Up to there the others still go by
the old routing: else a record moved from a slow lane to a fast one would be passed over by both.
"""

import json
import logging
import zlib
from collections import Counter
from collections.abc import Collection
from typing import Any

from agent.config.units import show_size
from agent.sources.files.reader import Reader
from agent.sources.files.roster import Roster
from agent.sources.files.tracked import TrackedFile
from agent.state.records import RoutingRecord

log = logging.getLogger("tailrace")


class Routings:
    def __init__(self, roster: Roster, reader: Reader) -> None:
        self._roster = roster
        self._reader = reader
        saved = (record for record in roster.store.load(RoutingRecord) if record.stream == roster.stream)
        self._record = next(saved, RoutingRecord(roster.stream, "", {}))

    def change(self, routing: dict[str, Any], lanes: Collection[str]) -> dict[str, dict[str, Any]]:
        """Put `routing` in force, and return by id the earlier ones that are still needed."""
        record, old = self._record, self._record.present
        record.present = f"{zlib.crc32(json.dumps(routing).encode()):08x}"
        self._roster.lanes = list(lanes)
        for file in self._roster:
            if file.cursors:
                self._change_in(file, old if old != record.present else "")
        needed = {key for file in self._roster for _, key in file.record.routings}
        past = {key: earlier for key, earlier in record.routings.items() if key in needed}
        record.routings = past | {record.present: routing}
        self._roster.store.put(record.stream, record)
        return past

    def _change_in(self, file: TrackedFile, old: str) -> None:
        record = file.record
        furthest = max(cursor.cutter.position for cursor in file.cursors.values())
        if old and min(record.marks.values()) < furthest:
            record.routings = [*record.routings, (furthest.sent, old)]
        for lane in self._roster.lanes:
            if lane not in record.marks:  # nothing is rewound for a new lane
                record.marks[lane] = furthest
                file.rewind(lane)
        self.retire(file)
        file.save()
        self._reader.touch_if_behind(file)

    def retire(self, file: TrackedFile) -> None:
        """Forget the routings that every lane has passed, and the lanes that only they had."""
        record = file.record
        last_change = record.routings[-1][0] if record.routings else 0
        for lane in record.marks.keys() - self._roster.lanes:
            if record.marks[lane].offset >= last_change:
                del record.marks[lane], file.cursors[lane]
        slowest = min(mark.offset for mark in record.marks.values())
        record.routings = [(until, key) for until, key in record.routings if until > slowest]

    def keep_only(self, lanes: Collection[str], *, is_covered: bool = False) -> None:
        """Give up on the former lanes whose sinks are no longer configured.

        `is_covered` says that every record of theirs goes to one of `lanes` too.
        """
        left: Counter[str] = Counter()
        for file in self._roster:
            for lane in file.record.marks.keys() - lanes:
                left[lane] += file.record.routings[-1][0] - file.record.marks.pop(lane).sent
                del file.cursors[lane]
        self._reader.keep_only(lanes)
        for lane, size in (+left).items():
            if is_covered:
                log.warning(
                    "stream %s: sink %s was removed while %s behind; its records are kept elsewhere",
                    *(self._roster.stream, lane, show_size(size)),
                )
                continue
            self._roster.lost_bytes["sink_removed"] += size
            log.error(
                "stream %s: sink %s was removed while %s behind; what only it would have had is LOST",
                *(self._roster.stream, lane, show_size(size)),
            )
