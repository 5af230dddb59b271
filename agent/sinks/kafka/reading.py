"""Reading records back, for `audit verify` and `fleet`. It joins no group and creates no topic."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

from aiokafka.errors import KafkaError
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.record.memory_records import MemoryRecords
from cramjam import DecompressionError

from agent.config.kafka import KafkaConfig
from agent.formats.varints import varint
from agent.model import SinkError
from agent.sinks.kafka import errors
from agent.sinks.kafka.cluster import Cluster, Layout, TopicError
from agent.sinks.kafka.encoding import MAX_RECORDS, checksum, encode_bodies, encode_header, sized

FETCH_BYTES = 1 << 20  # a broker sends the first batch whatever its size
_FETCH_WAIT_MS = 100
_PAUSES = (0.05, 0.2, 0.5)
_EARLIEST, _LATEST = -2, -1

_Answer = TypeVar("_Answer")


class Record(NamedTuple):
    partition: int
    offset: int
    timestamp: int  # epoch milliseconds
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


class MissingTopic(SinkError):
    """The cluster has no such topic, or no such partition of it."""


def fit_checksum(records: Sequence[Record], placed: int) -> bool:
    """Whether just these records made the batch of that `Placement.checksum`."""
    seed, crc = divmod(placed, 1 << 32)
    is_possible = 0 < len(records) <= MAX_RECORDS and 0 <= seed < 1 << 32
    return is_possible and checksum(encode_bodies(list(map(_body, records))), seed) == crc


def _body(record: Record) -> bytes:
    headers = [encode_header(*header) for header in record.headers]
    return b"".join((sized(record.key), sized(record.value), varint(len(headers)), *headers))


class Reader:
    """Use it with `async with`, one call at a time. It holds one fetch, and one batch decoded.

    Each step raises SinkError if it has not succeeded in three times `request_timeout`.
    """

    def __init__(self, config: KafkaConfig) -> None:
        self._cluster = Cluster(config, config.request_timeout)
        self._patience = 3 * config.request_timeout

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._cluster.close()

    async def offsets(self, topic: str) -> dict[int, range]:
        """By partition, from the earliest offset that Kafka still holds to the next that it will give."""
        layout = await self._persist(topic, partial(self._layout, topic))
        return {
            partition: range(
                await self.offset_at(topic, partition, _EARLIEST),
                await self.offset_at(topic, partition, _LATEST),
            )
            for partition in range(layout.partitions)
        }

    async def offset_at(self, topic: str, partition: int, time_ms: int) -> int:
        """The first offset stamped at or after that time, or -1 if there is none."""

        async def ask() -> int:
            request = OffsetRequest(-1, 0, [(topic, [(partition, time_ms)])])
            _, code, _, offset, *_ = await self._ask_leader(topic, partition, request)
            if code:
                raise SinkError(errors.explain(code))
            return int(offset)

        return await self._persist(topic, ask)

    async def read(self, topic: str, partition: int, start: int, stop: int) -> AsyncIterator[list[Record]]:
        """Those records from `start` to before `stop` that Kafka holds, a stored batch at a time."""
        while start < stop:
            fetch = partial(self._fetch, topic, partition, start)
            if (data := await self._persist(topic, fetch)) is None:
                earliest = await self.offset_at(topic, partition, _EARLIEST)
                if earliest <= start:
                    return
                start = earliest
                continue
            before = start
            for records, following in _decode(topic, partition, data):
                if wanted := [record for record in records if start <= record.offset < stop]:
                    yield wanted
                start = max(start, following)
                if start >= stop:
                    return
            if start == before:
                raise SinkError(errors.about(topic, f"partition {partition} cannot be read at {start}"))

    async def _fetch(self, topic: str, partition: int, offset: int) -> bytes | None:
        """None if the offset is outside what the partition holds."""
        request = FetchRequest(
            _FETCH_WAIT_MS, 1, FETCH_BYTES, 0, [(topic, [(partition, offset, FETCH_BYTES)])]
        )
        _, code, end, *_, data = await self._ask_leader(topic, partition, request)
        if code == errors.OFFSET_OUT_OF_RANGE or (not code and offset >= end):
            return None
        if code or not data:
            raise SinkError(
                errors.explain(code) if code else f"partition {partition} gave nothing at {offset}"
            )
        return bytes(data)

    async def _layout(self, topic: str) -> Layout:
        layout = (await self._cluster.layouts([topic]))[topic]
        if isinstance(layout, TopicError):
            raise MissingTopic(str(layout)) if layout.code in errors.NO_SUCH_TOPIC else layout
        return layout

    async def _ask_leader(self, topic: str, partition: int, request: Any) -> Any:
        layout = await self._layout(topic)
        if not 0 <= partition < layout.partitions:
            raise MissingTopic(f"it has no partition {partition}")
        if (leader := layout.leaders.get(partition)) is None:
            raise SinkError(f"partition {partition} has no leader")
        await asyncio.sleep(self._cluster.throttled_for(leader))
        connection = (await self._cluster.connect([leader]))[leader]
        if isinstance(connection, SinkError):
            raise connection
        response = await connection.request(request)
        for _, results in response.topics:
            for result in results:
                return result
        silence = f"the broker said nothing of partition {partition}"
        raise SinkError(errors.THROTTLED if connection.throttled_for else silence)

    async def _persist(self, topic: str, step: Callable[[], Awaitable[_Answer]]) -> _Answer:
        trouble = f"the brokers took more than {self._patience:g}s"
        try:
            async with asyncio.timeout(self._patience):
                for pause in (0, *_PAUSES):
                    await asyncio.sleep(pause)
                    try:
                        return await step()
                    except MissingTopic as error:
                        raise MissingTopic(errors.about(topic, str(error))) from None
                    except SinkError as error:
                        trouble = str(error)
                        self._cluster.suspect(None)
        except TimeoutError:
            self._cluster.close()
        raise SinkError(errors.about(topic, trouble))


def _decode(topic: str, partition: int, data: bytes) -> Iterator[tuple[list[Record], int]]:
    """Each whole batch's records, and the offset that follows it."""
    batches = MemoryRecords(data)
    try:
        while (batch := batches.next_batch()) is not None:
            if not batch.validate_crc():
                raise ValueError("its CRC is wrong")
            found = () if batch.is_control_batch else batch
            records = [Record(partition, r.offset, r.timestamp, r.key, r.value, r.headers) for r in found]
            yield records, batch.next_offset
    except (KafkaError, ValueError, OSError, DecompressionError) as error:
        raise SinkError(errors.about(topic, f"partition {partition} has a damaged batch: {error}")) from None
