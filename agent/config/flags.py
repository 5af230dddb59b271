"""The configuration that `ship`'s flags stand for."""

import glob
import os
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from agent.config.build import build_config
from agent.config.convert import verbatim
from agent.config.schema import STANDARD_STREAM, Config
from agent.model import ConfigError

STREAM_NAME = "ship"
_URL_FORMS = (
    "-, file:PATH, boom:DIR, kafka://HOST:PORT/TOPIC, "
    "beanstalk://HOST:PORT/TUBE or es+http(s)://HOST:PORT/PREFIX"
)


def config_from_flags(
    paths: Sequence[str],
    urls: Sequence[str],
    regexes: Sequence[str],
    presets: Sequence[str],
    stream_options: dict[str, Any],
    multiline: str | None,
    state_dir: str | None,
) -> Config:
    sinks = dict(map(_sink, urls or [STANDARD_STREAM]))
    stream: dict[str, Any] = {key: value for key, value in stream_options.items() if value is not None}
    stream["paths"] = [verbatim(as_glob(path)) for path in paths]
    stream["sinks"] = list(sinks)
    stream["chunkers"] = {f"regex{number}": {"regex": regex} for number, regex in enumerate(regexes, 1)}
    stream["chunkers"] |= {name: {"preset": name} for name in presets}
    if multiline is not None:
        stream["multiline"] = {
            "preset" if multiline.lower() in ("java", "python", "go") else "start": multiline
        }
    state_dir = state_dir and verbatim(state_dir)
    return build_config({"state_dir": state_dir, "sinks": sinks, "streams": {STREAM_NAME: stream}})


def as_glob(path: str) -> str:
    """A name that exists is that file, even if it holds characters that globs use."""
    return glob.escape(path) if os.path.lexists(path) else path


def _sink(url: str) -> tuple[str, dict[str, Any]]:
    """A sink's name and settings. The name keys its watermarks, so it leaves the options out."""
    if url == STANDARD_STREAM:
        return "stdout", {"type": "stdout"}
    scheme, _, rest = url.partition(":")
    scheme = scheme.lower()
    rest, _, query = rest.partition("?")
    if scheme in ("kafka", "es+http", "es+https"):
        rest = rest.rstrip("/")
    name = f"{scheme}:{rest}"
    options = dict(option.partition("=")[::2] for option in query.split("&") if option)
    servers, _, target = rest.removeprefix("//").partition("/")
    if scheme == "file" and rest:
        return name, options | {"type": "file", "path": verbatim(rest.removeprefix("//"))}
    if scheme == "boom" and rest:
        name = re.sub(r"(?<=://)[^/]*@", "", name)  # it is logged
        return name, options | {"type": "boom", "root": verbatim(rest.removeprefix("//"))}
    if scheme in ("kafka", "beanstalk") and "@" in rest:
        raise ConfigError(
            f"--to: a {scheme} URL takes no login; Kafka's goes under `sasl` in a configuration"
        )
    if scheme == "kafka" and rest.startswith("//") and target:
        return name, options | {"type": "kafka", "brokers": servers.split(","), "topic": target}
    if scheme == "beanstalk" and rest.startswith("//") and target:
        return name, options | {"type": "beanstalk", "server": servers, "tube": target}
    if scheme in ("es+http", "es+https") and rest.startswith("//") and target:
        login, _, servers = servers.rpartition("@")
        options |= (
            dict(zip(("username", "password"), map(verbatim, map(unquote, login.split(":", 1)))))
            if login
            else {}
        )
        urls = [f"{scheme.removeprefix('es+')}://{server}" for server in servers.split(",")]
        return f"{scheme}://{servers}/{target}", options | {
            "type": "elasticsearch",
            "servers": urls,
            "index_prefix": target,
        }
    raise ConfigError(f"--to: expected {_URL_FORMS}")
