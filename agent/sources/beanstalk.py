"""A Beanstalk tube. A job stays reserved until every lane has stored it, and is deleted only then.

Each batch is held on a connection of its own. So waiting for new jobs delays no delete, and the
server, which walks through all of a connection's jobs at every command, has few to walk through.
"""

import asyncio
import time
from collections.abc import Collection
from functools import partial
from itertools import chain

from agent.beanstalk import Connection, Session
from agent.bell import Bell
from agent.config.beanstalk import BeanstalkSourceConfig
from agent.formats.charsets import charset_in_use
from agent.model import Batch, Origin, Outlet, Position
from agent.network import describe_network
from agent.sources import beanstalk_jobs
from agent.sources.beanstalk_jobs import Jobs
from agent.sources.beanstalk_runs import Runs
from agent.sources.oversize import reject_oversize
from agent.sources.rules import Rules
from agent.trouble import Troubles

BATCH_JOBS = 256
WINDOW_BATCHES = 8
RECONNECT_SECONDS = 0.5
_WAIT_SECONDS = 1
_GATHER_SECONDS = 0.001  # times four for each batch held: 16 s before the last
_TOUCHES_PER_TTR = 3
_SHORTEST_TTR = 1


class _Hold:
    """The jobs that one connection has reserved: one batch, unless they are of several runs of the server."""

    def __init__(self, batches: list[Batch], lanes: Collection[str]) -> None:
        self.batches = batches
        self.unstored = [
            {lane: _LaneReceipt(self, part, lane) for lane in lanes} for part in range(len(batches))
        ]
        self.bell = Bell()

    @property
    def is_stored(self) -> bool:
        return not any(self.unstored)

    async def is_stored_within(self, seconds: float | None) -> bool:
        if not self.is_stored:
            await self.bell.wait(seconds)
        return self.is_stored

    def deliver(self, outlet: Outlet, lanes: Collection[str]) -> None:
        for batch, unstored in zip(self.batches, self.unstored):
            if receipts := {lane: unstored[lane] for lane in lanes if lane in unstored}:
                outlet.deliver(batch, Position(batch.end, batch.end), receipts)


class _LaneReceipt:
    def __init__(self, hold: _Hold, part: int, lane: str) -> None:
        self._hold = hold
        self._part = part
        self._lane = lane

    def stored(self, position: Position) -> None:
        del self._hold.unstored[self._part][self._lane]
        if self._hold.is_stored:
            self._hold.bell.ring()


class BeanstalkSource:
    def __init__(self, stream: str, config: BeanstalkSourceConfig, rules: Rules, outlet: Outlet) -> None:
        self.patience = 0.0  # after `finish`, how long to keep trying a server that is down
        self._stream = stream
        self._config = config
        self._charset = charset_in_use(rules.charset, None)
        self._max_record_bytes = rules.max_record_bytes
        self._runs = Runs(config.server, rules.state_dir)
        self._outlet = outlet
        self._subject = f"stream {stream}: beanstalk {config.server}"
        self._idle: list[Connection] = []
        self._holds: dict[_Hold, asyncio.Task[None]] = {}
        self._bytes_read = 0
        self._finishing = self._finished = False
        self._bell = Bell()
        self._troubles = Troubles()

    async def run(self) -> None:
        while not self._finished:
            if len(self._holds) >= WINDOW_BATCHES:
                self._outlet.flush()
                await self._bell.wait()
            elif (pause := self._gathering_time()) > 0:
                await self._bell.wait(pause)
            elif all(lane.hungry for lane in self._outlet.lanes.values()):
                await self._take_batch()
            else:
                await self._bell.wait()

    def _gathering_time(self) -> float:
        """While a sink holds small batches unstored, jobs gather in the tube for ever longer.

        Else a trickle would fill the window at once, and each flush would make a tiny archive.
        """
        if len(self._holds) < 2 or self._finishing:
            return 0.0
        latest = next(reversed(self._holds)).batches[-1]
        is_full = len(latest.records) * 2 >= min(BATCH_JOBS, self._outlet.most_records or BATCH_JOBS)
        return 0.0 if is_full else latest.read_at + _GATHER_SECONDS * 4 ** len(self._holds) - time.time()

    async def _take_batch(self) -> None:
        config = self._config
        connection = (
            self._idle.pop()
            if self._idle
            else Connection(config.server, config.tube, config.request_timeout + _WAIT_SECONDS)
        )
        most = min(BATCH_JOBS, self._outlet.most_records or BATCH_JOBS)
        wait = 0 if self._finishing else _WAIT_SECONDS
        try:
            runs = await connection.run(partial(self._reserve, most, wait))
        except asyncio.CancelledError:
            connection.close()
            raise
        except OSError as error:
            self._lose(connection, error)
            down_for = time.time() - self._troubles.since[self._subject]
            self._finished = self._finishing and down_for >= self.patience
            await asyncio.sleep(RECONNECT_SECONDS)
            return
        self._troubles.resolve(self._subject)
        if not runs:
            self._idle.append(connection)
            self._finished = not wait
            return
        if any(lane.paused for lane in self._outlet.lanes.values()):  # since the reserve began
            connection.close()  # which puts its jobs back in the tube
            return
        hold = _Hold([self._batch(run, jobs) for run, jobs in runs.items()], self._outlet.lanes)
        ids = list(chain.from_iterable(jobs.ids for jobs in runs.values()))
        self._holds[hold] = asyncio.create_task(self._keep(hold, ids, connection))
        hold.deliver(self._outlet, self._outlet.lanes)

    def _reserve(self, most: int, wait: int, session: Session) -> dict[str, Jobs]:
        jobs = beanstalk_jobs.reserve(self._config.tube, most, wait, session)
        return self._runs.split(jobs, session) if jobs.ids else {}

    def _batch(self, run: str, jobs: Jobs) -> Batch:
        bodies = jobs.bodies
        if self._charset != "utf-8":
            bodies = [body.decode(self._charset, "replace").encode() for body in bodies]
        records = [body.removesuffix(b"\n") for body in bodies]
        start = self._bytes_read
        self._bytes_read += sum(map(len, records)) + len(records)
        origin = Origin(self._stream, run, "")
        batch = Batch(origin, start, self._bytes_read, records, jobs.ids.copy, time.time())
        reject_oversize(batch, self._max_record_bytes)
        return batch

    async def _keep(self, hold: _Hold, ids: list[int], connection: Connection) -> None:
        try:
            ttr = 0  # asked for only if the jobs have to wait
            while not await hold.is_stored_within((ttr or _SHORTEST_TTR) / _TOUCHES_PER_TTR):
                await connection.run(partial(beanstalk_jobs.touch, ids))
                if not ttr:
                    ttr = await connection.run(partial(beanstalk_jobs.shortest_ttr, ids))
            await connection.run(partial(beanstalk_jobs.delete, ids))
            self._idle.append(connection)
        except asyncio.CancelledError:
            connection.close()
            raise
        except OSError as error:
            self._lose(connection, error)
            # A server without a binlog has forgotten these jobs: ours may be the only copy.
            await hold.is_stored_within(None)
        finally:
            del self._holds[hold]
            self._bell.ring()

    def _lose(self, connection: Connection, error: OSError) -> None:
        self._troubles.report(self._subject, describe_network(error))
        connection.close()
        self._close_idle()  # whatever broke one has most likely broken them all

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def close(self, deadline: float) -> None:
        """Once the lanes have closed: delete what they stored, and leave the rest in the tube."""
        if stored := [task for hold, task in self._holds.items() if hold.is_stored]:
            await asyncio.wait(stored, timeout=max(0.0, deadline - time.monotonic()))
        tasks = list(self._holds.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._close_idle()

    def wake(self) -> None:
        self._bell.ring()

    def rewind(self, lane: str) -> None:
        for hold in self._holds:
            hold.deliver(self._outlet, [lane])

    def finish(self) -> None:
        self._finishing = True

    def exhausted(self, ignoring: Collection[str] = ()) -> bool:
        return self._finished or any(lane in self._outlet.lanes for lane in ignoring)

    def problems(self) -> Collection[str]:
        return self._troubles.lines()
