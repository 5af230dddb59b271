"""A Kafka consumer that asks once and is answered at once, for timing arrivals.

The mock broker sleeps through a fetch's whole wait even if a record arrives, so a normal consumer would
measure its own wait. With no wait it spins, and takes the cores that the shipper needs.
"""

import socket
import struct

from bench.destinations.kafka import KafkaTopic
from bench.errors import TrialFailed

_FETCH, _VERSION, _MAX_BYTES = 1, 4, 1 << 20
_REQUEST_HEADER = struct.Struct(">hhih")  # API, version, correlation id, length of the client id
_FETCH_LIMITS = struct.Struct(">iiiib")  # replica, wait, least bytes, most bytes, isolation
_PARTITION_WANTED = struct.Struct(">iiqi")  # partition count, partition, offset, most bytes
_PARTITION_ANSWER = struct.Struct(">iihq")  # partition count, partition, error, end offset
_ANSWER_HEADER_BYTES = 14  # correlation id, throttle time, topic count, length of the topic's name


class KafkaProbe:
    """Reads partition 0."""

    def __init__(self, topic: KafkaTopic) -> None:
        host, _, port = topic.address.rpartition(":")
        self._socket = socket.create_connection((host, int(port)), timeout=10)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._answers = self._socket.makefile("rb")
        self._topic = topic.name.encode()

    def fetch(self, offset: int) -> int:
        """Fetch from this offset, and return the partition's end offset."""
        request = (
            _REQUEST_HEADER.pack(_FETCH, _VERSION, 0, 0)
            + _FETCH_LIMITS.pack(-1, 0, 0, _MAX_BYTES, 0)
            + struct.pack(">ih", 1, len(self._topic))
            + self._topic
            + _PARTITION_WANTED.pack(1, 0, offset, _MAX_BYTES)
        )
        self._socket.sendall(len(request).to_bytes(4) + request)
        answer = self._answers.read(int.from_bytes(self._answers.read(4)))
        _, _, error, end = _PARTITION_ANSWER.unpack_from(answer, _ANSWER_HEADER_BYTES + len(self._topic))
        if error:
            raise TrialFailed(f"the broker answered a fetch with error {error}")
        return end

    def close(self) -> None:
        self._answers.close()
        self._socket.close()
