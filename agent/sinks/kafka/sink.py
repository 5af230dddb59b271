"""The Kafka sink: acks=all, idempotent, one batch in flight for each partition."""

import asyncio
import socket
import time
from collections.abc import Sequence

from agent.config.kafka import KafkaConfig
from agent.config.sections import MiB
from agent.model import Failure, Parcel, Sink, SinkError, Verdict
from agent.sinks.kafka import errors
from agent.sinks.kafka.backlog import Backlog
from agent.sinks.kafka.cluster import Cluster, Layout
from agent.sinks.kafka.compression import load_codec
from agent.sinks.kafka.connection import Address, Connection
from agent.sinks.kafka.encoding import Stamp, encode_batch
from agent.sinks.kafka.partitioner import StickyPartitioner
from agent.sinks.kafka.probe import probe_topic
from agent.sinks.kafka.sequences import Sequences

# A leader election or the creation of a topic is routine, and is waited out rather than reported.
# Whatever lasts longer is for the lane to retry.
_PAUSES_BEFORE_REPORTING = (0.02, 0.1, 0.3)

_Batch = tuple[Backlog, list[bytes], Stamp]


class KafkaSink(Sink):
    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        # Leaves room for the framing, so that a send is one batch unless its records are tiny.
        self.send_bytes = min(max(config.max_batch_bytes * 3 // 4, MiB // 16), 4 * MiB)
        # A send gives up before it would be cancelled, so that it can still say what was acknowledged.
        self._patience = 2.5 * config.request_timeout
        self.deadline = self._patience + 5.0
        self._codec = load_codec(config.compression)
        self._cluster = Cluster(config.brokers, config.topic, config.request_timeout)
        self._sequences = Sequences()
        self._partitioner: StickyPartitioner | None = None
        self._failing = False

    async def send(self, parcels: Sequence[Parcel]) -> Sequence[Failure]:
        backlogs: list[Backlog] = []
        trouble = ""
        try:
            async with asyncio.timeout(self._patience):
                trouble = await self._persist(parcels, backlogs)
        except TimeoutError:
            self._cluster.suspect(None)
            trouble = f"the brokers took more than {self._patience:g}s"
        self._failing = bool(trouble)
        if trouble and not backlogs:
            raise SinkError(self._about_topic(trouble))
        failures = []
        for backlog in backlogs:
            if backlog:
                backlog.fail(len(backlog), Verdict.RETRY, self._about_topic(backlog.trouble or trouble))
            failures += backlog.failures
        return failures

    async def probe(self, patience: float) -> str:
        return await probe_topic(self._config, patience)

    async def close(self) -> None:
        self._cluster.close()

    def _about_topic(self, trouble: str) -> str:
        return f"topic {self._config.topic}: {trouble}"

    async def _persist(self, parcels: Sequence[Parcel], backlogs: list[Backlog]) -> str:
        """Fill `backlogs` and work them off. Returns why some records are left, if any are."""
        pauses = iter(() if self._failing else _PAUSES_BEFORE_REPORTING)
        report_at = time.monotonic() + self._config.request_timeout / 2
        while True:
            try:
                layout = await self._cluster.layout()
                partitioner = self._adopt(layout)
                if not backlogs:
                    backlogs += _split(parcels, partitioner)
                while ready := [backlog for backlog in backlogs if backlog and not backlog.trouble]:
                    await self._exchange(await self._cut(ready, layout))
                trouble = next((backlog.trouble for backlog in backlogs if backlog), "")
            except SinkError as error:
                trouble = str(error)
            if not trouble or time.monotonic() > report_at or (pause := next(pauses, None)) is None:
                return trouble
            for backlog in backlogs:
                backlog.trouble = ""
            await asyncio.sleep(pause)

    def _adopt(self, layout: Layout) -> StickyPartitioner:
        partitioner = self._partitioner
        if partitioner is None or partitioner.layout is not layout:
            if partitioner and partitioner.layout.cluster_id != layout.cluster_id:
                self._sequences = Sequences()  # another cluster may have given our ids to someone else
            partitioner = self._partitioner = StickyPartitioner(socket.gethostname(), layout)
        return partitioner

    async def _cut(self, backlogs: list[Backlog], layout: Layout) -> dict[Address, list[_Batch]]:
        """The next batch of each backlog, by leader.

        Only one, because a broker that refuses a batch may still take the one behind it.
        """
        batches: dict[Address, list[_Batch]] = {}
        for backlog in backlogs:
            partition = backlog.partition
            if partition not in layout.leaders:
                backlog.trouble = f"partition {partition} has no leader"
                self._cluster.suspect(None)
                continue
            values = backlog.next_batch(self._config.max_batch_bytes, self._sequences.unconfirmed(partition))
            if values:
                while (stamp := self._sequences.stamp(partition, values)) is None:
                    self._sequences.add_producer(await self._cluster.new_producer())
                batches.setdefault(layout.leaders[partition], []).append((backlog, values, stamp))
        return batches

    async def _exchange(self, batches: dict[Address, list[_Batch]]) -> None:
        """Write to every leader, then collect every answer."""
        connections = await self._cluster.connect(batches)
        now = time.time_ns() // 1_000_000
        waiting: list[Connection] = []
        try:
            for address, connection in connections.items():
                try:
                    if isinstance(connection, SinkError):
                        raise connection
                    connection.start_produce(self._config.topic, self._encode(batches[address], now))
                    waiting.append(connection)
                except SinkError as error:
                    self._hold(address, batches[address], str(error))
            while waiting:
                address = waiting[-1].address
                try:
                    codes = await waiting[-1].finish_produce()
                except SinkError as error:
                    self._hold(address, batches[address], str(error))
                else:
                    for batch in batches[address]:
                        self._settle(address, batch, codes.get(batch[0].partition, -1))
                waiting.pop()
        finally:
            for connection in waiting:
                connection.close()

    def _encode(self, batches: list[_Batch], now: int) -> dict[int, list[bytes]]:
        codec = self._codec
        return {
            backlog.partition: encode_batch(values, now, stamp, codec) for backlog, values, stamp in batches
        }

    def _settle(self, leader: Address, batch: _Batch, code: int) -> None:
        backlog, values, _ = batch
        if code in errors.STORED:
            self._sequences.confirm(backlog.partition)
            backlog.accept(len(values))
        elif code in errors.TOO_LARGE:
            self._sequences.restart(backlog.partition)
            reason = self._about_topic(errors.explain(code))
            backlog.fail(len(values), Verdict.TOO_LARGE, reason)
            backlog.fail(len(backlog), Verdict.RETRY, reason)  # they must not overtake it
        else:
            if code in errors.SEQUENCE_BROKEN:
                self._sequences.restart(backlog.partition)
            self._hold(leader, [batch], errors.explain(code))

    def _hold(self, leader: Address, batches: list[_Batch], trouble: str) -> None:
        self._cluster.suspect(leader)
        for backlog, _, _ in batches:
            backlog.trouble = trouble


def _split(parcels: Sequence[Parcel], partitioner: StickyPartitioner) -> list[Backlog]:
    backlogs: dict[int, Backlog] = {}
    for index, parcel in enumerate(parcels):
        partition = partitioner.partition(parcel.batch.origin.log)
        if partition not in backlogs:
            backlogs[partition] = Backlog(partition)
        backlogs[partition].add(index, parcel)
    return list(backlogs.values())
