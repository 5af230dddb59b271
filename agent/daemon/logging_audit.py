"""Send Singer's LoggingAuditEvent for the streams that ask for it. As in Singer, this is best effort."""

import asyncio
import os
import random
import time
import zlib
from collections import deque
from contextlib import suppress
from weakref import WeakSet

from agent.config.reports import ReportSection
from agent.config.singer_options import LoggingAuditConfig, SingerConfig
from agent.daemon.agent import Agent
from agent.daemon.messenger import Messenger
from agent.formats.thrift import (
    BINARY,
    BOOL,
    I32,
    I64,
    STRUCT,
    LoggingAuditHeaders,
    ThriftError,
    encode_struct,
)
from agent.model import Batch, Parcel, Placement, SinkError
from agent.pipeline.lane import Lane
from agent.pipeline.witness import Witness
from agent.trouble import Troubles

_STAGE = 1  # SINGER
_QUEUE_SIZE = 100_000
_SEND_EVENTS = 2000
_SEND_SECONDS = 0.5
_LAST_SEQUENCE = 2**31 - 1

_Acknowledged = tuple[LoggingAuditConfig, bytes, str, int]  # with the headers, the topic and the time


def _now() -> int:
    return time.time_ns() // 1_000_000


class _Session:
    """Numbers one log's records."""

    def __init__(self, host: str, log_name: str) -> None:
        self._who = host, log_name, os.getpid()
        self._began, self._sequence = _now(), 0

    def headers(self, now: int, tracked: bool) -> bytes:
        if self._sequence > _LAST_SEQUENCE:
            self._began, self._sequence = now, 0
        self._sequence += 1
        return LoggingAuditHeaders(*self._who, self._began, self._sequence - 1, now, tracked or None).encode()


class LoggingAudit(Witness):
    """The one witness of every lane."""

    def __init__(self, agent: Agent, parting_seconds: float) -> None:
        self._agent = agent
        self._parting_seconds = parting_seconds
        self._host = os.uname().nodename
        self._sessions: dict[str, _Session] = {}
        self._stamped: Batch | None = None  # the lanes that share a batch get it one after the other
        self._queues: dict[str, deque[_Acknowledged]] = {}  # by sink
        self._messengers: dict[str, Messenger] = {}
        self._troubles = Troubles()
        self._watched: WeakSet[Lane] = WeakSet()
        agent.services.append(self._serve)
        agent.last_words.append(self._part)

    def watch(self, stream: str) -> None:
        if self._settings(stream):
            for valve in self._agent.outlets[stream].lanes.values():
                if valve.lane not in self._watched:
                    self._watched.add(valve.lane)
                    valve.lane.add_witness(self)

    def _settings(self, stream: str) -> tuple[SingerConfig, LoggingAuditConfig] | None:
        singer = (config := self._agent.plan.config.streams.get(stream)) and config.singer
        return (singer, singer.logging_audit) if singer and singer.logging_audit else None

    def queued(self, parcel: Parcel) -> None:
        batch, settings = parcel.batch, self._settings(parcel.batch.origin.stream)
        if not settings or not settings[1].start_here or batch is self._stamped:
            return
        name, rate, now = settings[0].log_name, settings[1].sampling_rate, _now()
        session = self._sessions.setdefault(name, _Session(self._host, name))
        known = batch.columns.get("_checksum") or [None] * len(batch.records)
        self._stamped, batch.columns = batch, {
            **batch.columns,
            "_audit_headers": [session.headers(now, random.random() < rate) for _ in batch.records],
            "_checksum": [zlib.crc32(r) if crc is None else crc for r, crc in zip(batch.records, known)],
        }  # fmt: skip

    def placed(self, placement: Placement) -> None:
        for parcel, indexes in placement.shares:
            column = parcel.batch.columns.get("_audit_headers")
            if column and (settings := self._settings(parcel.batch.origin.stream)):
                config = settings[1]
                self._queues.setdefault(config.sink, deque(maxlen=_QUEUE_SIZE)).extend(
                    (config, raw, placement.topic, placement.time)
                    for index in indexes
                    if (raw := column[parcel.rows[index]])
                )

    def _event(self, config: LoggingAuditConfig, raw: bytes, topic: str, acknowledged: int) -> bytes | None:
        try:
            headers = LoggingAuditHeaders.decode(raw)
        except ThriftError:
            return None
        if not headers.tracked:
            return None
        fields = (
            *((BINARY, self._host), (I32, _STAGE), (BOOL, config.start_here), (BOOL, config.stop_here)),
            *((STRUCT, raw), (BOOL, True), (I64, acknowledged), (I64, _now())),
            *((BINARY, config.cluster), (BINARY, topic), (I64, headers.timestamp), (BOOL, False)),
        )
        return encode_struct((number, *field) for number, field in enumerate(fields, 1))

    async def _serve(self) -> None:
        while True:
            await asyncio.sleep(_SEND_SECONDS)
            await asyncio.gather(*map(self._send, self._queues))

    async def _send(self, sink: str) -> None:
        def section() -> ReportSection | None:
            return ReportSection(sink=sink) if sink in self._agent.plan.config.sinks else None

        queue, subject = self._queues[sink], f"logging audit to {sink}"
        messenger = self._messengers.setdefault(sink, Messenger(self._agent, section))
        while queue:
            taken = [queue.popleft() for _ in range(min(len(queue), _SEND_EVENTS))]
            try:
                await messenger.send([event for each in taken if (event := self._event(*each))])
            except SinkError as error:
                self._troubles.report(subject, f"{error}; events are dropped")
                return
            except asyncio.CancelledError:
                queue.extendleft(reversed(taken))
                raise
            self._troubles.resolve(subject)
            await asyncio.sleep(0)  # a send with no tracked record does not yield

    async def _part(self) -> None:
        await asyncio.sleep(0.01)  # for `_serve` to take its cancellation
        await self._close()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._parting_seconds):
                await asyncio.gather(*map(self._send, self._queues))
        await self._close()

    async def _close(self) -> None:
        await asyncio.gather(*(messenger.close() for messenger in self._messengers.values()))
