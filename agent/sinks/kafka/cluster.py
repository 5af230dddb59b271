"""Which broker leads each partition of a topic, and the connections to them."""

import asyncio
import random
import time
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.transaction import InitProducerIdRequest

from agent.config.values import split_address
from agent.model import SinkError
from agent.sinks.kafka.connection import Address, Connection
from agent.sinks.kafka.errors import explain

REFRESH_SECONDS = 300.0
REFRESH_SECONDS_WITHOUT_LEADER = 1.0
_SUSPECT_SECONDS = 60.0
_MAX_CAUSES_SHOWN = 3


class Layout(NamedTuple):
    cluster_id: str | None
    partitions: int
    leaders: dict[int, Address]  # never empty; a partition without a leader is left out


class Cluster:
    """Has no task of its own: it asks the brokers only when it is asked."""

    def __init__(self, brokers: Iterable[str], topic: str, timeout: float) -> None:
        self._seeds = {split_address(broker) for broker in brokers}
        self._topic = topic
        self._timeout = timeout
        self._members: set[Address] = set()
        self._connections: dict[Address, Connection] = {}
        self._suspected_at: dict[Address, float] = {}
        self._layout: Layout | None = None
        self._refresh_at = 0.0

    async def layout(self) -> Layout:
        if self._layout is None or time.monotonic() >= self._refresh_at:
            layout = self._layout = self._read_metadata(await self._ask_any(MetadataRequest([self._topic])))
            whole = len(layout.leaders) == layout.partitions
            self._refresh_at = time.monotonic() + (
                REFRESH_SECONDS if whole else REFRESH_SECONDS_WITHOUT_LEADER
            )
        return self._layout

    def suspect(self, address: Address | None) -> None:
        """A write failed. Ask for the layout again, and of another broker if there is one."""
        self._layout = None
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

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def _is_connected(self, address: Address) -> bool:
        return address in self._connections and self._connections[address].is_open

    async def _open(self, address: Address) -> Connection | SinkError:
        if old := self._connections.get(address):
            old.close()
        connection = self._connections[address] = Connection(address, self._timeout)
        try:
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
            except SinkError as error:
                causes.append(str(error))
            except asyncio.CancelledError:
                self._connections[address].close()
                raise
            else:
                del self._suspected_at[address]
                return response
        raise SinkError("; ".join(sorted(causes)[:_MAX_CAUSES_SHOWN]))

    def _by_promise(self) -> list[Address]:
        # The configured addresses always count: they are the way back when every broker has moved.
        addresses = list(self._members | self._seeds)
        random.shuffle(addresses)
        # After a failure any broker will do, since the connected ones may be those with an old view.
        if self._layout:
            addresses.sort(key=self._is_connected, reverse=True)
        forgiven = time.monotonic() - _SUSPECT_SECONDS
        self._suspected_at = {address: at for address, at in self._suspected_at.items() if at > forgiven}
        return sorted(addresses, key=lambda address: self._suspected_at.get(address, forgiven))

    def _read_metadata(self, response: Any) -> Layout:
        self._members = set(advertised_brokers(response).values())
        for gone in self._connections.keys() - self._members - self._seeds:
            self._connections.pop(gone).close()
        return read_layout(response)


def advertised_brokers(response: Any) -> dict[int, Address]:
    return {node: (host, port) for node, host, port, *_ in response.brokers}


def read_layout(response: Any) -> Layout:
    if not response.topics:
        raise SinkError("the broker does not list it")
    code, *_, partitions = response.topics[0]
    if code:
        raise SinkError(explain(code))
    brokers = advertised_brokers(response)
    leaders = {index: brokers[leader] for _, index, leader, *_ in partitions if leader in brokers}
    if not leaders:
        raise SinkError("no partition has a leader")
    return Layout(getattr(response, "cluster_id", None), len(partitions), leaders)
