"""Apply a changed configuration to a running agent, restarting only what changed."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator

import msgspec

from agent.config.load import conf_d_files
from agent.config.schema import STANDARD_STREAM, Config
from agent.config.sections import Section
from agent.daemon.agent import Agent
from agent.daemon.logs import start_logging
from agent.daemon.notify import Notifier
from agent.daemon.plan import Plan
from agent.model import ConfigError
from agent.sinks import make_sink

log = logging.getLogger("tailrace")

_CHECK_SECONDS = 0.5
_HANDOVER_SECONDS = 3.0  # for a sink that is being replaced to store what it has in flight
_RELOADED_KEYS = (
    "sinks",
    "streams",
    "heartbeat",
    "shutdown_timeout",
    "drain_on_stop",
    "log_level",
    "log_format",
    "watch_config",
)

Stamps = dict[str, tuple[int, ...] | None]


def _stamps(paths: Iterable[str]) -> Stamps:
    """Through links, so that the swap of a ConfigMap's directory shows as another inode."""
    stamps: Stamps = {}
    for path in paths:
        try:
            status = os.stat(path)
            stamps[path] = status.st_ino, status.st_size, status.st_mtime_ns
        except OSError:
            stamps[path] = None
    return stamps


def _credential_files(section: Section) -> Iterator[str]:
    for key, value in msgspec.structs.asdict(section).items():
        if isinstance(value, Section):
            yield from _credential_files(value)
        elif key in ("ca_file", "cert_file", "key_file") and value:
            yield value


class Reloader:
    def __init__(self, agent: Agent, path: str, load: Callable[[], Config], notifier: Notifier) -> None:
        self._agent = agent
        self._path = path
        self._load = load
        self._notifier = notifier
        self._turn = asyncio.Lock()
        self._requested = False
        self._loaded = self._look()
        self._in_force = self._loaded

    def _look(self) -> Stamps:
        below = [os.path.join(folder, name) for folder, _, names in os.walk(self._path) for name in names]
        return _stamps(
            [
                *(below or [self._path]),
                *conf_d_files(self._path),
                *(path for sink in self._agent.sink_configs.values() for path in _credential_files(sink)),
            ]
        )

    def request(self) -> None:
        self._requested = True

    async def watch(self) -> None:
        before = self._loaded
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            now = self._look() if self._agent.plan.config.watch_config else self._loaded
            # Unchanged over two looks, so that a file is not read while it is being written.
            if self._requested or now == before != self._loaded:
                self._requested = False
                try:
                    await self.reload()
                except ConfigError:
                    continue  # logged, and the old configuration goes on
            before = now

    async def reload(self) -> str:
        async with self._turn:
            if self._agent.stopping:
                return "not reloaded, as the agent is stopping"
            self._notifier.reloading()
            self._loaded = self._look()
            try:
                plan = self._compile()
                note = await self._apply(plan)
            except ConfigError as error:
                log.error("the new configuration is refused, and the old one goes on: %s", error)
                raise
            finally:
                self._notifier.ready()
            # A file that changed meanwhile keeps its earlier stamp, and so is read once more.
            self._in_force = self._loaded = {
                path: self._loaded.get(path, now) for path, now in self._look().items()
            }
            log.info("%s", note)
            return note

    def _compile(self) -> Plan:
        old, new = self._agent.plan.config, self._load()
        for name in old.streams.keys() | new.streams.keys():
            versions = [config.streams.get(name) for config in (old, new)]
            if versions[0] != versions[1] and any(
                stream and STANDARD_STREAM in stream.paths for stream in versions
            ):
                raise ConfigError(f"streams.{name}: a stream of standard input changes only with a restart")
        for key in new.__struct_fields__:
            if key not in _RELOADED_KEYS and getattr(old, key) != getattr(new, key):
                log.warning("%s changes only with a restart", key)
        plan = Plan(msgspec.structs.replace(old, **{key: getattr(new, key) for key in _RELOADED_KEYS}))
        for sink in plan.lanes.values():
            make_sink(sink)  # one that cannot be made must refuse the configuration before any of it applies
        return plan

    def _is_renewed(self, sink: Section) -> bool:
        return any(self._in_force.get(path) != self._loaded.get(path) for path in _credential_files(sink))

    async def _apply(self, plan: Plan) -> str:
        agent, old = self._agent, self._agent.plan
        changed = [name for name, stream in old.streams.items() if not stream.is_like(plan.streams.get(name))]
        added = [name for name in plan.streams if name not in old.streams]
        for name in old.streams.keys() - changed:  # they keep their counters and their order of hits
            plan.streams[name].processor = old.streams[name].processor
            plan.streams[name].rules = old.streams[name].rules
        await self._stop_queues(changed, plan)
        if agent.stopping:
            return "not reloaded, as the agent is stopping"

        # From here to the next await, no source runs.
        agent.plan, running = plan, dict(agent.sink_configs)
        start_logging(plan.config.log_level.upper(), plan.config.log_format)
        for name in [*changed, *added]:
            self._rewire(name)
        for name in plan.streams.keys() - {*changed, *added}:
            agent.connect(name)  # its former lanes may have caught up, or lost their sinks
        if agent.shared:
            agent.shared.own_files = plan.own_files()
        agent.open_queues()
        used = {key for outlet in agent.outlets.values() for key in outlet.lanes}
        stale = [
            key
            for key, sink in running.items()
            if key not in used or sink != agent.sink_configs[key] or self._is_renewed(sink)
        ]
        agent.store.commit(durable=True)
        agent.wake()
        await self._replace_lanes(stale, used)
        return f"reloaded: {len(changed) + len(added)} streams and {len(stale)} lanes changed"

    async def _stop_queues(self, changed: list[str], plan: Plan) -> None:
        agent = self._agent
        deadline = time.monotonic() + _HANDOVER_SECONDS
        queues = [agent.queues.pop(name) for name in changed if name in agent.queues]
        for queue in queues:
            agent.remove_source(queue)
        lanes = [
            valve.lane
            for name in changed
            if agent.plan.streams[name].config.beanstalk
            for valve in agent.outlets[name].lanes.values()
        ]
        while queues and time.monotonic() < deadline and not all(lane.settled for lane in lanes):
            for lane in lanes:
                lane.flush()
            await asyncio.sleep(0.01)
        await asyncio.gather(*(queue.close(deadline + 1) for queue in queues))
        if pool := agent.workers:
            before, after = (each.queue_sinks() for each in (agent.plan, plan))
            if before != after or any(
                self._is_renewed(sink) for _, sinks in after.values() for sink in sinks.values()
            ):
                agent.remove_source(pool)
                await pool.close(deadline)
                agent.workers = None

    def _rewire(self, name: str) -> None:
        agent = self._agent
        stream, files = agent.plan.streams.get(name), agent.file_stream(name)
        if files and not (stream and stream.config.paths):
            files.secure_deleted(time.monotonic() + _HANDOVER_SECONDS)
            files.release()
            agent.outlets[name].flush()  # so that its last watermarks are saved before it can come back
            agent.file_streams.remove(files)
            files = None
        if not stream:
            del agent.outlets[name]
            return
        if files:
            files.reconfigure(stream.config, stream.rules)
        agent.connect(name)
        if not files:
            agent.open_files(name)

    async def _replace_lanes(self, stale: list[str], used: set[str]) -> None:
        agent = self._agent
        await agent.close_lanes(stale, time.monotonic() + _HANDOVER_SECONDS)
        for key in stale if not agent.stopping or agent.is_draining else ():
            if key in used:
                agent.lanes[key].reopen(agent.new_sink(key))
                agent.spawn(agent.lanes[key])
            else:
                agent.remove_lane(key)
        agent.wake()
