"""A port in front of a server, which can be taken away while the server keeps its data."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread

from tests.servers.programs import reserve_port

HOST = "127.0.0.1"


class Relay:
    def __init__(self, server_port: int) -> None:
        self._reservation = reserve_port()
        self._server_port, self._port = server_port, self._reservation.getsockname()[1]
        self.address = f"{HOST}:{self._port}"
        self._up()

    @contextmanager
    def away(self) -> Iterator[None]:
        """Refuse new connections, and cut the others wherever they are."""
        self._down()
        try:
            yield
        finally:
            self._up()

    def close(self) -> None:
        self._down()
        self._reservation.close()

    def _up(self) -> None:
        self._listener = socket.create_server((HOST, self._port))
        self._connections: list[socket.socket] = []
        self._acceptor = Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def _down(self) -> None:
        _cut(self._listener)
        self._acceptor.join()
        for connection in self._connections:
            _cut(connection)

    def _accept(self) -> None:
        with self._listener, suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection((HOST, self._server_port))
                for connection in client, server:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._connections.append(connection)
                Thread(target=self._pass_requests, args=(client, server), daemon=True).start()
                Thread(target=self._pass_answers, args=(server, client), daemon=True).start()

    def _pass_requests(self, client: socket.socket, server: socket.socket) -> None:
        _pass_on(_received(client), server)

    def _pass_answers(self, server: socket.socket, client: socket.socket) -> None:
        with server, client:
            _pass_on(self._answers(server), client)

    def _answers(self, server: socket.socket) -> Iterator[bytes]:
        return _received(server)


def _received(connection: socket.socket) -> Iterator[bytes]:
    while data := connection.recv(1 << 20):
        yield data


def _pass_on(pieces: Iterator[bytes], connection: socket.socket) -> None:
    with suppress(OSError):
        for piece in pieces:
            connection.sendall(piece)
    _cut(connection)


def _cut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
