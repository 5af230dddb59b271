"""An Elasticsearch bulk endpoint that counts documents and indexes nothing."""

import json
import re
import threading
from collections import deque
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bench.errors import TrialFailed

_RETAINED_BYTES = 20_000_000
_CREATED = b'{"create":{"status":201}}'


class BulkEndpoint(ThreadingHTTPServer):
    host = "127.0.0.1"
    index_prefix = "logs"
    request_queue_size = 128

    def __init__(self, partitions: int) -> None:
        super().__init__((self.host, 0), _Handler)
        self._lock = threading.Lock()
        self._documents = 0
        self._bodies: deque[bytes] = deque()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def receive(self, body: bytes) -> int:
        body = body.replace(b"\n\n", b"\n")  # rsyslog leaves a blank line after each document
        documents = body.count(b"\n") // 2
        with self._lock:
            self._documents += documents
            self._bodies.append(body)
            while sum(map(len, self._bodies)) - len(self._bodies[0]) > _RETAINED_BYTES:
                self._bodies.popleft()
        return documents

    def count(self) -> int:
        return self._documents

    def retained(self) -> list[bytes]:
        """Checks what only a bulk has, and gives the documents as the events that other sinks get."""
        lines = b"".join(self._bodies).splitlines()
        ids, events = set(), []
        for action, document in zip(lines[::2], lines[1::2]):
            try:
                target, event = json.loads(action)["create"], json.loads(document)
                ids.add(target["_id"])
                datetime.fromisoformat(time := event.pop("@timestamp"))
                if not re.fullmatch(rf"{self.index_prefix}-\d{{4}}\.\d\d\.\d\d", target["_index"]):
                    raise ValueError("not a daily index")
            except (ValueError, KeyError, TypeError) as error:
                raise TrialFailed(
                    f"a bulk item is wrong: {error!r}\n    {action!r}\n    {document!r}"
                ) from None
            # Fluent Bit can write a record's time under only one key.
            events.append(json.dumps({"timestamp": time} | event).encode())
        if len(ids) < len(events):
            raise TrialFailed(f"{len(events):,} documents have {len(ids):,} ids")
        return events

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: BulkEndpoint

    def do_GET(self) -> None:
        self._answer(b"{}")  # rsyslog's health check

    def do_POST(self) -> None:
        if not self.path.partition("?")[0].endswith("/_bulk"):
            self.send_error(404)
            return
        documents = self.server.receive(self.rfile.read(int(self.headers["content-length"])))
        self._answer(b'{"errors":false,"items":[%b]}' % b",".join([_CREATED] * documents))

    def _answer(self, body: bytes) -> None:
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
