"""Wire a plan into sources and lanes, and run them from start to clean stop."""

import asyncio
import logging
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from agent.bell import Bell
from agent.config.schema import STANDARD_STREAM
from agent.daemon.plan import Plan
from agent.model import Source
from agent.pipeline.lane import Lane
from agent.pipeline.outlet import StreamOutlet
from agent.sinks import make_sink
from agent.sources.files.descriptors import Descriptors
from agent.sources.files.spool import Spool
from agent.sources.files.stream import FileStream, Shared
from agent.sources.files.tailer import Tailer
from agent.sources.stdin import Confirmations, StdinSource
from agent.state.dead_letters import DeadLetters
from agent.state.store import Store

if TYPE_CHECKING:
    from agent.daemon.workers import WorkerPool
    from agent.sources.beanstalk import BeanstalkSource

log = logging.getLogger("tailrace")

COMMIT_SECONDS = 0.5
_FINISH_POLL_SECONDS = 0.004
_CLOSE_SECONDS = 2.0


class Agent:
    def __init__(self, plan: Plan, store: Store) -> None:
        config = plan.config
        self.plan = plan
        self.store = store
        self.dead_letters = DeadLetters(config.state_dir, config.max_dead_letter_bytes)
        self.lanes = {
            key: Lane(key, make_sink(sink), self.dead_letters, self) for key, sink in plan.lanes.items()
        }
        self.outlets = {
            name: StreamOutlet(
                stream.processor,
                {key: self.lanes[key] for key in stream.lanes},
                stream.config.rate_limit,
                self.wake,
            )
            for name, stream in plan.streams.items()
        }
        self.sources: list[Source] = []
        self.file_streams: list[FileStream] = []
        self.queues: list[BeanstalkSource] = []
        self.workers: WorkerPool | None = None
        self.on_tick: Callable[[], None] = lambda: None
        self._bell = Bell()
        self._stopping = False
        self._finish_timeout: float | None = None

    def open_logs(self, *, follow: bool, confirmations: Confirmations | None = None) -> None:
        """Open the streams that read files or standard input."""
        config = self.plan.config
        spool = Spool(config.state_dir, config.max_spool_bytes) if config.state_dir else None
        shared = Shared(self.store, Descriptors(), spool, self.plan.own_files())
        for name, stream in self.plan.streams.items():
            if STANDARD_STREAM in stream.config.paths:
                self.sources.append(
                    StdinSource(name, stream.rules, self.outlets[name], confirmations=confirmations)
                )
            if set(stream.config.paths) - {STANDARD_STREAM}:
                self.file_streams.append(
                    FileStream(name, stream.config, stream.rules, self.outlets[name], shared)
                )
        if self.file_streams:
            tailer = Tailer(config, self.file_streams, follow=follow)
            tailer.start()
            self.sources.append(tailer)
        self.store.started()

    def open_queues(self) -> None:
        """Serve the Beanstalk streams in this process."""
        for name, stream in self.plan.streams.items():
            if stream.config.beanstalk:
                from agent.sources.beanstalk import BeanstalkSource

                self.queues.append(
                    BeanstalkSource(name, stream.config.beanstalk, stream.rules, self.outlets[name])
                )
        self.sources += self.queues

    def employ(self, workers: "WorkerPool") -> None:
        """Leave the Beanstalk streams to other processes."""
        self.workers = workers
        self.sources.append(workers)

    def wake(self) -> None:
        for source in self.sources:
            source.wake()

    def rewind(self, lane: str) -> None:
        for source in self.sources:
            source.rewind(lane)

    def finish(self, timeout: float) -> None:
        """Stop once all that is there has been stored, or after `timeout` seconds without progress."""
        self._finish_timeout = timeout
        for queue in self.queues:
            queue.patience = timeout
        for source in self.sources:
            source.finish()
        self._bell.ring()

    def stop(self) -> None:
        self._stopping = True
        self._bell.ring()

    @property
    def delivered_all(self) -> bool:
        return all(source.exhausted() for source in self.sources) and all(
            lane.settled for lane in self.lanes.values()
        )

    async def run(self) -> None:
        for number in signal.SIGTERM, signal.SIGINT:
            asyncio.get_running_loop().add_signal_handler(number, self.stop)
        try:
            async with asyncio.TaskGroup() as tasks:
                lanes = [tasks.create_task(lane.run()) for lane in self.lanes.values()]
                sources = [tasks.create_task(source.run()) for source in self.sources]
                await self._supervise()
                for task in sources:
                    task.cancel()
                deadline = time.monotonic() + self.plan.config.shutdown_timeout
                await self._close_lanes(lanes, deadline)
                deadline = max(deadline, time.monotonic() + _CLOSE_SECONDS)
                await asyncio.gather(*(queue.close(deadline) for queue in self.queues))
                if self.workers:
                    await self.workers.close(deadline)
        finally:
            self.store.commit(durable=True)
            closings = asyncio.gather(
                *(lane.sink.close() for lane in self.lanes.values()), return_exceptions=True
            )
            with suppress(TimeoutError):
                await asyncio.wait_for(closings, _CLOSE_SECONDS)

    async def _supervise(self) -> None:
        commit_at = 0.0
        while not self._stopping and not self._has_finished():
            if time.monotonic() >= commit_at:
                commit_at = time.monotonic() + COMMIT_SECONDS
                self.store.commit()
                self.on_tick()
            await self._bell.wait(COMMIT_SECONDS if self._finish_timeout is None else _FINISH_POLL_SECONDS)

    def _has_finished(self) -> bool:
        if self._finish_timeout is None:
            return False
        stalled = {key for key, lane in self.lanes.items() if lane.stalled_for() > self._finish_timeout}
        # A dead sink ends the wait only once the others have had all that they can get.
        if not all(source.exhausted(ignoring=stalled) for source in self.sources):
            return False
        others = [lane for key, lane in self.lanes.items() if key not in stalled]
        for lane in others:
            lane.flush()
        return all(lane.settled for lane in others)

    async def _close_lanes(self, tasks: list[asyncio.Task[None]], deadline: float) -> None:
        for lane in self.lanes.values():
            lane.close()
        for stream in self.file_streams:
            stream.secure_deleted(deadline)
        await asyncio.wait(tasks, timeout=max(0.0, deadline - time.monotonic()))
        for task in tasks:
            task.cancel()
