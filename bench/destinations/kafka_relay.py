"""A relay in front of a Kafka broker."""

import socket
from collections.abc import Iterator

from bench.destinations.relay import HOST, Relay


class KafkaRelay(Relay):
    def _answers(self, server: socket.socket) -> Iterator[bytes]:
        # The broker names its own port in metadata, which would lead clients around the relay.
        theirs, ours = (HOST.encode() + port.to_bytes(4) for port in (self._server_port, self._port))
        with server.makefile("rb") as answers:
            while size := answers.read(4):
                yield size + answers.read(int.from_bytes(size)).replace(theirs, ours)
