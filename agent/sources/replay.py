"""Dead letters as a source: each goes through its stream again, to the lane that it was meant for."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import IO, Any

from agent.bell import Bell
from agent.formats.framing import NOT_A_RECORD
from agent.formats.thrift import ThriftError
from agent.formats.thrift_frames import WHOLE_FRAME, read_frame
from agent.model import Batch, Outlet, Position, RunError
from agent.state.dead_letters import Letter, keep_only, read_letters
from agent.trouble import describe

_Opened = tuple[Letter, bytes, dict[str, Any]]  # with its record, and its columns if it was kept in its frame


class _Obstacle(Exception):
    """Why a letter cannot be replayed."""


class _Removal:
    """Removes a file's letters once every lane has stored its share, or buried it anew."""

    def __init__(self, remove: Callable[[], None], letters: int, lanes: int) -> None:
        self._remove = remove
        self._letters = letters
        self._lanes_left = lanes
        self.void = False  # a lane dropped some of them unstored

    def stored(self, position: Position) -> None:
        self._lanes_left -= position.offset == self._letters
        if not self._lanes_left and not self.void:
            self._remove()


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
            try:
                await self._replay(path)
            except FileNotFoundError:
                continue  # dropped meanwhile
            except (RunError, OSError) as error:
                self._obstacles[str(error)] += 1
        self._done = True
        await asyncio.Future()

    def _open(self, letter: Letter, body: IO[bytes]) -> _Opened:
        stream = letter.origin.stream
        if stream not in self._outlets:
            raise _Obstacle(f"this configuration has no stream {stream}")
        if letter.reason.startswith(NOT_A_RECORD):
            raise _Obstacle("their bytes are not a record; drop them once you have looked")
        if letter.length > self._max_bytes[stream]:
            raise _Obstacle(f"over max_record_bytes of stream {stream}")
        data = body.read(letter.length)
        try:
            return (
                (letter, *read_frame(data)) if letter.reason.startswith(WHOLE_FRAME) else (letter, data, {})
            )
        except ThriftError as error:
            raise _Obstacle(f"a Thrift frame is damaged: {error}") from None

    async def _replay(self, path: str) -> None:
        letters, kept = [], set()
        for number, (letter, body) in enumerate(read_letters(path)):
            try:
                letters.append(self._open(letter, body))
            except _Obstacle as obstacle:
                self._obstacles[str(obstacle)] += 1
                kept.add(number)
        if not letters:
            return
        outlet, count = self._outlets[letters[0][0].origin.stream], 0
        removal = self._latest = _Removal(partial(self._remove, path, kept), len(letters), len(outlet.lanes))
        for _, members in groupby(letters, lambda opened: (opened[0].origin, opened[0].sink)):
            group = list(members)
            count += len(group)
            while not all(gauge.hungry for gauge in outlet.lanes.values()):
                await self._bell.wait()
            batch = _batch(group, outlet.lanes)
            outlet.deliver(batch, Position(count, count), dict.fromkeys(outlet.lanes, removal))
        self.replayed += count

    def _remove(self, path: str, kept: set[int]) -> None:
        try:
            keep_only(path, kept)
        except FileNotFoundError:
            pass  # dropped meanwhile
        except OSError as error:
            self._obstacles[f"they arrived, but {path} cannot be changed: {describe(error)}"] += 1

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


def _batch(group: list[_Opened], lanes: Collection[str]) -> Batch:
    """Letters for a lane that has gone go by the present routing."""
    first = group[0][0]
    offsets, records = [letter.offset for letter, _, _ in group], [record for _, record, _ in group]
    batch = Batch(first.origin, 0, sum(map(len, records)), records, offsets.copy, time.time())
    batch.replay_for = first.sink if first.sink in lanes else None
    names = {name for _, _, values in group for name in values}
    batch.columns = {name: [values.get(name) for _, _, values in group] for name in names}
    return batch
