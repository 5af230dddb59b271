"""A small read-only HTTP server: one request a connection, bounded in size, time and number."""

import asyncio
import logging
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple

from agent.config.values import split_address
from agent.model import RunError
from agent.telemetry.snapshot import Snapshot
from agent.trouble import describe

log = logging.getLogger("tailrace")

STUCK_SECONDS = 30.0
MOST_CONNECTIONS = 32
REQUEST_BYTES = 8192
REQUEST_SECONDS = 10.0
_SNAPSHOT_SHARE = 0.02  # of the time, however often we are scraped
_OLDEST_SNAPSHOT_SECONDS = 5.0


class Response(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


def _plain(status: HTTPStatus, text: str | None = None) -> Response:
    return Response(status, f"{text or status.phrase}\n".encode())


class HttpServer:
    def __init__(
        self,
        address: str,
        snapshot: Callable[[], Snapshot],
        seconds_since_tick: Callable[[], float],
        is_ready: Callable[[], bool],
    ) -> None:
        self.routes: dict[str, Callable[[], Response]] = {
            "/metrics": self._metrics,
            "/healthz": self._health,
            "/readyz": self._readiness,
        }
        self._address = address
        self._take_snapshot = snapshot
        self._seconds_since_tick = seconds_since_tick
        self._is_ready = is_ready
        self._snapshot: Snapshot | None = None
        self._fresh_until = 0.0
        self._connections: dict[asyncio.StreamWriter, None] = {}  # oldest first

    async def bind(self) -> None:
        host, port = split_address(self._address)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.socket(family)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((host, port))
            listener.listen()
        except OSError as error:
            listener.close()
            raise RunError(f"cannot serve HTTP on {self._address}: {describe(error)}") from None
        self._listener = listener

    async def serve(self) -> None:
        server = await asyncio.start_server(self._converse, sock=self._listener, limit=REQUEST_BYTES)
        try:
            await asyncio.Future()
        finally:
            server.close()
            for writer in self._connections:
                writer.transport.abort()

    def snapshot(self) -> Snapshot:
        began = time.monotonic()
        if not self._snapshot or began >= self._fresh_until:
            self._snapshot = self._take_snapshot()
            cost = time.monotonic() - began
            self._fresh_until = began + min(_OLDEST_SNAPSHOT_SECONDS, cost / _SNAPSHOT_SHARE)
        return self._snapshot

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= MOST_CONNECTIONS:  # idle clients must not lock out a health probe
            oldest = next(iter(self._connections))
            del self._connections[oldest]
            oldest.transport.abort()
        self._connections[writer] = None
        try:
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                async with asyncio.timeout(REQUEST_SECONDS):
                    answer = await self._answer(reader)
                    if not writer.is_closing():
                        writer.write(answer)
                        writer.close()
                        await writer.wait_closed()
        finally:
            self._connections.pop(writer, None)
            writer.transport.abort()

    async def _answer(self, reader: asyncio.StreamReader) -> bytes:
        try:
            head = await reader.readuntil(b"\r\n\r\n")
        except asyncio.LimitOverrunError:
            return _encode(_plain(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE))
        match head.partition(b"\r\n")[0].decode("latin-1").split(" "):
            case ["GET" | "HEAD" as method, target, _]:
                return _encode(self._route(target.partition("?")[0]), with_body=method == "GET")
            case [_, _, _]:
                return _encode(_plain(HTTPStatus.METHOD_NOT_ALLOWED))
        return _encode(_plain(HTTPStatus.BAD_REQUEST))

    def _route(self, path: str) -> Response:
        if path not in self.routes:
            return _plain(HTTPStatus.NOT_FOUND, "try " + ", ".join(self.routes))
        try:
            return self.routes[path]()
        except Exception:  # being watched must never end the agent
            log.exception("cannot answer %s", path)
            return _plain(HTTPStatus.INTERNAL_SERVER_ERROR)

    def _metrics(self) -> Response:
        from agent.telemetry.metrics import CONTENT_TYPE, render

        return Response(HTTPStatus.OK, render(self.snapshot()), CONTENT_TYPE)

    def _health(self) -> Response:
        """Sinks play no part: a restart cures no outage, and lets go of deleted files."""
        if (seconds := self._seconds_since_tick()) > STUCK_SECONDS:
            return _plain(HTTPStatus.SERVICE_UNAVAILABLE, f"no progress for {seconds:.0f}s")
        return _plain(HTTPStatus.OK)

    def _readiness(self) -> Response:
        return _plain(HTTPStatus.OK if self._is_ready() else HTTPStatus.SERVICE_UNAVAILABLE)


def _encode(response: Response, *, with_body: bool = True) -> bytes:
    head = (
        f"HTTP/1.1 {response.status.value} {response.status.phrase}\r\n"
        f"Content-Type: {response.content_type}\r\nContent-Length: {len(response.body)}\r\n"
        "Allow: GET, HEAD\r\nConnection: close\r\n\r\n"
    )
    return head.encode() + (response.body if with_body else b"")
