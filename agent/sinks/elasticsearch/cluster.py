"""The servers, their connections, and which one to ask.

This uses the nodes of the official client's transport. The layers above them accept only Elasticsearch 9,
and parse every reply.
"""

import logging
import ssl
import time
from base64 import b64encode
from collections import deque
from typing import ClassVar, NamedTuple
from urllib.parse import urlsplit

from agent import __version__
from agent.config.elasticsearch import ElasticsearchConfig
from agent.model import SinkError
from agent.network import Tls, describe_network, describe_silence, without_system_certificates
from agent.sinks.elasticsearch.replies import describe_refusal
from agent.trouble import Troubles

# On import aiohttp loads the bundle twice, which takes 2 MB, into contexts that ours replaces.
with without_system_certificates():
    from elastic_transport import AiohttpHttpNode, ConnectionTimeout, HttpHeaders, NodeConfig, TransportError

_BULK = "/_bulk?filter_path=errors,error,items.*.status,items.*.error&timeout=%dms"
_REST_SECONDS = 60.0  # for which a server that failed is asked last
_MAX_CONNECTIONS = 1024  # each lane keeps to its own `requests_in_flight`

# With any handler in reach, the library formats every body and header for a debug line.
logging.getLogger("elastic_transport.node").propagate = False


class Answer(NamedTuple):
    server: str
    status: int
    body: bytes


class Cluster:
    """Shared by the sinks that connect alike, since each chunker may have a sink of its own."""

    _open: ClassVar[dict[tuple[object, ...], "Cluster"]] = {}

    def __init__(self, config: ElasticsearchConfig) -> None:
        self._key = _connection_key(config)
        self._users = 0
        self._tls = _tls(config) if any(url.startswith("https:") for url in config.servers) else None
        self._by_server = {url: _node(url, config, self._tls) for url in config.servers}
        self._nodes = deque(self._by_server.values())
        self._failed_at: dict[str, float] = {}
        self._troubles = Troubles()

    @classmethod
    def join(cls, config: ElasticsearchConfig) -> "Cluster":
        cluster = cls._open.get(_connection_key(config)) or cls(config)
        cls._open[cluster._key] = cluster
        cluster._users += 1
        return cluster

    async def leave(self) -> None:
        self._users -= 1
        if not self._users:
            del self._open[self._key]
            for node in self._nodes:
                await node.close()

    async def ask(self, server: str, method: str, target: str, timeout: float) -> Answer:
        """A request without a body, to one of the configured servers."""
        return await _request(self._by_server[server], method, target, None, timeout)

    async def bulk(self, body: bytes, timeout: float) -> Answer:
        """Ask the servers in turn until one answers. The ids make it safe to repeat a request."""
        rested = time.monotonic() - _REST_SECONDS
        nodes = sorted(self._nodes, key=lambda node: max(rested, self._failed_at.get(node.base_url, rested)))
        self._nodes.rotate(-1)
        causes: dict[str, str] = {}
        for node in nodes:
            try:
                answer = await _post(node, body, timeout)
            except SinkError as error:
                causes[node.base_url] = str(error)
                self._failed_at[node.base_url] = time.monotonic()
                continue
            self._failed_at.pop(node.base_url, None)
            self._troubles.resolve(node.base_url)
            for server, cause in causes.items():  # the lane will never hear of these
                self._troubles.report(server, f"{cause}; using the other servers")
            return answer
        if self._tls:
            self._tls.refresh()
        raise SinkError("; ".join(f"{server}: {cause}" for server, cause in sorted(causes.items())))


async def _post(node: AiohttpHttpNode, body: bytes, timeout: float) -> Answer:
    # By default the server waits a minute for a missing shard, and we would hang up before it said so.
    answer = await _request(node, "POST", _BULK % (timeout * 1000 / 2), body, timeout)
    if answer.status >= 500:
        raise SinkError(describe_refusal(answer.status, answer.body))
    return answer


async def _request(
    node: AiohttpHttpNode, method: str, target: str, body: bytes | None, timeout: float
) -> Answer:
    try:
        meta, reply = await node.perform_request(method, target, body, request_timeout=timeout)
    except ConnectionTimeout:
        raise SinkError(describe_silence(timeout)) from None
    except TransportError as error:
        raise SinkError(describe_network(error.errors[0] if error.errors else error)) from None
    return Answer(node.base_url, meta.status, reply)


def _connection_key(config: ElasticsearchConfig) -> tuple[object, ...]:
    login = config.username, config.password, config.api_key
    return (
        config.servers,
        login,
        config.ca_file,
        config.cert_file,
        config.key_file,
        config.verify_certificates,
    )


def _node(url: str, config: ElasticsearchConfig, tls: Tls | None) -> AiohttpHttpNode:
    parts = urlsplit(url)
    headers = HttpHeaders(
        {
            "accept": "application/json",
            "content-type": "application/x-ndjson",
            "user-agent": f"tailrace/{__version__}",
        }
    )
    if config.username is not None:
        headers["authorization"] = "Basic " + _base64(f"{config.username}:{config.password}")
    elif key := config.api_key:
        headers["authorization"] = "ApiKey " + (_base64(key) if ":" in key else key)
    return AiohttpHttpNode(
        NodeConfig(
            parts.scheme,
            parts.hostname or "",
            parts.port or (443 if parts.scheme == "https" else 80),
            parts.path,
            headers=headers,
            connections_per_node=_MAX_CONNECTIONS,
            ssl_context=tls.context if tls and parts.scheme == "https" else None,
        )
    )


def _base64(text: str) -> str:
    return b64encode(text.encode()).decode()


def _tls(config: ElasticsearchConfig) -> Tls:
    tls = Tls(config.ca_file, config.cert_file, config.key_file)
    if not config.verify_certificates:
        tls.context.check_hostname = False
        tls.context.verify_mode = ssl.CERT_NONE
    return tls
