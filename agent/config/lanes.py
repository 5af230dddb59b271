"""A lane is a sink plus the overrides that a chunker gives it."""

import zlib
from collections.abc import Mapping
from typing import Any

import msgspec

from agent.config.convert import Where, convert_fields
from agent.config.kafka import KafkaConfig
from agent.config.reports import ReportSection
from agent.config.schema import Config, SinkConfig
from agent.config.values import SecretText, suggest


def resolve_lanes(
    config: Config, routes: Mapping[str, Mapping[str, Any]], where: Where
) -> dict[str, SinkConfig]:
    """By the key under which each lane's watermarks are kept."""
    lanes = {}
    for name, overrides in routes.items():
        if name not in config.sinks:
            raise where.at(name).error(f"no sink is named '{name}'; {suggest(name, config.sinks)}")
        base = config.sinks[name]
        values = convert_fields(type(base), overrides, where.at(name))
        try:
            sink = type(base)(**msgspec.structs.asdict(base) | values)
        except ValueError as error:
            raise where.at(name).error(str(error)) from None
        shown = ",".join(f"{key}={_shown(value)}" for key, value in sorted(values.items()))
        lanes[f"{name}{{{shown}}}" if values else str(name)] = sink
    return lanes


def report_sink(config: Config, section: ReportSection, key: str = "") -> SinkConfig:
    """Where the heartbeat or the audit goes. `key` names it in errors."""
    has_topic = isinstance(config.sinks.get(section.sink), KafkaConfig)
    overrides = {"topic": section.topic} if section.topic and has_topic else {}
    [sink] = resolve_lanes(config, {section.sink: overrides}, Where("", key)).values()
    if (
        has_topic
        and not section.topic
        and any(section.sink in stream.sinks for stream in config.streams.values())
    ):
        raise Where("", key).error("needs a topic of its own, as its sink carries logs too")
    if isinstance(sink, KafkaConfig) and sink.derives_topic:
        raise Where("", key).error("needs a topic, as its sink's is made from the logs")
    return sink


def _shown(value: Any) -> str:
    """The key is logged and is a metric's label, so what may hold a secret stands as a short checksum."""
    if isinstance(value, str | int | float) and not isinstance(value, SecretText):
        return str(value)
    return f"#{zlib.crc32(msgspec.json.encode(value, enc_hook=str, order='sorted')) & 0xFFFFFF:06x}"
