"""Dead letters as a source: each goes through its stream again, to the lane that it was meant for."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import IO, Any

from agent.bell import Bell
from agent.formats.framing import NOT_A_RECORD
from agent.formats.thrift import ThriftError
from agent.formats.thrift_frames import WHOLE_FRAME, read_frame
from agent.model import Batch, Outlet, Position
from agent.state.dead_letters import Letter, read_letters


class _Removal:
    """Deletes a file of letters once every lane has stored its share, or buried it anew."""

    def __init__(self, path: str, letters: int, lanes: int) -> None:
        self._path = path
        self._letters = letters
        self._lanes_left = lanes
        self.void = False  # a lane dropped some of them unstored

    def stored(self, position: Position) -> None:
        self._lanes_left -= position.offset == self._letters
        if not self._lanes_left and not self.void:
            with suppress(FileNotFoundError):
                os.unlink(self._path)


def _opened(letter: Letter, body: bytes) -> tuple[bytes, dict[str, Any]]:
    """The record, and its columns if it was kept in its frame."""
    return read_frame(body) if letter.reason.startswith(WHOLE_FRAME) else (body, {})


class ReplaySource:
    def __init__(
        self, paths: Sequence[str], outlets: Mapping[str, Outlet], max_bytes: Mapping[str, int]
    ) -> None:
        """`max_bytes` is each stream's max_record_bytes."""
        self.replayed = 0
        self._paths = list(paths)
        self._outlets = outlets
        self._max_bytes = max_bytes
        self._obstacles: Counter[str] = Counter()
        self._bell = Bell()
        self._done = False
        self._latest: _Removal | None = None

    async def run(self) -> None:
        for path in self._paths:
            obstacles = [obstacle for pair in read_letters(path) if (obstacle := self._obstacle(*pair))]
            self._obstacles.update(obstacles)
            if not obstacles:
                await self._replay(path)
        self._done = True
        await asyncio.Future()

    def _obstacle(self, letter: Letter, body: IO[bytes]) -> str | None:
        stream = letter.origin.stream
        if stream not in self._outlets or letter.sink not in self._outlets[stream].lanes:
            return f"stream {stream} has no sink {letter.sink} in this configuration"
        if letter.length > self._max_bytes[stream]:
            return f"over max_record_bytes of stream {stream}"
        if letter.reason.startswith(NOT_A_RECORD):
            return "their bytes are not a record; drop them once you have looked"
        try:
            _opened(letter, body.read(letter.length))
        except ThriftError as error:
            return f"a Thrift frame is damaged: {error}"
        return None

    async def _replay(self, path: str) -> None:
        letters = [(letter, body.read(letter.length)) for letter, body in read_letters(path)]
        outlet, count = self._outlets[letters[0][0].origin.stream], 0
        removal = self._latest = _Removal(path, len(letters), len(outlet.lanes))
        for (origin, lane), members in groupby(letters, lambda pair: (pair[0].origin, pair[0].sink)):
            group = list(members)
            count += len(group)
            while not all(gauge.hungry for gauge in outlet.lanes.values()):
                await self._bell.wait()
            opened = [_opened(letter, body) for letter, body in group]
            offsets, records = [letter.offset for letter, _ in group], [record for record, _ in opened]
            batch = Batch(
                origin, 0, sum(map(len, records)), records, offsets.copy, time.time(), replay_for=lane
            )
            names = {name for _, values in opened for name in values}
            batch.columns = {name: [values.get(name) for _, values in opened] for name in names}
            outlet.deliver(batch, Position(count, count), dict.fromkeys(outlet.lanes, removal))
        self.replayed += count

    def wake(self) -> None:
        self._bell.ring()

    def rewind(self, lane: str) -> None:
        self._obstacles[f"sink {lane} failed to store them"] += 1
        if self._latest:
            self._latest.void = True

    def finish(self) -> None:
        pass

    def exhausted(self, ignoring: Collection[str] = ()) -> bool:
        return self._done or bool(ignoring)

    def problems(self) -> Collection[str]:
        return [f"dead letters were kept: {reason}" for reason in self._obstacles]
