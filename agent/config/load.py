"""Load a configuration file and its conf.d."""

import os
import re
from typing import Any

from agent.config.build import build_config
from agent.config.convert import Where, convert
from agent.config.document import list_directory
from agent.config.logchunk import from_logchunk, is_logchunk
from agent.config.schema import Config
from agent.config.singer.files import is_singer, stream_files
from agent.config.singer.translation import from_singer, singer_state_dir
from agent.config.values import suggest
from agent.config.yaml_file import read_yaml
from agent.model import ConfigError

_MERGED_KEYS = "sinks", "streams"
# Globs that would quietly match nothing. A name that really holds such a character has it in [...].
_GLOB_MISTAKES = {
    re.compile(r"(?<!\[)\{[^{}]*,[^{}]*\}"): "globs have no {a,b}; give a list",
    re.compile(r"[, ]-?/|, ?\*"): "looks like several paths; give a list, as in [/a, /b]",
    re.compile(r"\A\$[A-Z]"): "write a variable as ${NAME}",
    re.compile(r"/\Z"): "names a directory; add * for its files, or ** for all below it",
}


def load_config(path: str) -> Config:
    """From our own YAML, or from another shipper's configuration."""
    config = build_config(_read(path), path)
    for name, stream in config.streams.items():
        for key, globs in ("paths", stream.paths), ("exclude", stream.exclude):
            _check_globs(globs, Where(path, f"streams.{name}.{key}"))
    return config


def _check_globs(globs: tuple[str, ...], where: Where) -> None:
    for pattern in globs:
        for sign, problem in _GLOB_MISTAKES.items():
            if sign.search(pattern):
                raise where.error(f"{pattern!r}: {problem}")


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
    for extra in _extra_files(path):
        _merge(data, extra)
    return data


def conf_d_files(path: str) -> list[str]:
    """For watching. Where they cannot be listed there are none, and loading says why."""
    try:
        return stream_files(path) if is_singer(path) else _extra_files(path)
    except ConfigError:
        return []


def _extra_files(path: str) -> list[str]:
    directory = os.path.join(os.path.dirname(path), "conf.d")
    files = list_directory(directory) if os.path.isdir(directory) else []
    return [file for file in files if file.lower().endswith((".yaml", ".yml"))]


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
