"""Translate logchunk's YAML into our own. docs/migrating-from-logchunk.md has the rules."""

import logging
import os
import re
from collections.abc import Callable, Collection
from typing import Any
from urllib.parse import unquote

from agent.config.convert import Where, verbatim

log = logging.getLogger("tailrace")

STREAM_NAME = "logchunk"
_TOP_LEVEL = "beanstalk_server", "beanstalk_tube", "outputs", "default_output", "chunkers"
_FILTERS = "hosts", "programs", "facilities", "severities"
_RENAMED = {"index_rotation": "index_rotation", "type": "document_type", "bulk_batch_size": "bulk_records"}
_OPTIONS = {
    "file": ("file", "sort_keys", "sort"),
    "elasticsearch": ("servers", "index_prefix", "es_options", *_RENAMED),
}
_CLIENT_OPTIONS = "nodes", "request_timeout", "use_https", "userinfo", "ssl_options"
_TLS_FILES = {"SSL_ca_file": "ca_file", "SSL_cert_file": "cert_file", "SSL_key_file": "key_file"}
_NODE = re.compile(r"(?:(?P<scheme>https?)://)?(?:(?P<login>.*)@)?(?P<address>.*)", re.DOTALL | re.IGNORECASE)

Data = dict[str, Any]


def is_logchunk(data: Data) -> bool:
    return not data.keys() & {"sinks", "streams"} and bool(data.keys() & _TOP_LEVEL)


def from_logchunk(data: Data, path: str) -> Data:
    root = Where(path)
    data = _known(data, _TOP_LEVEL, root)
    bases = _outputs(data.get("outputs"), root.at("outputs"))
    sinks = {
        kind: sink
        for kind, options in bases.items()
        if (sink := _SINKS[kind](options, root.at("outputs").at(kind)))
    }
    default = _default_sinks(data, bases, sinks, root)
    chunkers = {
        name: _chunker(name, chunker, bases, sinks, root.at("chunkers").at(name))
        for name, chunker in _mapping(data.get("chunkers"), root.at("chunkers")).items()
    }
    stream = {
        "beanstalk": {
            "server": _text(data, "beanstalk_server", root, "localhost"),
            "tube": _text(data, "beanstalk_tube", root, "syslog"),
        },
        "format": "json",
        "default_fields": False,
        "trim_message": bool(chunkers),
        "chunkers": chunkers,
        "chunker_order": "hits",
        "sinks": default,
    }
    return {"sinks": sinks, "streams": {STREAM_NAME: stream}}


def _default_sinks(data: Data, bases: dict[str, Data], sinks: dict[str, Data], root: Where) -> list[str]:
    """Where logchunk would have lost unmatched events they get a place, added to `sinks` if need be."""
    name = _text(data, "default_output", root)
    if name in sinks:
        return [name]
    if name in bases:
        raise root.at("outputs").at(name).error(f"'{_OPTIONS[name][0]}' is missing")
    if not sinks:
        sinks["stdout"] = {"type": "stdout"}
    problem = f"names no output, so unmatched events go to {' and '.join(sinks)} instead of being lost"
    _warn(root.at("default_output"), problem)
    return list(sinks)


def _chunker(name: str, data: Any, bases: dict[str, Data], sinks: dict[str, Data], where: Where) -> Data:
    """Adds to `sinks` each output that cannot be written as overrides of one there."""
    given = _known(data, ("regex", "outputs", *_FILTERS), where)
    if "regex" not in given:
        raise where.error("'regex' is missing")
    chunker = {"regex": given["regex"]}
    chunker |= {key: list(map(verbatim, _texts(given, key, where))) for key in _FILTERS}
    routes = {}
    for kind, options in _outputs(given.get("outputs"), where.at("outputs")).items():
        place = where.at("outputs").at(kind)
        sink = _SINKS[kind](bases.get(kind, {}) | options, place)
        if sink is None:
            raise place.error(f"'{_OPTIONS[kind][0]}' is missing")
        if (base := sinks.get(kind)) and base.keys() <= sink.keys():
            routes[kind] = {key: value for key, value in sink.items() if value != base.get(key)}
        else:
            sinks[f"{kind}_{name}"], routes[f"{kind}_{name}"] = sink, {}
    return chunker | ({"sinks": routes} if routes or given.get("outputs") == {} else {})


def _outputs(data: Any, where: Where) -> dict[str, Data]:
    outputs = {}
    for kind, given in _known(data, _OPTIONS, where, keep_empty=True).items():
        options = outputs[kind] = _known(given, _OPTIONS[kind], where.at(kind))
        if "sort" in options:
            options.setdefault("sort_keys", options.pop("sort"))
        if "es_options" in options:
            place = where.at(kind).at("es_options")
            client = options["es_options"] = _known(options["es_options"], _CLIENT_OPTIONS, place)
            client["ssl_options"] = _known(
                client.get("ssl_options"), (*_TLS_FILES, "SSL_verify_mode"), place.at("ssl_options")
            )
    return outputs


def _file_sink(options: Data, where: Where) -> Data | None:
    if not (path := _text(options, "file", where)):
        return None
    if not os.path.isabs(path):
        raise where.at("file").error("must be an absolute path")
    is_sorted = _text(options, "sort_keys", where).lower() in ("1", "y", "yes", "true")
    return {"type": "file", "path": path, "sort_keys": str(is_sorted).lower()}


def _elasticsearch_sink(options: Data, where: Where) -> Data | None:
    client, client_where = options.get("es_options", {}), where.at("es_options")
    nodes = _texts(client, "nodes", client_where) or _texts(options, "servers", where)
    if not nodes:
        return None
    sink: Data = {
        "type": "elasticsearch",
        "index_prefix": _text(options, "index_prefix", where, "syslog").lower(),
        "index_style": "logchunk",
        "add_timestamp": "false",
    }
    sink |= {ours: _text(options, theirs, where) for theirs, ours in _RENAMED.items() if theirs in options}
    return sink | _connection(nodes, client, client_where)


def _connection(nodes: list[str], client: Data, where: Where) -> Data:
    scheme = "http" if _text(client, "use_https", where).lower() in ("", "0", "false") else "https"
    sink: Data = {"servers": []}
    login = _text(client, "userinfo", where).split(":", 1) if "userinfo" in client else []
    for node in filter(None, (_NODE.fullmatch(node.rstrip("/")) for node in nodes)):
        port = "" if node["scheme"] or re.search(r":\d+$|/", node["address"]) else ":9200"
        sink["servers"].append(verbatim(f"{(node['scheme'] or scheme).lower()}://{node['address']}{port}"))
        if node["login"]:
            login = [verbatim(unquote(part)) for part in node["login"].split(":", 1)]
    sink |= zip(("username", "password"), login)
    if "request_timeout" in client:
        sink["request_timeout"] = re.sub(r"(?<=[0-9])\Z", "s", _text(client, "request_timeout", where))
    tls, where = client.get("ssl_options", {}), where.at("ssl_options")
    sink |= {ours: _text(tls, theirs, where) for theirs, ours in _TLS_FILES.items() if theirs in tls}
    if _text(tls, "SSL_verify_mode", where) in ("0", "0x00"):
        sink["verify_certificates"] = "false"
    return sink


# Each gives None for an output that does not say where to write, as one that is only inherited may not.
_SINKS: dict[str, Callable[[Data, Where], Data | None]] = {
    "file": _file_sink,
    "elasticsearch": _elasticsearch_sink,
}


def _mapping(data: Any, where: Where) -> Data:
    if data is not None and not isinstance(data, dict):
        raise where.error("expected keys and values")
    return data or {}


def _known(data: Any, keys: Collection[str], where: Where, *, keep_empty: bool = False) -> Data:
    given = _mapping(data, where)
    for key in given:
        if key not in keys:
            _warn(where.at(key), "has no effect")
    return {key: value for key, value in given.items() if key in keys and (keep_empty or value is not None)}


def _text(data: Data, key: str, where: Where, default: str = "") -> str:
    """Escaped, since logchunk does not read the environment."""
    value = data.get(key, default)
    if not isinstance(value, str):
        raise where.at(key).error("expected a single value")
    return verbatim(value)


def _texts(data: Data, key: str, where: Where) -> list[str]:
    value = data.get(key, [])
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in values):
        raise where.at(key).error("expected a value or a list of values")
    return values


def _warn(where: Where, problem: str) -> None:
    log.warning("%s", where.error(problem))
