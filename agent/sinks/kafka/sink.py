"""The Kafka sink: acks=all, idempotent, one batch in flight for each partition."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

from agent.config.kafka import KafkaConfig
from agent.config.sections import MiB
from agent.model import Failure, Parcel, Placement, Sink, SinkError, Verdict
from agent.sinks.kafka import errors
from agent.sinks.kafka.backlog import Backlog
from agent.sinks.kafka.cluster import Cluster, Layout, TopicError
from agent.sinks.kafka.compression import load_codec
from agent.sinks.kafka.connection import Address, Connection
from agent.sinks.kafka.dispatch import Dispatch, Dispatcher
from agent.sinks.kafka.encoding import Stamp, audit_checksum, encode_bodies, encode_values, frame_batch
from agent.sinks.kafka.probe import probe_topic
from agent.sinks.kafka.sequences import Sequences

# A leader election or the creation of a topic is routine, and is waited out rather than reported.
# Whatever lasts longer is for the lane to retry.
_PAUSES_BEFORE_REPORTING = (0.02, 0.1, 0.3)


@dataclass(slots=True)
class _Batch:
    backlog: Backlog
    values: list[bytes]
    stamp: Stamp
    checksum: int = 0  # only for an audit


class KafkaSink(Sink):
    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        # Leaves room for the framing, so that a send is one batch unless its records are tiny.
        self.send_bytes = min(max(config.max_batch_bytes * 3 // 4, MiB // 16), 4 * MiB)
        # A send gives up before it would be cancelled, so that it can still say what was acknowledged.
        self._patience = 2.5 * config.request_timeout
        self.deadline = self._patience + 5.0
        self._codec = load_codec(config.compression)
        self._cluster = Cluster(config, config.request_timeout, creates_topics=not config.derives_topic)
        self._cluster_id: str | None = None
        self._sequences = Sequences()
        self._dispatcher = Dispatcher(config)
        self._failing = False

    async def send(self, parcels: Sequence[Parcel]) -> Sequence[Failure]:
        dispatch = self._dispatcher.begin(parcels)
        trouble = ""
        try:
            async with asyncio.timeout(self._patience):
                trouble = await self._persist(dispatch)
        except TimeoutError:
            self._cluster.suspect(None)
            trouble = f"the brokers took more than {self._patience:g}s"
        self._failing = bool(trouble)
        if trouble and not dispatch.backlogs and not dispatch.refused:
            topic = next(iter(dispatch.waiting))
            raise SinkError(errors.about(topic, dispatch.troubles.get(topic, trouble)))
        return dispatch.failures(trouble)

    async def probe(self, patience: float) -> str:
        return await probe_topic(self._config, patience)

    async def close(self) -> None:
        self._cluster.close()

    async def _persist(self, dispatch: Dispatch) -> str:
        """Work off the send. Returns why some records are left, if any are."""
        pauses = iter(() if self._failing else _PAUSES_BEFORE_REPORTING)
        began, timeout = time.monotonic(), self._config.request_timeout
        while True:
            try:
                layouts = await self._look_up(dispatch.topics())
                self._dispatcher.place(dispatch, layouts)
                backlogs = dispatch.backlogs.values()
                while ready := [backlog for backlog in backlogs if backlog and not backlog.trouble]:
                    await self._exchange(await self._cut(ready, layouts, began + timeout), dispatch)
                trouble = dispatch.trouble()
            except SinkError as error:
                trouble = str(error)
            if not trouble or time.monotonic() > began + timeout / 2 or (pause := next(pauses, None)) is None:
                return trouble
            dispatch.forget_troubles()
            await asyncio.sleep(pause)

    async def _look_up(self, topics: set[str]) -> dict[str, Layout | TopicError]:
        layouts = await self._cluster.layouts(topics)
        for layout in layouts.values():
            if isinstance(layout, Layout) and layout.cluster_id != self._cluster_id:
                self._cluster_id = layout.cluster_id
                self._sequences = Sequences()  # another cluster may have given our ids to someone else
        return layouts

    async def _cut(
        self, backlogs: list[Backlog], layouts: dict[str, Layout | TopicError], start_by: float
    ) -> dict[Address, list[_Batch]]:
        """The next batch of each backlog, by leader.

        Only one, because a broker that refuses a batch may still take the one behind it.
        """
        batches: dict[Address, list[_Batch]] = {}
        for backlog in backlogs:
            topic, partition = slot = backlog.slot
            layout = layouts[topic]
            if isinstance(layout, TopicError):
                backlog.trouble = str(layout)
                continue
            if partition not in layout.leaders:
                backlog.trouble = f"partition {partition} has no leader"
                self._cluster.suspect(None)
                continue
            throttle = self._cluster.throttled_for(layout.leaders[partition])
            if throttle and time.monotonic() + throttle > start_by:
                backlog.trouble = errors.THROTTLED
                continue
            values = backlog.next_batch(self._config.max_batch_bytes, self._sequences.unconfirmed(slot))
            if values:
                while (stamp := self._sequences.stamp(slot, values)) is None:
                    self._sequences.add_producer(await self._cluster.new_producer())
                batches.setdefault(layout.leaders[partition], []).append(_Batch(backlog, values, stamp))
        return batches

    async def _exchange(self, batches: dict[Address, list[_Batch]], dispatch: Dispatch) -> None:
        """Write to every leader, then collect every answer."""
        if throttle := max(map(self._cluster.throttled_for, batches), default=0):
            await asyncio.sleep(throttle)
        connections = await self._cluster.connect(batches)
        now = time.time_ns() // 1_000_000
        waiting: list[Connection] = []
        try:
            for address, connection in connections.items():
                try:
                    if isinstance(connection, SinkError):
                        raise connection
                    connection.start_produce(self._encode(batches[address], now))
                    waiting.append(connection)
                except SinkError as error:
                    self._hold(address, batches[address], str(error))
            while waiting:
                address = waiting[-1].address
                try:
                    results = await waiting[-1].finish_produce()
                except SinkError as error:
                    self._hold(address, batches[address], str(error))
                else:
                    for batch in batches[address]:
                        code, offset = results.get(batch.backlog.slot, (-1, -1))
                        if self.on_placed and code in errors.STORED:
                            self.on_placed(_placement(batch, -1 if code else offset, dispatch.parcels, now))
                        self._settle(dispatch, address, batch, code)
                waiting.pop()
        finally:
            for connection in waiting:
                connection.close()

    def _encode(self, batches: list[_Batch], now: int) -> dict[str, dict[int, list[bytes]]]:
        topics: dict[str, dict[int, list[bytes]]] = {}
        for batch in batches:
            topic, partition = batch.backlog.slot
            records = (encode_bodies if batch.backlog.has_bodies else encode_values)(batch.values)
            framed = frame_batch(records, len(batch.values), now, batch.stamp, self._codec)
            if self.on_placed:
                batch.checksum = audit_checksum(records, framed)
            topics.setdefault(topic, {})[partition] = framed
        return topics

    def _settle(self, dispatch: Dispatch, leader: Address, batch: _Batch, code: int) -> None:
        backlog, values = batch.backlog, batch.values
        if code in errors.STORED:
            self._sequences.confirm(backlog.slot)
            backlog.accept(len(values))
            return
        reason = errors.about(backlog.slot[0], errors.explain(code))
        may_lack_keys = code == errors.INVALID_RECORD and self._dispatcher.expects_keys
        if code in errors.TOO_LARGE:
            self._sequences.withdraw(backlog.slot)
            backlog.fail(len(values), Verdict.TOO_LARGE, reason)
            backlog.fail(len(backlog), Verdict.RETRY, reason)  # they must not overtake it
        elif may_lack_keys and dispatch.refuse_keyless(backlog, reason):
            self._sequences.withdraw(backlog.slot)
        else:
            if code in errors.SEQUENCE_BROKEN:
                self._sequences.restart(backlog.slot)
            self._hold(leader, [batch], errors.explain(code))

    def _hold(self, leader: Address, batches: list[_Batch], trouble: str) -> None:
        self._cluster.suspect(leader)
        for batch in batches:
            batch.backlog.trouble = trouble


def _placement(batch: _Batch, offset: int, parcels: Sequence[Parcel], now: int) -> Placement:
    shares = [(parcels[parcel], indexes) for parcel, indexes in batch.backlog.front(len(batch.values))]
    return Placement(*batch.backlog.slot, offset, batch.checksum, shares, now)
