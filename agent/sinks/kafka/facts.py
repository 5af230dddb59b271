"""What topics and headers can be made of: facts about a file, and fields of an event."""

import os
import socket
from typing import Any

import msgspec

from agent.config.kafka import KafkaConfig
from agent.model import Origin


def own_zone(config: KafkaConfig) -> str | None:
    return config.zone or os.environ.get("TAILRACE_ZONE") or os.environ.get("LOCALITY") or None


class Facts:
    def __init__(self, config: KafkaConfig) -> None:
        host = socket.gethostname()
        self._fixed = {
            "host": host.partition(".")[0] if config.singer_headers else host,
            "zone": own_zone(config),
        }

    def about(self, origin: Origin, fact: str) -> str | None:
        kind, _, name = fact.partition(":")
        pod = origin.fields.get("kubernetes") or {}
        found: str | None
        match kind:
            case "stream":
                found = origin.stream
            case "path":
                found = origin.path
            case "group":
                found = origin.groups.get(name)
            case "pod":
                found = pod.get(name)
            case "label":
                found = (pod.get("labels") or {}).get(name)
            case _:
                found = self._fixed[kind]
        return found


def as_bytes(value: Any) -> bytes | None:
    """Text as UTF-8, and any other value as JSON."""
    if value is None or isinstance(value, bytes):
        return value
    if isinstance(value, str):
        return value.encode(errors="replace")
    return msgspec.json.encode(value, order="sorted")
