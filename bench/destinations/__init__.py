"""Where records are shipped. Each is served by the runner, so its cost is not counted as the shipper's."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Protocol, runtime_checkable


class Destination(Protocol):
    def count(self) -> int:
        """How many records have arrived. It is polled during a run, so it has to be cheap."""

    def retained(self) -> list[bytes]:
        """The records that are still held: all of them, or the latest."""

    def close(self) -> None: ...


@runtime_checkable
class Durable(Destination, Protocol):
    """One that keeps everything and can be taken away for a while, as the soak needs."""

    def arrivals(self) -> Iterator[list[bytes]]:
        """In batches, the records that have arrived since the last call."""

    def outage(self, number: int) -> AbstractContextManager[None]:
        """`number` counts the outages, so that they can differ in kind."""
