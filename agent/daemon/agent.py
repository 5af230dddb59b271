"""Wire a plan into sources and lanes, and run them from start to clean stop."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agent.bell import Bell
from agent.config.schema import STANDARD_STREAM, Config
from agent.daemon.plan import Plan
from agent.model import Sink, Source, StagingSink
from agent.pipeline.lane import Lane
from agent.pipeline.outlet import StreamOutlet
from agent.pipeline.removed import LaneConfig, Removed, RemovedSink
from agent.sinks import make_sink
from agent.sources.files.descriptors import Descriptors
from agent.sources.files.spool import Spool, Spooled
from agent.sources.files.stream import FileStream, Shared
from agent.sources.files.tailer import Tailer
from agent.sources.stdin import Confirmations, StdinSource
from agent.state.dead_letters import DeadLetters
from agent.state.notes import NoteRecord
from agent.state.records import FileRecord
from agent.state.store import Store

if TYPE_CHECKING:
    from agent.daemon.taps import Viewer
    from agent.daemon.workers import WorkerPool
    from agent.sources.beanstalk import BeanstalkSource

log = logging.getLogger("tailrace")

TICK_SECONDS = 0.5  # watermarks are committed this often
_FINISH_POLL_SECONDS = 0.004
_CLOSE_SECONDS = 2.0

Service = Callable[[], Coroutine[Any, Any, None]]


class _Spool(Spool):
    """A spool file holds watermarks too, and they must not get ahead of the saved audit entries."""

    def __init__(self, state_dir: str, max_bytes: int, store: Store) -> None:
        super().__init__(state_dir, max_bytes)
        self._watermarks = store

    def create(self, record: FileRecord, start: int) -> Spooled:
        self._watermarks.commit()
        return super().create(record, start)


class Agent:
    def __init__(self, plan: Plan, store: Store) -> None:
        config = plan.config
        self.plan = plan
        self.store = store
        self.dead_letters = DeadLetters(config.state_dir, config.max_dead_letter_bytes)
        self.lanes: dict[str, Lane] = {}
        self.sink_configs: dict[str, LaneConfig] = {}  # by lane
        self.outlets: dict[str, StreamOutlet] = {}
        self.sources: list[Source] = []
        self.shared: Shared | None = None
        self.file_streams: list[FileStream] = []
        self.queues: dict[str, BeanstalkSource] = {}
        self.workers: WorkerPool | None = None
        self.hire: Callable[[Config], WorkerPool] | None = None  # set if workers serve the queues
        self.viewers: dict[Viewer, str] = {}  # with the stream that each one taps
        self.services: list[Service] = []  # run beside the sources, and are cancelled at the very end
        self.on_tick: list[Callable[[], None]] = []
        self.on_connect: list[Callable[[str], None]] = []  # told a stream's name, once it has its lanes
        self.last_words: list[Service] = []  # run when the lanes have closed
        self.started_at = time.time()
        self.ticked_at = time.monotonic()  # the sign that the loop is alive
        self.stopping = False
        self._tasks: dict[object, asyncio.Task[None]] = {}  # by lane or source
        self._group: asyncio.TaskGroup | None = None
        self._bell = Bell()
        self._finish_timeout: float | None = None
        self._stop_by = float("inf")
        for name in plan.streams:
            self.connect(name)

    def connect(self, name: str) -> None:
        """Join a stream to its lanes as the plan has them, making those that are new."""
        stream, files = self.plan.streams[name], self.file_stream(name)
        if files:
            files.roster.declare_lanes()
        routings = files.routings.change(stream.routing, stream.lanes) if files else {}
        marked = {lane for file in files.roster for lane in file.record.marks} if files else set()
        past = {
            key: earlier
            for key, routing in routings.items()
            if (earlier := self.plan.as_routed_before(name, routing, marked))
        }
        sinks = {key: sink for each in (*past.values(), stream) for key, sink in each.sinks.items()}
        self.sink_configs |= sinks
        for key in sinks.keys() - self.lanes.keys():
            self.lanes[key] = Lane(key, self.new_sink(key), self.dead_letters, self, self.store)
            self.spawn(self.lanes[key])
        self.outlets.setdefault(name, StreamOutlet(self.wake)).connect(
            stream.processor,
            {key: earlier.processor for key, earlier in past.items()},
            {key: self.lanes[key] for key in sinks},
            stream.config.rate_limit,
        )
        if files:
            files.roster.declare_lanes(keeping=sinks)
            is_covered = all(key in past and "lanes" in routing for key, routing in routings.items())
            files.routings.keep_only(sinks, is_covered=is_covered)
        for call in self.on_connect:
            call(name)

    def new_sink(self, lane: str) -> Sink:
        config = self.sink_configs[lane]
        return RemovedSink() if isinstance(config, Removed) else make_sink(config)

    def file_stream(self, name: str) -> FileStream | None:
        return next((stream for stream in self.file_streams if stream.name == name), None)

    def open_logs(self, *, follow: bool, confirmations: Confirmations | None = None) -> None:
        """Open the streams that read files or standard input."""
        config = self.plan.config
        spool = _Spool(config.state_dir, config.max_spool_bytes, self.store) if config.state_dir else None
        self.shared = Shared(self.store, Descriptors(), spool, self.plan.own_files())
        for name, stream in self.plan.streams.items():
            if STANDARD_STREAM in stream.config.paths:
                self.add_source(
                    StdinSource(name, stream.rules, self.outlets[name], confirmations=confirmations)
                )
            self.open_files(name)
        tailer = Tailer(config, self.file_streams, follow=follow)
        tailer.start()
        self.add_source(tailer)
        self.store.started()
        for record in self.store.load(NoteRecord):
            lane = self.lanes.get(record.lane)
            if not record.published and not (lane and isinstance(lane.sink, StagingSink)):
                log.error("sink %s has files left to publish; configure it again to finish that", record.lane)

    def open_files(self, name: str) -> None:
        stream = self.plan.streams[name]
        if self.shared and set(stream.config.paths) - {STANDARD_STREAM}:
            self.file_streams.append(
                FileStream(name, stream.config, stream.rules, self.outlets[name], self.shared)
            )
            self.connect(name)

    def open_queues(self) -> None:
        """Serve the Beanstalk streams that nothing serves yet."""
        if self.hire:
            if not self.workers and (queues := self.plan.queues_only()).streams:
                self.workers = self.hire(queues)
                self.add_source(self.workers)
            return
        for name, stream in self.plan.streams.items():
            if stream.config.beanstalk and name not in self.queues:
                from agent.sources.beanstalk import BeanstalkSource

                self.queues[name] = BeanstalkSource(
                    name, stream.config.beanstalk, stream.rules, self.outlets[name]
                )
                self.add_source(self.queues[name])

    def add_source(self, source: Source) -> None:
        self.sources.append(source)
        self.spawn(source)

    def remove_source(self, source: Source) -> None:
        self.sources.remove(source)
        self._tasks.pop(source).cancel()

    def remove_lane(self, key: str) -> None:
        del self._tasks[self.lanes.pop(key)], self.sink_configs[key]

    def spawn(self, part: Lane | Source) -> None:
        if self._group:
            self._tasks[part] = self._group.create_task(part.run())

    def wake(self) -> None:
        for source in self.sources:
            source.wake()

    def paused(self) -> set[tuple[str, str]]:
        """By stream and lane."""
        return {
            (name, key)
            for name, outlet in self.outlets.items()
            for key, valve in outlet.lanes.items()
            if valve.paused
        }

    def rewind(self, lane: str) -> None:
        for source in self.sources:
            source.rewind(lane)

    def finish(self, timeout: float) -> None:
        """Stop once all that is there has been stored, or after `timeout` seconds without progress."""
        self._finish_timeout = timeout
        for queue in self.queues.values():
            queue.patience = timeout
        for source in self.sources:
            source.finish()
        self._bell.ring()

    def stop(self) -> None:
        config, is_first = self.plan.config, not self.stopping
        self.stopping = True
        self._stop_by = min(self._stop_by, time.monotonic() + config.shutdown_timeout)
        if is_first and config.drain_on_stop and self._finish_timeout is None:
            log.info("draining, for up to %gs", config.shutdown_timeout)
            self.finish(config.shutdown_timeout)
        else:
            self._finish_timeout = None
            self._bell.ring()

    @property
    def is_draining(self) -> bool:
        return self._finish_timeout is not None

    @property
    def delivered_all(self) -> bool:
        is_read = all(source.exhausted() for source in self.sources)
        return is_read and all(lane.settled for lane in self.lanes.values())

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as self._group:
                parts: list[Lane | Source] = [*self.lanes.values(), *self.sources]
                for part in parts:
                    self.spawn(part)
                services = [self._group.create_task(service()) for service in self.services]
                await self._supervise()
                await self._shut_down()
                for task in [*services, *self._tasks.values()]:
                    task.cancel()
                await asyncio.gather(*(say() for say in self.last_words))
        finally:
            self.store.commit(durable=True)

    async def _supervise(self) -> None:
        tick_at = 0.0
        while not self._has_finished():
            if time.monotonic() >= tick_at:
                self._tick()
                tick_at = self.ticked_at + TICK_SECONDS
            await self._bell.wait(TICK_SECONDS if self._finish_timeout is None else _FINISH_POLL_SECONDS)

    def _tick(self) -> None:
        self.ticked_at = time.monotonic()
        self.store.commit()
        for call in self.on_tick:
            call()

    def _has_finished(self) -> bool:
        if self._finish_timeout is None:
            return self.stopping
        if time.monotonic() > self._stop_by - _CLOSE_SECONDS / 2:  # what is in flight needs a moment
            return True
        stalled = {key for key, lane in self.lanes.items() if lane.stalled_for() > self._finish_timeout}
        # A dead sink ends the wait only once the others have had all that they can get.
        if not all(
            source.exhausted(ignoring=stalled)
            for source in self.sources
            if source is not self.workers or not self.stopping
        ):
            return False
        others = [lane for key, lane in self.lanes.items() if key not in stalled]
        for lane in others:
            lane.flush()
        return all(lane.settled for lane in others)

    async def _shut_down(self) -> None:
        self.stopping, self._finish_timeout = True, None
        self._tick()
        deadline = min(self._stop_by, time.monotonic() + self.plan.config.shutdown_timeout)
        for source in self.sources:
            self._tasks[source].cancel()
        for stream in self.file_streams:
            stream.secure_deleted(deadline)
        await self.close_lanes(list(self.lanes), deadline)
        deadline = max(deadline, time.monotonic() + _CLOSE_SECONDS)
        await asyncio.gather(*(queue.close(deadline) for queue in self.queues.values()))
        if self.workers:
            await self.workers.close(deadline)

    async def close_lanes(self, keys: Collection[str], deadline: float) -> None:
        """Let them store what they hold until `deadline`, and close their sinks."""
        lanes = [self.lanes[key] for key in keys]
        tasks = [self._tasks[lane] for lane in lanes]
        for lane in lanes:
            lane.close()
        if tasks:
            await asyncio.wait(tasks, timeout=max(0.0, deadline - time.monotonic()))
        for task in tasks:
            task.cancel()
        self.store.commit()
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await asyncio.gather(*tasks, return_exceptions=True)
                await asyncio.gather(*(lane.sink.close() for lane in lanes), return_exceptions=True)
