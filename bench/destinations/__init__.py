"""Where records are shipped. Each is served by the runner, so its cost is not counted as the shipper's."""

from typing import Protocol


class Destination(Protocol):
    def count(self) -> int:
        """How many records have arrived. It is polled during a run, so it has to be cheap."""

    def retained(self) -> list[bytes]:
        """The records that are still held: all of them, or the latest."""

    def close(self) -> None: ...
