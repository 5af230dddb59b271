"""Standard input. It cannot be read again, so it moves at the pace of its slowest lane."""

import asyncio
import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress

from agent.bell import Bell
from agent.formats.charsets import marked_charset
from agent.formats.framing import Ending
from agent.formats.omniture.rows import FeedError
from agent.model import Batch, Origin, Outlet, Position
from agent.sources.cutter import READ_BYTES
from agent.sources.cutters import make_cutter
from agent.sources.rules import Rules
from agent.trouble import Troubles, describe

UNSTORED_BYTES = 16 << 20  # kept in memory until every lane has stored them
KEEP_ALIVE_SECONDS = 1.0


class Confirmations:
    """Answers to rsyslog's omprog: OK at the start, then OK for each line, with dots while one waits."""

    def __init__(self, descriptor: int = 1) -> None:
        self._descriptor = descriptor
        self._waiting: deque[int] = deque()  # the lines of each batch that is not stored yet
        self._keep_alive: asyncio.TimerHandle | None = None

    def begin(self) -> None:
        self._say(b"OK\n")

    def expect(self, lines: int) -> None:
        self._waiting.append(lines)
        if not self._keep_alive:
            self._remind_later()

    def confirm_oldest(self) -> None:
        self._say(b"OK\n" * self._waiting.popleft())
        if self._keep_alive:
            self._keep_alive.cancel()
            self._keep_alive = None
        if any(self._waiting):
            self._remind_later()

    def _remind_later(self) -> None:
        self._keep_alive = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self._remind)

    def _remind(self) -> None:
        self._say(b".")
        self._remind_later()

    def _say(self, text: bytes) -> None:
        with suppress(BrokenPipeError):  # what has been read should still be shipped
            while text:
                text = text[os.write(self._descriptor, text) :]


class Progress:
    """One lane's receipt, for a source that holds its batches until all have stored them."""

    def __init__(self, release: Callable[[], None]) -> None:
        self._release = release
        self.position = Position()

    def stored(self, position: Position) -> None:
        self.position = position
        self._release()


class StdinSource:
    def __init__(
        self,
        stream: str,
        rules: Rules,
        outlet: Outlet,
        descriptor: int = 0,
        *,
        confirmations: Confirmations | None = None,
    ) -> None:
        self.origin = Origin(stream, os.urandom(12).hex(), "-", "-")
        self.marked_charset: str | None = None
        self.closing: Ending | None = None
        self._descriptor = descriptor
        self._outlet = outlet
        self._confirmations = confirmations
        self._cutter = make_cutter(rules, Position())
        self._progress = {lane: Progress(self.release) for lane in outlet.lanes}
        self._unstored: deque[tuple[Batch, Position]] = deque()
        self._buffer, self._buffer_start = b"", 0
        self._unread = False
        self._bell = Bell()
        self._wanted = threading.Semaphore()
        self._troubles = Troubles()

    async def run(self) -> None:
        if self._confirmations:
            self._confirmations.begin()
        # A thread, since the descriptor may be a file, and is shared so must stay blocking.
        threading.Thread(target=self._pump, args=[asyncio.get_running_loop()], daemon=True).start()
        while True:
            now, due = time.monotonic(), self._cutter.due
            if not self._may_deliver():
                await self._bell.wait()
            elif self._unread or (due is not None and now >= due):
                self._cut(now)
                await asyncio.sleep(0)
            else:
                await self._bell.wait(None if due is None else due - now)

    def _pump(self, loop: asyncio.AbstractEventLoop) -> None:
        data = b"more"
        while data and self._wanted.acquire():
            data = b""
            try:
                select.select([self._descriptor], [], [])
                while len(data) < READ_BYTES and (more := os.read(self._descriptor, READ_BYTES)):
                    data += more
                    if not select.select([self._descriptor], [], [], 0)[0]:
                        break
            except OSError as error:
                self._troubles.report("standard input", describe(error))
            try:
                loop.call_soon_threadsafe(self._received, data)
            except RuntimeError:  # the loop has closed
                return

    def _received(self, data: bytes) -> None:
        used = self._cutter.needs_from - self._buffer_start
        self._buffer, self._buffer_start = self._buffer[used:] + data, self._buffer_start + used
        if not self._buffer_start:
            self.marked_charset = marked_charset(self._buffer)
        if not data:
            self.closing = Ending.FINAL
        self._unread = True
        self._bell.ring()

    def _may_deliver(self) -> bool:
        held = self._unstored[-1][0].end - self._unstored[0][0].start if self._unstored else 0
        if held >= UNSTORED_BYTES:
            self._outlet.flush()
        return held < UNSTORED_BYTES and all(lane.hungry for lane in self._outlet.lanes.values())

    def _cut(self, now: float) -> None:
        try:
            batch = self._cutter.cut(self, now, False, self._outlet.most_records)
        except FeedError as error:
            self._troubles.report("standard input", str(error))
            self.closing, self._unread = Ending.FINAL, False
            return
        if batch:
            position = self._cutter.position
            self._unstored.append((batch, position))
            if self._confirmations:
                # A line that ships unfinished ships again with its end, and is confirmed then.
                is_unfinished = position.sent > position.offset and not self.closing
                self._confirmations.expect(len(batch.records) + len(batch.rejects) - is_unfinished)
            self._outlet.deliver(batch, position, self._progress)
            if self._confirmations:
                self._outlet.flush()  # the writer sends nothing more until it has its answer
        if self._cutter.at_end and self._unread:
            self._unread = False
            self._wanted.release()

    def read(self, offset: int, size: int) -> bytes:
        return self._buffer[offset - self._buffer_start :][:size]

    def data_after(self, offset: int) -> int | None:
        at_end = offset >= self._buffer_start + len(self._buffer)
        return None if at_end and self.closing else offset

    def release(self) -> None:
        stored = min(progress.position for progress in self._progress.values())
        while self._unstored and self._unstored[0][1] <= stored:
            self._unstored.popleft()
            if self._confirmations:
                self._confirmations.confirm_oldest()
        self._bell.ring()

    def wake(self) -> None:
        self._bell.ring()

    def rewind(self, lane: str) -> None:
        if progress := self._progress.get(lane):
            for batch, position in list(self._unstored):  # an empty one is stored at once
                if position > progress.position:
                    self._outlet.deliver(batch, position, {lane: progress})

    def finish(self) -> None:
        """Only its writer can end it."""

    def exhausted(self, ignoring: Collection[str] = ()) -> bool:
        return (self.closing is not None and not self._unread) or any(
            lane in self._progress for lane in ignoring
        )

    def problems(self) -> Collection[str]:
        return self._troubles.lines()
