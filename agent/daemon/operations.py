"""What the control socket can ask of a running agent."""

import asyncio
import json
import logging
import os
import socket
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any

import msgspec

from agent.chunkers.processor import Processor
from agent.config.values import suggest
from agent.daemon.agent import Agent
from agent.daemon.snapshot import describe_file, take_snapshot
from agent.daemon.taps import Tap, Viewer
from agent.model import ConfigError, Position, RunError
from agent.pipeline.outlet import Valve
from agent.sources.files.tracked import Cursor

log = logging.getLogger("tailrace")

Replies = AsyncGenerator[Any, None]

_POLL_SECONDS = 0.02


class Operations:
    def __init__(self, agent: Agent, listener: socket.socket, reload: Callable[[], Awaitable[str]]) -> None:
        self._agent = agent
        self._listener = listener
        self._reload = reload

    async def serve(self) -> None:
        server = await asyncio.start_unix_server(self._converse, sock=self._listener)
        try:
            await asyncio.Future()
        finally:
            server.close()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError, ValueError, asyncio.CancelledError):
            answer = asyncio.create_task(self._answer(json.loads(await reader.readline()), writer))
            try:
                await reader.read()  # until the asker hangs up
            finally:
                answer.cancel()
        writer.close()

    async def _answer(self, request: dict[str, Any], writer: asyncio.StreamWriter) -> None:
        last: dict[str, Any] = {"end": True}
        try:
            async with aclosing(getattr(self, f"do_{request['command']}")(**request["arguments"])) as replies:
                async for value in replies:
                    writer.write(json.dumps({"value": msgspec.to_builtins(value)}).encode() + b"\n")
                    await writer.drain()
        except ConnectionError:
            return
        except (ConfigError, RunError) as error:
            last = {"failure": str(error), "is_usage": isinstance(error, ConfigError)}
        except Exception as error:  # an operator's command must never end the agent
            log.exception("the command %s failed", request.get("command"))
            last = {"failure": f"the agent could not do that: {error!r}", "is_usage": False}
        writer.write(json.dumps(last).encode() + b"\n")

    async def do_ping(self) -> Replies:
        yield {"process": os.getpid()}

    async def do_status(self) -> Replies:
        yield take_snapshot(self._agent)

    async def do_files(self, path: str) -> Replies:
        yield describe_file(self._agent, path)

    async def do_reload(self) -> Replies:
        yield {"note": await asyncio.shield(self._reload())}

    def _streams(self, name: str | None) -> list[str]:
        agent = self._agent
        if name is not None and name not in agent.outlets:
            raise ConfigError(f"no stream is named '{name}'; {suggest(name, agent.outlets)}")
        return [name] if name else list(agent.outlets)

    def _valves(self, stream: str | None, sink: str | None) -> dict[tuple[str, str], Valve]:
        valves = {
            (name, key): valve
            for name in self._streams(stream)
            for key, valve in self._agent.outlets[name].lanes.items()
        }
        chosen = {
            (name, key): valve
            for (name, key), valve in valves.items()
            if sink in (None, key, key.partition("{")[0])
        }
        if not chosen:
            raise ConfigError(
                f"no sink is named '{sink}' there; {suggest(sink or '', {key for _, key in valves})}"
            )
        return chosen

    async def _tell_workers(self) -> None:
        if workers := self._agent.workers:
            workers.tell_wishes()
            await workers.await_grants()

    async def do_pause(self, stream: str | None, sink: str | None, paused: bool) -> Replies:
        notes = []
        for (name, key), valve in self._valves(stream, sink).items():
            valve.paused = paused
            notes.append(f"{'paused' if paused else 'resumed'} {name} -> {key}")
            log.info("%s", notes[-1])
        self._agent.wake()
        await self._tell_workers()
        for note in notes:
            yield {"note": note}

    async def do_rewind(self, path: str | None, stream: str | None, sink: str | None, offset: int) -> Replies:
        valves, notes = self._valves(stream, sink), []
        for files in self._agent.file_streams:
            for file in files.roster:
                lanes = [lane for lane in file.cursors if (files.name, lane) in valves]
                if not lanes or path not in (None, file.record.path):
                    continue
                start = max(offset, file.spooled.start if file.spooled and file.descriptor is None else 0)
                for lane in lanes:
                    if start < file.cursors[lane].cutter.position.sent:  # never forwards
                        file.record.marks[lane] = min(file.record.marks[lane], Position(start, start))
                        file.rewind(lane)
                        notes.append(f"rewound {file.record.path} to byte {start} for {files.name} -> {lane}")
                file.save()
                files.reader.touch_if_behind(file)
        if not notes:
            raise RunError("nothing that matches has been shipped past that point; see `tailrace why`")
        self._agent.store.commit(durable=True)
        self._agent.wake()
        for note in notes:
            log.info("%s", note)
            yield {"note": note}

    async def do_tap(self, stream: str) -> Replies:
        self._streams(stream)
        agent, viewer = self._agent, Viewer()
        taps: dict[Processor, Tap] = {}
        agent.viewers[viewer] = stream
        try:
            await self._tell_workers()
            while outlet := agent.outlets.get(stream):
                if outlet.processor not in taps:  # a reload replaces it
                    taps[outlet.processor] = Tap(outlet.processor, viewer.add)
                    yield {"events": "", "missed": 0}
                if viewer.waiting:
                    yield viewer.take()
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            for tap in taps.values():
                tap.close()
            del agent.viewers[viewer]
            if agent.workers:
                agent.workers.tell_wishes()

    async def do_drain(self, timeout: float) -> Replies:
        """Up to the sizes that the files have now, so that it ends even while they grow."""
        agent = self._agent
        streams = list(agent.file_streams)
        for files in streams:
            files.scan(time.monotonic())
            files.finish()
        goals = [
            (cursor, file.record.size)
            for files in streams
            for file in files.roster
            for cursor in file.cursors.values()
        ]
        agent.wake()
        try:
            progress, progressed_at = -1, 0.0
            while goals := [(cursor, size) for cursor, size in goals if not _has_reached(cursor, size)]:
                if (
                    now := sum(size - cursor.file.record.marks[cursor.lane].sent for cursor, size in goals)
                ) != progress:
                    progress, progressed_at = now, time.monotonic()
                lanes = [agent.lanes[key] for key in {cursor.lane for cursor, _ in goals}]
                if (
                    time.monotonic()
                    - max(progressed_at, *(lane.health.progressed_at for lane in lanes if lane.ledger), 0)
                    > timeout
                ):
                    causes = [line for lane in lanes for line in lane.health.troubles.lines()] or [
                        "is a sink paused?"
                    ]
                    raise RunError("; ".join(["some records are left unsent", *causes]))
                for lane in lanes:
                    lane.flush()
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            for files in streams:
                files.reader.finishing = agent.stopping
        agent.store.commit(durable=True)
        if problems := [problem for files in streams for problem in files.troubles.lines()]:
            raise RunError("\n".join(problems))
        yield {"note": "every sink has all that was in the files"}


def _has_reached(cursor: Cursor, size: int) -> bool:
    file = cursor.file
    if file.cursors.get(cursor.lane) is not cursor:  # rewound: its successor carries on
        return cursor.lane not in file.cursors or file.record.marks[cursor.lane].sent >= size
    return cursor.settled or (file.record.marks[cursor.lane].sent >= size and not file.record.compression)
