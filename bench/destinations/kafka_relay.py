"""A port in front of a Kafka broker, which can be taken away while the broker keeps its data."""

import socket
from contextlib import suppress
from threading import Thread

from tests.servers.programs import reserve_port

_HOST = "127.0.0.1"


class KafkaRelay:
    def __init__(self, broker_port: int) -> None:
        self._reservation = reserve_port()
        self._broker_port, self._port = broker_port, self._reservation.getsockname()[1]
        self.address = f"{_HOST}:{self._port}"
        self.up()

    def up(self) -> None:
        self._listener = socket.create_server((_HOST, self._port))
        self._connections: list[socket.socket] = []
        self._acceptor = Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def down(self) -> None:
        """Refuse new connections, and cut the others wherever they are."""
        _cut(self._listener)
        self._acceptor.join()
        for connection in self._connections:
            _cut(connection)

    def close(self) -> None:
        self.down()
        self._reservation.close()

    def _accept(self) -> None:
        with self._listener, suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                broker = socket.create_connection((_HOST, self._broker_port))
                for connection in client, broker:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._connections.append(connection)
                Thread(target=self._pass_requests, args=(client, broker), daemon=True).start()
                Thread(target=self._pass_answers, args=(broker, client), daemon=True).start()

    def _pass_requests(self, client: socket.socket, broker: socket.socket) -> None:
        with suppress(OSError):
            while data := client.recv(1 << 20):
                broker.sendall(data)
        _cut(broker)

    def _pass_answers(self, broker: socket.socket, client: socket.socket) -> None:
        # The broker names its own port in metadata, which would lead clients around the relay.
        theirs, ours = (_HOST.encode() + port.to_bytes(4) for port in (self._broker_port, self._port))
        with broker, client, broker.makefile("rb") as answers:
            with suppress(OSError):
                while size := answers.read(4):
                    client.sendall(size + answers.read(int.from_bytes(size)).replace(theirs, ours))
            _cut(client)


def _cut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
