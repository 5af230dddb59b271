"""From plain data to a checked configuration. Every way of configuring the agent ends here."""

from typing import Any

from agent.config.convert import Where, convert
from agent.config.lanes import resolve_lanes
from agent.config.schema import Config


def build_config(data: dict[str, Any], place: str = "") -> Config:
    root = Where(place)
    config = convert(Config, data, root)
    if not config.streams:
        raise root.error("no streams are configured")
    for name in data["streams"]:
        stream, where = config.streams[name], root.at("streams").at(name)
        resolve_lanes(config, stream.sinks, where.at("sinks"))
        for chunker_name, chunker in stream.chunkers.items():
            resolve_lanes(config, chunker.sinks or {}, where.at("chunkers").at(chunker_name).at("sinks"))
    return config
