"""Try every server, the login and today's index, without writing."""

import asyncio
import time
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import quote

import msgspec

from agent.config.elasticsearch import ElasticsearchConfig
from agent.model import SinkError
from agent.sinks.elasticsearch.cluster import Cluster
from agent.sinks.elasticsearch.indexes import current_index
from agent.sinks.elasticsearch.replies import describe_refusal, is_server_error_report

_AUTO_CREATE = "action.auto_create_index"
_OBSTACLES = {
    "index.verified_before_close": "it is closed",
    "index.blocks.write": "writes are blocked by index.blocks.write",
    "index.blocks.read_only": "writes are blocked by index.blocks.read_only",
    "index.blocks.read_only_allow_delete": "writes are blocked, as when a server's disk is full",
}
_Settings = dict[str, dict[str, Any]]


async def probe_index(cluster: Cluster, config: ElasticsearchConfig, patience: float) -> str:
    tries = (_try_server(cluster, server, patience) for server in config.servers)
    if problems := [problem for problem in await asyncio.gather(*tries) if problem]:
        raise SinkError("; ".join(problems))
    index = current_index(config, time.time())
    try:
        return f"index {index}: {await _inspect(cluster, config, index, patience)}"
    except SinkError as error:
        raise SinkError(f"index {index}: {error}") from None
    except msgspec.DecodeError:
        raise SinkError(f"index {index}: its settings are not as Elasticsearch gives them") from None


async def _try_server(cluster: Cluster, server: str, patience: float) -> str | None:
    """An empty bulk request takes the route of a real one, and is refused only after the login."""
    try:
        _, status, body = await cluster.ask(server, "POST", "/_bulk", patience)
    except SinkError as error:
        return f"{server}: {error}"
    if status == 400 and is_server_error_report(body):
        return None
    doubt = "" if status in (401, 403, 429) or status >= 500 else "; is this Elasticsearch?"
    return f"{server}: {describe_refusal(status, body)}{doubt}"


async def _inspect(cluster: Cluster, config: ElasticsearchConfig, index: str, patience: float) -> str:
    server = config.servers[0]
    target = f"/{quote(index, safe='')}/_settings?flat_settings=true"
    _, status, body = await cluster.ask(server, "GET", target, patience)
    if status == 404:
        target = "/_cluster/settings?flat_settings=true&include_defaults=true"
        _, status, body = await cluster.ask(server, "GET", target, patience)
        if status == 200 and not config.data_stream:
            layers = msgspec.json.decode(body, type=_Settings)
            rules = (
                layers.get(name, {}).get(_AUTO_CREATE) for name in ("transient", "persistent", "defaults")
            )
            if not _may_create(index, str(next(filter(None, rules), "true"))):
                raise SinkError(f"it does not exist, and {_AUTO_CREATE} does not allow it")
        return "not there yet"
    if status != 200:  # a login that may only write is as it should be
        return f"not inspected (HTTP {status})"
    indexes = msgspec.json.decode(body, type=dict[str, _Settings])
    # Behind an alias or a data stream, old indexes are often read-only. One that takes writes will do.
    obstacles = [_obstacle(indexes[name].get("settings", {})) for name in sorted(indexes)]
    if obstacles and all(obstacles):
        raise SinkError(obstacles[-1])
    return "open"


def _obstacle(settings: dict[str, Any]) -> str | None:
    return next((meaning for key, meaning in _OBSTACLES.items() if settings.get(key) == "true"), None)


def _may_create(index: str, rule: str) -> bool:
    """The rule is true, false, or patterns such as `-old*,+logs*`, of which the first to match decides."""
    if rule in ("true", "false"):
        return rule == "true"
    patterns = map(str.strip, rule.split(","))
    return next(
        (pattern[0] != "-" for pattern in patterns if fnmatchcase(index, pattern.lstrip("+-"))), False
    )
