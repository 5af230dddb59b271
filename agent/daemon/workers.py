"""The parent's side of the worker processes, which serve the Beanstalk streams."""

import asyncio
import json
import logging
import socket
import sys
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

import msgspec

from agent.daemon.taps import Viewer
from agent.daemon.worker_messages import Ended, Granted, Measured, Orders, Report, Tapped, Wishes, packed
from agent.model import RunError
from agent.pipeline.retry import Backoff
from agent.telemetry.workers import worker_totals

log = logging.getLogger("tailrace")

_HEALTHY_SECONDS = 30.0  # a worker that lived this long is restarted at once
_ATTEMPTS_IN_ONE_PASS = 3
_EXIT_SECONDS = 3.0  # for a worker to let go of its connections, once its lanes have closed
_GRANT_SECONDS = 8.0  # less than the asker waits
_POLL_SECONDS = 0.01


class WorkerPool:
    """To the agent this is a source, though what it reads goes through the workers' own lanes.

    Each worker has a socket to its parent, and stops when that closes, for whatever reason.
    """

    def __init__(
        self,
        count: int,
        orders: Orders,
        paused: Callable[[], set[tuple[str, str]]],
        viewers: Mapping[Viewer, str],
    ) -> None:
        """`viewers` gives the stream that each one taps."""
        self._paused = paused
        self._viewers = viewers
        self._count = count
        self._orders = orders
        self._tasks: list[asyncio.Task[None]] = []
        self._channels: dict[asyncio.StreamWriter, int] = {}  # with how many wishes await an answer
        self._problems: dict[str, None] = {}
        self._stopping = asyncio.Event()

    async def run(self) -> None:
        self._tasks = [asyncio.create_task(self._supervise(n)) for n in range(1, self._count + 1)]
        try:
            done, _ = await asyncio.wait(self._tasks, return_when=asyncio.FIRST_EXCEPTION)
            for task in done:
                task.result()
        finally:
            self._stopping.set()
            for channel in self._channels:
                _dismiss(channel)

    async def _supervise(self, number: int) -> None:
        backoff, failures = Backoff(), 0
        is_one_pass = self._orders.timeout is not None
        while not self._stopping.is_set():
            began = time.monotonic()
            try:
                status = await self._run_worker(number)
                fate = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            except OSError as error:
                status, fate = 1, f"could not be run: {error}"
            if self._stopping.is_set() or (is_one_pass and not status):
                return
            failures += 1
            worker_totals.restarts += 1
            if is_one_pass and failures == _ATTEMPTS_IN_ONE_PASS:
                self._problems[f"worker {number} {fate}"] = None
                return
            log.error("worker %d %s; starting another", number, fate)
            if time.monotonic() - began > _HEALTHY_SECONDS:
                backoff.reset()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), backoff.next_delay())

    async def _run_worker(self, number: int) -> int:
        ours, theirs = socket.socketpair()
        with theirs:
            # No limit on a line: the worker is ours, and bounds what it reports.
            reports, channel = await asyncio.open_unix_connection(sock=ours, limit=sys.maxsize)
            # -P keeps the working directory off the import path. In a session of its own, a worker
            # hears of Ctrl-C from its parent alone.
            command = sys.executable, "-P", "-m", "agent.daemon.worker", str(theirs.fileno())
            try:
                process = await asyncio.create_subprocess_exec(
                    *command,
                    stdin=asyncio.subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            except BaseException:
                channel.close()
                raise
        try:
            log.info("worker %d is process %d", number, process.pid)
            channel.write(packed(self._orders) + packed(self._wishes()))
            self._channels[channel] = 1
            if self._stopping.is_set():
                _dismiss(channel)
            with suppress(ConnectionError):
                while (line := await reports.readline()).endswith(b"\n"):
                    self._receive(process.pid, channel, msgspec.convert(json.loads(line), Report))
            return await process.wait()
        finally:
            worker_totals.retire(process.pid)
            self._channels.pop(channel, None)
            channel.close()
            if process.returncode is None:
                log.error("worker %d did not stop in time, and is killed", number)
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()

    def _receive(self, process: int, channel: asyncio.StreamWriter, report: Report) -> None:
        match report:
            case Measured(snapshot):
                worker_totals.latest[process] = snapshot
            case Ended(problems):
                self._problems |= dict.fromkeys(problems)
            case Granted():
                self._channels[channel] -= 1
            case Tapped(stream, events, missed):
                for viewer, tapped in self._viewers.items():
                    if tapped == stream:
                        viewer.add([event.encode() for event in events], missed)

    def _wishes(self) -> Wishes:
        return Wishes(self._paused(), set(self._viewers.values()))

    def tell_wishes(self) -> None:
        for channel in () if self._stopping.is_set() else self._channels:
            if not channel.is_closing():
                channel.write(packed(self._wishes()))
                self._channels[channel] += 1

    async def await_grants(self) -> None:
        """A worker that starts later is told with its orders."""
        deadline = time.monotonic() + _GRANT_SECONDS
        while any(self._channels.values()):
            if time.monotonic() > deadline:
                raise RunError(f"a worker has not answered in {_GRANT_SECONDS:g}s")
            await asyncio.sleep(_POLL_SECONDS)

    async def close(self, deadline: float) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=max(0.0, deadline - time.monotonic()) + _EXIT_SECONDS)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def wake(self) -> None:
        pass

    def rewind(self, lane: str) -> None:
        pass

    def finish(self) -> None:
        """Their orders say whether the workers end by themselves."""

    def exhausted(self, ignoring: Collection[str] = ()) -> bool:
        return bool(self._tasks) and all(task.done() for task in self._tasks)

    def problems(self) -> Collection[str]:
        return list(self._problems)


def _dismiss(channel: asyncio.StreamWriter) -> None:
    with suppress(OSError, RuntimeError):  # it has gone already
        channel.write_eof()
