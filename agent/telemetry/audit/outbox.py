"""Entries on their way to the audit topic. They are saved by the commit that saves their watermarks."""

import logging
import os
import time
from itertools import count

import msgspec

from agent.state.audit import AuditGroup
from agent.state.store import Store
from agent.telemetry.audit.entries import Dropped, Entry, Lost

log = logging.getLogger("tailrace")

MAX_BYTES = 16 << 20
_SEND_BYTES = 512 << 10


class Outbox:
    def __init__(self, store: Store, host: str, max_bytes: int = MAX_BYTES) -> None:
        self.host = host
        self._store = store
        self._max_bytes = max_bytes
        self._open: list[Entry] = []
        saved = sorted(store.load(AuditGroup), key=lambda group: group.number)
        self._groups = {group.number: group for group in saved}
        self._bytes = sum(len(group.lines) for group in saved)
        self._numbers = count(max(self._groups, default=0) + 1)
        self._ids = map(f"{os.urandom(8).hex()}-{{}}".format, count())
        self._encoder = msgspec.json.Encoder()

    def __len__(self) -> int:
        return len(self._open) + sum(group.entries for group in self._groups.values())

    def add(self, entry: Entry) -> None:
        """It may still be changed until the next `seal`."""
        self._open.append(entry)

    def seal(self) -> None:
        """Hand the store what was added, for its next commit."""
        if entries := self._open:
            self._open, now = [], time.time()
            losses = sum(isinstance(entry, Lost) for entry in entries)
            lines = self._encode(entries, now)
            self._keep(AuditGroup(next(self._numbers), lines, now, now, len(entries), losses))
            if self._bytes > self._max_bytes:
                self._drop_oldest(now)

    def oldest(self) -> list[AuditGroup]:
        """One send's worth."""
        groups: list[AuditGroup] = []
        room = _SEND_BYTES
        for group in self._groups.values():
            room -= len(group.lines)
            if groups and room < 0:
                break
            groups.append(group)
        return groups

    def remove(self, group: AuditGroup) -> None:
        if self._groups.get(group.number) is group:
            del self._groups[group.number]
            self._bytes -= len(group.lines)
            self._store.delete(AuditGroup, str(group.number))

    def _encode(self, entries: list[Entry], now: float) -> str:
        for entry, entry_id in zip(entries, self._ids):
            entry.id, entry.host, entry.time = entry_id, self.host, now
        return self._encoder.encode_lines(entries).decode()

    def _keep(self, group: AuditGroup) -> None:
        self._groups[group.number] = group
        self._bytes += len(group.lines)
        self._store.put(str(group.number), group)

    def _drop_oldest(self, now: float) -> None:
        """A note takes their place at the front, where the next drop takes it in."""
        gone = []
        for group in list(self._groups.values()):
            if self._bytes <= self._max_bytes * 3 // 4:
                break
            gone.append(group)
            self.remove(group)
        note = Dropped(
            since=gone[0].since,
            until=gone[-1].until,
            entries=sum(group.entries for group in gone),
            losses=sum(group.losses for group in gone),
        )
        lines = self._encode([note], now)
        self._keep(AuditGroup(gone[0].number, lines, note.since, note.until, note.entries, note.losses))
        self._groups = dict(sorted(self._groups.items()))
        log.error("audit: %d unsent entries are dropped, and their ranges cannot be verified", note.entries)
