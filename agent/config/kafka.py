"""Settings of the Kafka sink."""

from typing import Literal

from agent.config.sections import EncodedSinkSection
from agent.config.values import Broker, Interval, Size, Topic


class KafkaConfig(EncodedSinkSection, kw_only=True, tag="kafka"):
    brokers: tuple[Broker, ...]
    topic: Topic
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "none"
    max_batch_bytes: Size = 1_048_588  # Kafka's own default limit
    request_timeout: Interval = 10.0

    def __post_init__(self) -> None:
        if not self.brokers:
            raise ValueError("brokers is empty")
