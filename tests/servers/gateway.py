"""A proxy in front of OpenSearch, for what that cannot show: TLS, logins and rejections on demand."""

import json
import ssl
import subprocess
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.servers.process import ThreadedServer
from tests.servers.programs import require

_BUSY = {"create": {"status": 429, "error": {"type": "es_rejected_execution_exception", "reason": "busy"}}}


def make_certificate(directory, name):
    """Self-signed for 127.0.0.1. Returns the paths of the certificate and its key."""
    certificate, key = str(directory / f"{name}.crt"), str(directory / f"{name}.key")
    command = [require("openssl", "apt-get install openssl"), "req", "-x509", "-nodes", "-days", "2"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-subj", f"/CN={name}"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, reply = self.server.gateway.answer(self.path, self.headers, body)
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


class Gateway(ThreadedServer):
    def __init__(self, opensearch, certificate=None, client_ca=None):
        super().__init__()
        self.authorization = None  # the header that a request must have
        self.rejects = lambda document: False  # with a 429 inside a reply of 200
        self.intercept = lambda: None  # may give the status and body for a whole request
        self.requests = []  # the documents of each
        self._upstream = opensearch.port
        self._tls = None
        if certificate:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(*certificate)
        if client_ca:
            self._tls.load_verify_locations(client_ca)
            self._tls.verify_mode = ssl.CERT_REQUIRED
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"

    def start(self):
        server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        server.gateway = self
        if self._tls:
            server.socket = self._tls.wrap_socket(server.socket, server_side=True)
        self._serve(server)

    def answer(self, path, headers, body):
        if self.authorization and headers["Authorization"] != self.authorization:
            return 401, b"Unauthorized"
        lines = body.splitlines(keepends=True)
        documents = [json.loads(line) for line in lines[1::2]]
        self.requests.append(documents)
        if answer := self.intercept():
            return answer
        rejected = [self.rejects(document) for document in documents]
        if not any(rejected):
            return self._forward(path, headers, body)
        kept = b"".join(line for number, line in enumerate(lines) if not rejected[number // 2])
        items = iter(json.loads(self._forward(path, headers, kept)[1])["items"] if kept else [])
        reply = {"errors": True, "items": [_BUSY if busy else next(items) for busy in rejected]}
        return 200, json.dumps(reply).encode()

    def _forward(self, path, headers, body):
        with closing(HTTPConnection("127.0.0.1", self._upstream, timeout=60)) as connection:
            with suppress(ConnectionError):  # a body that is too long is answered before it is read
                connection.request("POST", path, body, {"Content-Type": headers["Content-Type"]})
            reply = connection.getresponse()
            return reply.status, reply.read()
