"""A topic on librdkafka's mock broker."""

from confluent_kafka import Consumer, TopicPartition

from tests.servers.kafka import TIMEOUT, MockCluster


class KafkaTopic:
    def __init__(self, partitions: int) -> None:
        self.cluster = MockCluster(brokers=1)
        self.address: str = self.cluster.address
        self.name: str = self.cluster.create_topic("logs", partitions)
        self._partitions = [TopicPartition(self.name, number) for number in range(partitions)]
        self._observer: Consumer | None = None

    def count(self) -> int:
        # Connected at first use, so that it is not left backing off after an outage.
        if self._observer is None:
            self._observer = Consumer({"bootstrap.servers": self.address, "group.id": "-", "log_level": 0})
        return sum(self._observer.get_watermark_offsets(each, TIMEOUT)[1] for each in self._partitions)

    def retained(self) -> list[bytes]:
        return self.cluster.values(self.name)

    def close(self) -> None:
        if self._observer is not None:
            self._observer.close()
        self.cluster.close()


class FarKafkaTopic(KafkaTopic):
    """Every answer takes a round trip, as from a broker in another region."""

    ROUND_TRIP_SECONDS = 0.02

    def __init__(self, partitions: int) -> None:
        super().__init__(partitions)
        self.cluster.delay(self.ROUND_TRIP_SECONDS)
