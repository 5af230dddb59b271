"""Idempotence: the producer id and sequence number of each batch.

A broker drops a batch whose stamp it has seen, whatever is in it. So a stamp is used again only for
the very same values, and in any other doubt the partition starts afresh under a new producer id.
"""

from collections.abc import Hashable

from msgspec import Struct

from agent.sinks.kafka.encoding import Stamp

MAX_SEQUENCE = 2**31 - 1


class _Partition(Struct):
    producer: tuple[int, int]
    sequence: int = 0
    unconfirmed: list[bytes] | None = None  # stamped with `sequence`; the broker may or may not have them
    is_repeat: bool = False  # they were sent more than once


class Sequences:
    def __init__(self) -> None:
        self._newest: tuple[int, int] | None = None
        self._partitions: dict[Hashable, _Partition] = {}

    def add_producer(self, producer: tuple[int, int]) -> None:
        self._newest = producer

    def unconfirmed(self, partition: Hashable) -> list[bytes] | None:
        """The values which, if they are the next batch, the broker will not store twice."""
        state = self._partitions.get(partition)
        return state.unconfirmed if state else None

    def stamp(self, partition: Hashable, values: list[bytes]) -> Stamp | None:
        """None means that `add_producer` is needed first."""
        state = self._partitions.get(partition)
        if state and (state.unconfirmed not in (None, values) or state.sequence + len(values) > MAX_SEQUENCE):
            self.restart(partition)
            state = None
        if state is None:
            if self._newest is None:
                return None
            state = self._partitions[partition] = _Partition(self._newest)
        state.is_repeat = state.unconfirmed is not None
        state.unconfirmed = values
        return Stamp(*state.producer, state.sequence)

    def confirm(self, partition: Hashable) -> None:
        state = self._partitions[partition]
        state.sequence += len(state.unconfirmed or ())
        state.unconfirmed = None

    def withdraw(self, partition: Hashable) -> None:
        """The broker has refused the batch for good. It remembers each producer id for a day, so save one."""
        state = self._partitions[partition]
        if state.is_repeat:
            self.restart(partition)
        else:
            state.unconfirmed = None

    def restart(self, partition: Hashable) -> None:
        """Give the partition's next batch a producer id that the partition has not seen."""
        if self._partitions.pop(partition).producer == self._newest:
            self._newest = None
