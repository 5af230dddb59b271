"""What a broker's error codes mean to a producer."""

from aiokafka.errors import for_code

# 46 says that the broker already has the batch.
STORED = frozenset({0, 46})
TOO_LARGE = frozenset({10, 18})
# Out of order, old epoch, unknown producer, fenced: this producer id is of no more use on the partition.
SEQUENCE_BROKEN = frozenset({45, 47, 59, 90})
NO_SUCH_TOPIC = frozenset({3, 17})
OFFSET_OUT_OF_RANGE = 1
NOT_AUTHORIZED = 29
INVALID_RECORD = 87

THROTTLED = "the broker is holding this client to a quota"

_MEANINGS = {
    3: "it does not exist",
    5: "it has no leader",
    10: "the batch is larger than the broker's message.max.bytes or the topic's max.message.bytes",
    18: "the batch is larger than the topic's segment.bytes",
    29: "this client is not authorized to use it",
    31: "this client is not authorized; before Kafka 2.8 it needs IdempotentWrite on the cluster",
    32: "this host's clock is too far from the broker's",
    76: "the broker does not accept this compression",
    87: "the broker finds the records invalid; a compacted topic takes none without a key",
}


def explain(code: int) -> str:
    known = for_code(code)
    meaning = _MEANINGS.get(code) or (known.message if known.errno == code else "refused")
    return f"{meaning} (Kafka error {code})"


def about(topic: str, trouble: str) -> str:
    return f"topic {topic}: {trouble}"
