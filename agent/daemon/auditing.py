"""Join the audits to an agent, and send their entries."""

import asyncio
import logging
import os
from contextlib import suppress
from weakref import WeakSet

from agent.config.kafka import KafkaConfig
from agent.config.reports import AuditConfig
from agent.daemon.agent import Agent
from agent.daemon.messenger import Messenger
from agent.model import SinkError
from agent.pipeline.lane import Lane
from agent.state.audit import AuditedFile
from agent.trouble import Troubles

log = logging.getLogger("tailrace")

PARTING_SECONDS = 3.0


def attach_audits(agent: Agent) -> None:
    """Call before any file is opened."""
    if config := agent.plan.config.audit:
        _Auditor(agent, config)
    else:  # what is shipped now has no entries, so a later audit must declare its starts afresh
        for file in agent.store.load(AuditedFile):
            agent.store.delete(AuditedFile, file.id)
    if any(stream.singer for stream in agent.plan.config.streams.values()):
        from agent.daemon.logging_audit import LoggingAudit

        agent.on_connect.append(LoggingAudit(agent, PARTING_SECONDS).watch)


class _Auditor:
    def __init__(self, agent: Agent, config: AuditConfig) -> None:
        from agent.telemetry.audit.outbox import Outbox
        from agent.telemetry.audit.recorder import Recorder

        self._agent = agent
        self._interval = config.interval
        self._outbox = Outbox(agent.store, os.uname().nodename)
        self._recorder = Recorder(agent.store, self._outbox)
        self._messenger = Messenger(agent, lambda: config)
        self._troubles = Troubles()
        self._watched: WeakSet[Lane] = WeakSet()
        agent.on_connect.append(self._watch_lanes)
        agent.services.append(self._serve)
        agent.last_words.append(self._part)

    def _watch_lanes(self, stream: str) -> None:
        for lane in set(self._agent.lanes.values()).difference(self._watched):
            self._watch(lane)

    def _watch(self, lane: Lane) -> None:
        from agent.telemetry.audit.recorder import LaneRecorder

        agent, key = self._agent, lane.key

        def is_kafka() -> bool:
            return isinstance(agent.sink_configs[key], KafkaConfig)

        def joins_lines(stream: str) -> bool:
            return bool((plan := agent.plan.streams.get(stream)) and plan.rules.joining)

        self._watched.add(lane)
        lane.add_witness(LaneRecorder(key, self._recorder, is_kafka, joins_lines))

    async def _serve(self) -> None:
        while True:
            await asyncio.sleep(self._interval)
            await self._send_saved()

    async def _send_saved(self) -> None:
        groups, key = self._outbox.oldest(), self._outbox.host.encode()
        # Only what is saved may be sent. The key keeps a host's entries in order.
        while groups and not self._agent.store.troubles.causes:
            try:
                await self._messenger.send(
                    [line for g in groups for line in g.lines.encode().splitlines()], key
                )
            except SinkError as error:
                self._troubles.report("audit", str(error))
                return
            self._troubles.resolve("audit")
            for group in groups:
                self._outbox.remove(group)
            groups = self._outbox.oldest()

    async def _part(self) -> None:
        await asyncio.sleep(0)  # for `_serve` to take its cancellation
        await self._messenger.close()  # which may have cut a send short
        self._agent.store.commit()
        with suppress(TimeoutError):
            async with asyncio.timeout(PARTING_SECONDS):
                await self._send_saved()
        await self._messenger.close()
        if unsent := len(self._outbox):
            log.warning("audit: %d entries are unsent, and wait in the state directory", unsent)
