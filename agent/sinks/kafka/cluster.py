"""Which broker leads each partition of a topic, and the connections to them."""

import asyncio
import random
import time
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.transaction import InitProducerIdRequest

from agent.config.kafka import KafkaConfig
from agent.model import SinkError
from agent.sinks.kafka.connection import Address, Connection
from agent.sinks.kafka.errors import explain
from agent.sinks.kafka.security import Security
from agent.sinks.kafka.seeds import Seeds

REFRESH_SECONDS = 300.0
REFRESH_SECONDS_WITHOUT_LEADER = 1.0
REFRESH_SECONDS_BY_ZONE = 10.0  # no failure tells us that a leader has come back to our zone
_MAX_TOPICS_ASKED = 500
_SUSPECT_SECONDS = 60.0
_MAX_CAUSES_SHOWN = 3


class Layout(NamedTuple):
    cluster_id: str | None
    partitions: int
    leaders: dict[int, Address]  # never empty; a partition without a leader is left out
    racks: Mapping[int, str | None] = {}  # of each partition's leader


class TopicError(SinkError):
    """The brokers answered, but the topic cannot be used."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


class Cluster:
    """Has no task of its own: it asks the brokers only when it is asked."""

    def __init__(self, config: KafkaConfig, timeout: float, *, creates_topics: bool = False) -> None:
        self.seeds = Seeds(config)
        self._security = Security(config)
        self._timeout = timeout
        self._creates_topics = creates_topics
        self._lifetime = REFRESH_SECONDS_BY_ZONE if config.prefers_zone else REFRESH_SECONDS
        self._members: set[Address] = set()
        self._connections: dict[Address, Connection] = {}
        self._suspected_at: dict[Address, float] = {}
        self._throttled_until: dict[Address, float] = {}  # what replaced connections were told
        self._layouts: dict[str, tuple[Layout, float]] = {}  # each with when to ask again

    async def layouts(self, topics: Collection[str]) -> dict[str, Layout | TopicError]:
        if self.seeds.refresh():
            self._members.clear()  # the new list may be of another cluster
            self._layouts.clear()
        now = time.monotonic()
        known = self._layouts
        found: dict[str, Layout | TopicError] = {
            topic: known[topic][0] for topic in topics if topic in known and now < known[topic][1]
        }
        stale = [topic for topic in topics if topic not in found]
        for start in range(0, len(stale), _MAX_TOPICS_ASKED):
            asked = stale[start : start + _MAX_TOPICS_ASKED]
            request = MetadataRequest(asked, allow_auto_topic_creation=self._creates_topics)
            found |= self._read_metadata(await self._ask_any(request), asked)
        return found

    def suspect(self, address: Address | None) -> None:
        """A request failed. Ask for the layouts again, and of another broker if there is one."""
        self._layouts.clear()
        if address:
            self._suspected_at[address] = time.monotonic()

    async def new_producer(self) -> tuple[int, int]:
        """A producer id and its epoch."""
        response = await self._ask_any(InitProducerIdRequest(None, 2**31 - 1))
        if response.error_code:
            raise SinkError(f"cannot get a producer id: {explain(response.error_code)}")
        return response.producer_id, response.producer_epoch

    async def connect(self, addresses: Collection[Address]) -> dict[Address, Connection | SinkError]:
        """Connect to all at once, so that silent brokers cost one timeout between them."""
        found: dict[Address, Connection | SinkError] = {
            address: self._connections[address] for address in addresses if self._is_connected(address)
        }
        if len(found) < len(addresses):
            missing = [address for address in addresses if address not in found]
            found.update(zip(missing, await asyncio.gather(*map(self._open, missing))))
        return found

    def throttled_for(self, address: Address) -> float:
        """Seconds for which that broker has asked us to write and read nothing."""
        own = self._connections[address].throttled_for if address in self._connections else 0.0
        return max(own, self._throttled_until.get(address, 0.0) - time.monotonic())

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def _is_connected(self, address: Address) -> bool:
        return address in self._connections and self._connections[address].is_usable

    async def _open(self, address: Address) -> Connection | SinkError:
        if old := self._connections.get(address):
            self._throttled_until[address] = time.monotonic() + self.throttled_for(address)
            old.close()
        try:
            connection = Connection(address, self._timeout, self._security)
            self._connections[address] = connection
            await connection.open()
        except SinkError as error:
            return error
        return connection

    async def _ask_any(self, request: Any) -> Any:
        causes = []
        for address in self._by_promise():
            # Suspect until it answers, so that a silent one goes last even if this call is cancelled.
            self._suspected_at[address] = time.monotonic()
            connection = (await self.connect([address]))[address]
            try:
                if isinstance(connection, SinkError):
                    raise connection
                response = await connection.request(request)
                # It would also call every topic missing, and that makes dead letters.
                if isinstance(request, MetadataRequest) and not response.brokers:
                    raise SinkError(f"broker {connection.name}: it is still starting")
            except SinkError as error:
                causes.append(str(error))
            except asyncio.CancelledError:
                self._connections[address].close()
                raise
            else:
                del self._suspected_at[address]
                return response
        raise SinkError("; ".join(sorted(set(causes))[:_MAX_CAUSES_SHOWN]))

    def _by_promise(self) -> list[Address]:
        # The configured addresses always count: they are the way back when every broker has moved.
        addresses = list(self._members | self.seeds.addresses)
        random.shuffle(addresses)
        # After a failure any broker will do, since the connected ones may be those with an old view.
        if self._layouts:
            addresses.sort(key=self._is_connected, reverse=True)
        forgiven = time.monotonic() - _SUSPECT_SECONDS
        self._suspected_at = {address: at for address, at in self._suspected_at.items() if at > forgiven}
        return sorted(addresses, key=lambda address: self._suspected_at.get(address, forgiven))

    def _read_metadata(self, response: Any, topics: list[str]) -> dict[str, Layout | TopicError]:
        self._members = set(advertised_brokers(response).values())
        for gone in self._connections.keys() - self._members - self.seeds.addresses:
            self._connections.pop(gone).close()
            self._throttled_until.pop(gone, None)
        found = read_layouts(response, topics)
        for topic, layout in found.items():
            if isinstance(layout, Layout):
                whole = len(layout.leaders) == layout.partitions
                lifetime = self._lifetime if whole else REFRESH_SECONDS_WITHOUT_LEADER
                self._layouts[topic] = layout, time.monotonic() + lifetime
        return found


def advertised_brokers(response: Any) -> dict[int, Address]:
    return {node: (host, port) for node, host, port, *_ in response.brokers}


def read_layouts(response: Any, topics: Collection[str]) -> dict[str, Layout | TopicError]:
    brokers = advertised_brokers(response)
    racks = {node: rack[0] if rack else None for node, _, _, *rack in response.brokers}
    cluster_id = getattr(response, "cluster_id", None)
    found: dict[str, Layout | TopicError] = {}
    for code, topic, *_, partitions in response.topics:
        nodes = {index: leader for _, index, leader, *_ in partitions if leader in brokers}
        if code or not nodes:
            found[topic] = TopicError(explain(code) if code else "no partition has a leader", code)
        else:
            leaders = {index: brokers[node] for index, node in nodes.items()}
            zones = {index: racks[node] for index, node in nodes.items()}
            found[topic] = Layout(cluster_id, len(partitions), leaders, zones)
    return {topic: found.get(topic) or TopicError("the broker does not list it") for topic in topics}
