"""The Boom sink: files are written under temporary names, and renamed once the watermarks are saved."""

import logging
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import TypeVar

import msgspec

from agent.blocking import BlockingCalls
from agent.config.boom import BoomConfig
from agent.formats.boom.layout import data_directory, logs_directory
from agent.formats.timestamps.leading import LeadingTimes
from agent.model import Failure, Note, Parcel, SinkError, StagingSink, Verdict
from agent.sinks.boom.roll import Roll
from agent.sinks.boom.volumes import open_volume
from agent.trouble import describe

log = logging.getLogger("tailrace")

T = TypeVar("T")

MAX_LINE_BYTES = 16 << 20  # keeps every block within what the reader will inflate
_MOST_HOURS = 2000  # in one roll
_LOGS_REMEMBERED = 10_000


class _Staged(msgspec.Struct):
    """The note: what to rename, and what the lines after the watermarks need to know of those before."""

    root: str = ""
    renames: list[tuple[str, str]] = []
    create_time: int = 0
    last_times: dict[str, int] = {}  # by log, of its latest line that had one


class BoomSink(StagingSink):
    """Encoding and all I/O happen on the sink's own thread."""

    deadline = 300.0  # a whole roll may have to be uploaded

    def __init__(self, config: BoomConfig) -> None:
        self._config = config
        self._volume = open_volume(config.root, config.storage_options)
        self._logs = logs_directory(config.dc, config.service)
        self._drafts = f"{self._logs}/_tmp"
        self._times = LeadingTimes(config.zone)
        self._calls = BlockingCalls()
        self._owner = os.urandom(8).hex()
        self._last = _Staged()
        self._roll: Roll | None = None

    async def send(self, parcels: Sequence[Parcel]) -> Sequence[Failure]:
        return await self._run(lambda: self._add(parcels))

    def store_in(self) -> float:
        roll = self._roll
        if not roll or roll.size >= self._config.roll_size or len(roll.hours) >= _MOST_HOURS:
            return 0.0
        return max(0.0, roll.began + self._config.roll_age - time.monotonic())

    async def stage(self) -> Note:
        return await self._run(self._stage)

    async def publish(self, note: Note) -> None:
        await self._run(lambda: self._publish(msgspec.convert(note, _Staged)))

    async def resume(self, owner: str, note: Note | None) -> None:
        await self._run(lambda: self._resume(owner, msgspec.convert(note or {}, _Staged)))

    async def probe(self, patience: float) -> str:
        return await self._run(lambda: self._volume.probe(self._drafts))

    async def close(self) -> None:
        self._calls.stop(self._drop_roll)

    async def _run(self, call: Callable[[], T]) -> T:
        results: list[T] = []
        try:
            await self._calls.run(lambda: results.append(call()))
        except OSError as error:
            without_login = re.sub(r"(?<=://)[^/]*@|\?.*", "", self._config.root)
            raise SinkError(f"{without_login}: {describe(error)}") from error
        return results[0]

    def _add(self, parcels: Sequence[Parcel]) -> list[Failure]:
        if not self._roll:
            # Rising even if the clock does not, as it orders the lines that share a time.
            create_time = max(int(time.time() * 1000), self._last.create_time + 1)
            self._roll = Roll(create_time, self._volume.scratch(self._drafts))
        failures = []
        for number, parcel in enumerate(parcels):
            lines = parcel.payloads
            if parcel.size > MAX_LINE_BYTES:
                if long := [index for index, line in enumerate(lines) if len(line) > MAX_LINE_BYTES]:
                    failures.append(Failure(number, long, Verdict.REFUSED, "over Boom's limit of 16 MiB"))
                lines = [line for line in lines if len(line) <= MAX_LINE_BYTES]
            if lines:
                times, messages = self._times.split(lines, parcel.batch.read_at)
                self._roll.add(self._fill_in(times, parcel), messages)
        return failures

    def _fill_in(self, times: list[int], parcel: Parcel) -> list[int]:
        """Give each line without a time that of the line before it, or else the time of reading."""
        origin, known = parcel.batch.origin, self._last.last_times
        key = f"{origin.stream}:{origin.log if origin.is_file else origin.id}"
        latest = known.pop(key, -1)
        if min(times) < 0:
            times = list(accumulate(times, lambda last, own: last if own < 0 else own, initial=latest))[1:]
        if times[-1] >= 0:
            known[key] = times[-1]
            if len(known) > _LOGS_REMEMBERED:
                del known[next(iter(known))]
        if times[0] < 0:
            read_at = int(parcel.batch.read_at * 1000)
            times = [read_at if own < 0 else own for own in times]
        return times

    def _stage(self) -> Note:
        last = self._last
        last.root, last.renames = self._volume.root, []
        if roll := self._roll:
            last.create_time = roll.encoder.create_time
            for hour in roll.hours:
                name = f"{self._owner}-{last.create_time}-{hour}.bm"
                draft = f"{self._drafts}/{name}.tmp"
                self._volume.write(draft, roll.content(hour))
                directory = data_directory(hour, self._config.component)
                last.renames.append((draft, f"{self._logs}/{directory}/{name}"))
            self._volume.sync()
            self._drop_roll()
        note: Note = msgspec.to_builtins(last)
        return note

    def _publish(self, staged: _Staged) -> None:
        volume = self._volume
        if staged.root != volume.root:  # the configuration has changed since
            volume = open_volume(staged.root, self._config.storage_options)
        for draft, path in staged.renames:
            try:
                volume.rename(draft, path)
            except FileNotFoundError:
                if volume.exists(draft):
                    raise
                if not volume.exists(path):
                    log.error("the Boom file %s is gone; its lines are lost, unless it was moved", path)
        volume.sync()

    def _resume(self, owner: str, last: _Staged) -> None:
        self._drop_roll()
        self._owner, self._last = owner, last
        with suppress(FileNotFoundError):
            for name in self._volume.names(self._drafts):
                if name.startswith(f"{owner}-"):
                    self._volume.remove(f"{self._drafts}/{name}")

    def _drop_roll(self) -> None:
        roll, self._roll = self._roll, None
        if roll:
            with suppress(OSError):
                roll.close()
