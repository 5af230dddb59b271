"""A proxy in front of one mock broker, for what that cannot show: TLS, SASL, quotas and a broker's start."""

import hashlib
import hmac
import os
import socket
import ssl
import struct
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tests.servers.kafka import FETCH, METADATA, PRODUCE
from tests.servers.process import ThreadedServer

SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 17, 18, 36
USER, PASSWORD, TOKEN = "logs", "pa55-w0rd", "t0ken.of.trust"


def _plain(message):
    yield b"" if message.split(b"\0")[1:] == [USER.encode(), PASSWORD.encode()] else None


def _bearer(message):
    if f"auth=Bearer {TOKEN}".encode() in message.split(b"\x01"):
        yield b""
    else:  # RFC 7628: the refusal comes as a challenge, with no error code
        yield b'{"status":"invalid_token"}'
        yield None


def _scram(digest, message):
    salt, first = os.urandom(16), message.split(b",", 2)[2]
    given = dict(part.split(b"=", 1) for part in first.split(b","))
    challenge = b"r=%sgate,s=%s,i=4096" % (given[b"r"], b64encode(salt))
    final, _, proof = (yield challenge).rpartition(b",p=")
    salted = hashlib.pbkdf2_hmac(digest, PASSWORD.encode(), salt, 4096)
    said = b",".join([first, challenge, final])
    key = hmac.digest(salted, b"Client Key", digest)
    signature = hmac.digest(hashlib.new(digest, key).digest(), said, digest)
    good = given[b"n"] == USER.encode() and b64decode(proof) == bytes(a ^ b for a, b in zip(key, signature))
    ours = hmac.digest(hmac.digest(salted, b"Server Key", digest), said, digest)
    yield b"v=" + b64encode(ours) if good else None


_LOGINS = {
    "PLAIN": _plain,
    "OAUTHBEARER": _bearer,
    "SCRAM-SHA-256": lambda message: _scram("sha256", message),
    "SCRAM-SHA-512": lambda message: _scram("sha512", message),
}


def _read_frame(file):
    return file.read(int.from_bytes(file.read(4)))


def _framed(data):
    return len(data).to_bytes(4) + data


def _know_nothing(request):
    """Metadata of version 5 with no broker, cluster or controller, and the one topic unknown."""
    name = request[4:-1]
    return struct.pack(">iihiih", 0, 0, -1, -1, 1, 3) + name + struct.pack(">?i", False, 0)


class _Handler(BaseRequestHandler):
    def handle(self):
        gate, client = self.server.gate, self.request
        with suppress(OSError):
            if gate.tls:
                client = gate.tls.wrap_socket(client, server_side=True, do_handshake_on_connect=False)
            with (
                client,
                client.makefile("rb") as requests,
                socket.create_connection(gate.upstream) as broker,
                broker.makefile("rb") as answers,
            ):
                self._serve(gate, client, requests, broker, answers)

    def _serve(self, gate, client, requests, broker, answers):
        mechanism = gate.mechanism
        admitted, login, expires_at = not mechanism, None, float("inf")
        while request := _read_frame(requests):
            api, version, correlation, name_length = struct.unpack_from(">hh4sh", request)
            body = request[10 + max(name_length, 0) :]
            mute_seconds = 0
            if time.monotonic() > expires_at:
                gate.cut_off += 1
                return
            if api == METADATA and gate.starting:
                answer = _know_nothing(body)
            elif api == API_VERSIONS and version > 2:
                answer = struct.pack(">hihhh", 35, 1, API_VERSIONS, 0, 2)
            elif api == FETCH and (mute_seconds := gate.throttle_seconds):
                gate.throttle_seconds = 0  # an empty answer does not count towards the quota
                answer = struct.pack(">ihii", round(mute_seconds * 1000), 0, 0, 0)
                gate.muted_until = time.monotonic() + mute_seconds
            elif api == FETCH and time.monotonic() < gate.muted_until:
                answer = struct.pack(">ihii", 1000, 0, 0, 0)
            elif api == SASL_HANDSHAKE and not mechanism:
                answer = struct.pack(">hi", 34, 0)
            elif api == SASL_HANDSHAKE:
                offered = mechanism.encode()
                answer = struct.pack(">hih", 0 if body[2:] == offered else 33, 1, len(offered)) + offered
            elif api == SASL_AUTHENTICATE:
                reply = login.send(body[4:]) if login else next(login := _LOGINS[mechanism](body[4:]))
                admitted = reply is not None and reply[:2] in (b"", b"v=")
                answer = struct.pack(">hh", 58 if reply is None else 0, -1) + _framed(reply or b"")
                if version:
                    answer += struct.pack(">q", round(gate.session_seconds * 1000))
                if admitted and gate.session_seconds:
                    expires_at = time.monotonic() + gate.session_seconds
            elif admitted or api == API_VERSIONS:
                broker.sendall(_framed(request))
                answer = _read_frame(answers)[4:]
                if api == API_VERSIONS:
                    added = struct.pack(">6h", SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 1)
                    answer = answer[:2] + (int.from_bytes(answer[2:6]) + 2).to_bytes(4) + added + answer[6:]
                elif api == PRODUCE and (mute_seconds := gate.throttle_seconds):
                    answer = answer[:-4] + struct.pack(">i", round(mute_seconds * 1000))
            else:
                return
            client.sendall(_framed(correlation + answer))
            time.sleep(mute_seconds)


class _Listener(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True


class Gate(ThreadedServer):
    """While it is open, the cluster of one broker sends every client through it."""

    def __init__(self, cluster, certificate=None, client_ca=None, mechanism=None):
        super().__init__()
        self.address = f"127.0.0.1:{self.port}"
        self._cluster = cluster
        self.upstream = "127.0.0.1", int(cluster.address.rpartition(":")[2])
        self.mechanism = mechanism
        self.session_seconds = 0  # a request later than this after the login ends the connection
        self.cut_off = 0  # how often that has happened
        self.throttle_seconds = 0  # for which it reads nothing after each write, or the next fetch
        self.muted_until = 0  # after a throttled fetch, when the quota allows another
        self.starting = False
        self.tls = None
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(*certificate)
        if client_ca:
            self.tls.load_verify_locations(client_ca)
            self.tls.verify_mode = ssl.CERT_REQUIRED

    def start(self):
        server = _Listener(("127.0.0.1", self.port), _Handler)
        server.gate = self
        self._serve(server)
        self._cluster.advertise(1, self.port)
        self._cleanup.callback(self._cluster.advertise, 1, self.upstream[1])
