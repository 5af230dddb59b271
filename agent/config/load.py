"""Load a configuration file and its conf.d."""

import glob
import os
from typing import Any

from agent.config.convert import Where, convert
from agent.config.document import read_yaml
from agent.config.lanes import resolve_lanes
from agent.config.logchunk import from_logchunk, is_logchunk
from agent.config.schema import Config
from agent.config.singer.files import is_singer, stream_directory
from agent.config.singer.translation import from_singer, singer_state_dir
from agent.config.values import suggest

_MERGED_KEYS = "sinks", "streams"


def load_config(path: str) -> Config:
    """From our own YAML, or from another shipper's configuration."""
    return build_config(_read(path), path)


def configured_state_dir(path: str) -> str | None:
    data = singer_state_dir(path) if is_singer(path) else _read(path)
    return convert(
        Config, {key: value for key, value in data.items() if key == "state_dir"}, Where(path)
    ).state_dir


def _read(path: str) -> dict[str, Any]:
    """Each importer takes one test here, and gives data in our own form."""
    if is_singer(path):
        return from_singer(path)
    data = _top_level(path)
    if is_logchunk(data):
        return from_logchunk(data, path)
    for extra in conf_d_files(path):
        _merge(data, extra)
    return data


def conf_d_files(path: str) -> list[str]:
    if is_singer(path):
        return glob.glob(os.path.join(glob.escape(stream_directory(path)), "*.properties"))
    directory = glob.escape(os.path.join(os.path.dirname(path), "conf.d"))
    return sorted(glob.glob(f"{directory}/*.yaml") + glob.glob(f"{directory}/*.yml"))


def build_config(data: dict[str, Any], place: str = "") -> Config:
    """Every way of configuring the agent ends here."""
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


def _top_level(path: str) -> dict[str, Any]:
    data = read_yaml(path)
    if data is not None and not isinstance(data, dict):
        raise Where(path).error("expected keys such as `sinks:` and `streams:`")
    return data or {}


def _merge(data: dict[str, Any], path: str) -> None:
    for key, entries in _top_level(path).items():
        where = Where(path).at(key)
        if key not in _MERGED_KEYS:
            raise where.error(f"not allowed in conf.d; {suggest(key, _MERGED_KEYS)}")
        known = data[key] = data.get(key) or {}
        if not isinstance(entries or {}, dict) or not isinstance(known, dict):
            raise where.error("expected names, each with its settings")
        for name, entry in (entries or {}).items():
            if name in known:
                first = next(other for other in known if other == name)
                raise where.at(name).error(f"already defined at {first.place}")
            known[name] = entry
