"""A topic on a noida-db broker, which keeps every record."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from bench.destinations.kafka_relay import KafkaRelay
from bench.errors import TrialFailed
from tests.servers.kafka import TIMEOUT, NoidaKafka


class DurableTopic:
    def __init__(self, partitions: int) -> None:
        with ExitStack() as stack:
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="tailrace-broker-"))
            self._broker = stack.enter_context(NoidaKafka(directory))
            self._relay = stack.enter_context(closing(KafkaRelay(self._broker.port)))
            self.address = self._relay.address
            self.name: str = self._broker.create_topic("logs", partitions)
            self._stack = stack.pop_all()
        self._partitions = [TopicPartition(self.name, n, OFFSET_BEGINNING) for n in range(partitions)]
        self._read = 0

    @cached_property
    def _consumer(self) -> Consumer:
        """Connected at first use, so that it is not left backing off after an outage."""
        settings = {
            "bootstrap.servers": self._broker.address,
            "group.id": "-",
            "enable.auto.commit": False,
            "check.crcs": True,
            "fetch.queue.backoff.ms": 5,
            "receive.message.max.bytes": 2_000_000_000,  # the broker answers a fetch with all that it has
            "log_level": 0,
        }
        consumer = self._stack.enter_context(closing(Consumer(settings)))
        consumer.assign(self._partitions)
        return consumer

    def count(self) -> int:
        return sum(self._consumer.get_watermark_offsets(each, TIMEOUT)[1] for each in self._partitions)

    def retained(self) -> list[bytes]:
        return self._broker.values(self.name)

    def arrivals(self) -> Iterator[list[bytes]]:
        end, progressed = self.count(), time.monotonic()
        while self._read < end:
            if messages := self._consumer.consume(10_000, 0.1):
                if error := next(filter(None, (message.error() for message in messages)), None):
                    raise TrialFailed(f"the topic could not be read back: {error}")
                self._read += len(messages)
                yield [message.value() or b"" for message in messages]
                progressed = time.monotonic()
            elif time.monotonic() - progressed > TIMEOUT:
                raise TrialFailed(f"the broker gave back {self._read:,} of its {end:,} records")

    @contextmanager
    def outage(self, number: int) -> Iterator[None]:
        """By turns connections are cut and refused, or the broker is frozen and leaves them unanswered.

        It is never restarted under load: it forgets the records that it acknowledges while it stops.
        """
        if number % 2:
            self._broker.freeze()
            yield
            self._broker.thaw()
        else:
            with self._relay.away():
                yield

    def close(self) -> None:
        self._stack.close()
