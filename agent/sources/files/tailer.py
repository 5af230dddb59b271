"""The loop that drives every file stream."""

import asyncio
import time
from collections.abc import Collection

from agent.bell import Bell
from agent.config.schema import Config
from agent.sources.files.pacing import Pacer
from agent.sources.files.stream import FileStream
from agent.sources.files.wakeups import Watcher, make_watcher

POLL_SECONDS = 0.25  # between scans, where events cannot be had


class Tailer:
    def __init__(self, config: Config, streams: list[FileStream], *, follow: bool) -> None:
        self.streams = streams
        self._watcher = make_watcher(config.watcher) if follow else Watcher()
        self._follow = follow
        self._rescan_interval = config.rescan_interval
        self._pacer = Pacer(config.max_delay)
        self._bell = Bell()

    def start(self) -> None:
        """The first scan, which decides what was already there."""
        self._scan(self.streams, time.monotonic())

    async def run(self) -> None:
        try:
            while True:
                now = time.monotonic()
                if now >= self._pacer.resume_at:
                    self._attend_to_events(now)
                interval = self._scan_interval
                if due := [stream for stream in self.streams if now >= stream.next_scan_at(interval)]:
                    self._scan(due, now)
                for stream in self.streams:
                    if stream.gate:  # a reload may have brought it
                        stream.gate.start(self._bell.ring)
                    stream.turn(now)
                await self._rest()
        finally:
            for stream in self.streams:
                if stream.gate:
                    stream.gate.stop()
            await self._watcher.close()

    @property
    def is_polling(self) -> bool:
        return self._follow and not self._watcher.complete

    @property
    def _scan_interval(self) -> float:
        return min(POLL_SECONDS, self._rescan_interval) if self.is_polling else self._rescan_interval

    def _attend_to_events(self, now: float) -> None:
        changes = self._watcher.drain()
        if changes.written or changes.rearranged or changes.overflowed:
            self._pacer.attended(now, time.process_time(), max(1, len(changes.written)))
            for stream in self.streams:
                if changes.overflowed or not changes.rearranged.isdisjoint(stream.directories):
                    stream.want_scan()
                stream.notice(changes.written)

    def _scan(self, streams: list[FileStream], now: float) -> None:
        for stream in streams:
            stream.scan(now)
        if self._watcher.watch({directory for stream in self.streams for directory in stream.directories}):
            for stream in streams:
                stream.want_scan()

    async def _rest(self) -> None:
        now, interval = time.monotonic(), self._scan_interval
        wake_at = now + interval
        for stream in self.streams:
            wake_at = min(wake_at, stream.next_turn_at(), stream.next_scan_at(interval))
        is_pacing = self._pacer.resume_at > now
        self._watcher.arm(None if is_pacing else self._bell.ring)
        if wake_at <= now:
            await asyncio.sleep(0)
        else:
            await self._bell.wait((min(wake_at, self._pacer.resume_at) if is_pacing else wake_at) - now)

    def wake(self) -> None:
        if any(stream.reader.has_work or stream.wants_scan for stream in self.streams):
            self._bell.ring()

    def rewind(self, lane: str) -> None:
        for stream in self.streams:
            stream.rewind(lane)
        self._bell.ring()

    def finish(self) -> None:
        for stream in self.streams:
            stream.finish()
            if self._follow:
                stream.want_scan()
        self._bell.ring()

    def exhausted(self, ignoring: Collection[str] = ()) -> bool:
        return all(stream.exhausted(ignoring) for stream in self.streams)

    def problems(self) -> Collection[str]:
        return [problem for stream in self.streams for problem in stream.problems()]
