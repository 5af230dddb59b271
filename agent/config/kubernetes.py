"""Settings for a stream of pods' logs. docs/kubernetes.md describes each key."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

from agent.config.sections import Section
from agent.config.values import Duration, Parsed, Path

_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_REQUIREMENT = re.compile(r"(?P<absent>!)?(?P<key>[\w./-]+)(?:(?P<operator>!?=)(?!=)(?P<value>[^,]*))?")


def _requirement(text: str) -> str:
    match = _REQUIREMENT.fullmatch(text)
    if not match or (match["absent"] and match["operator"]):
        raise ValueError(f"{text!r} is not KEY, !KEY, KEY=VALUE or KEY!=VALUE; give several as a list")
    return text


def is_met(requirement: str, values: Mapping[str, str]) -> bool:
    match = _REQUIREMENT.fullmatch(requirement)
    assert match
    if match["operator"]:
        return (values.get(match["key"]) == match["value"]) == (match["operator"] == "=")
    return (match["key"] in values) != bool(match["absent"])


def _server(text: str) -> str:
    match = re.fullmatch(r"(https://(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(\d{1,5}))?)/?", text)
    if not match or int(match[2] or 0) > 65535:
        raise ValueError("must be https://HOST:PORT")
    return match[1]


Requirement = Annotated[str, Parsed(_requirement)]
Server = Annotated[str, Parsed(_server)]


class KubernetesConfig(Section, kw_only=True):
    root: Path = "/var/log/pods"
    layout: Literal["containers", "files"] = "containers"
    runtime_directory: Path | None = None
    namespaces: tuple[str, ...] = ()
    exclude_namespaces: tuple[str, ...] = ()
    labels: tuple[Requirement, ...] = ()
    annotations: tuple[Requirement, ...] = ()
    unknown_pods: Literal["hold", "ship"] = "hold"
    own_pod: str | None = None  # NAMESPACE/NAME
    watch: bool = True
    label_wait: Duration = 5.0
    node: str | None = None
    api_server: Server | None = None
    token_file: Path = f"{_ACCOUNT}/token"
    ca_file: Path = f"{_ACCOUNT}/ca.crt"

    def __post_init__(self) -> None:
        if self.needs_metadata and not self.watch:
            raise ValueError("selecting by labels or annotations needs watch: true")
        if self.runtime_directory and self.layout == "files":
            raise ValueError(
                "runtime_directory needs layout: containers, since pods can make links in theirs"
            )
        if self.own_pod and self.own_pod.count("/") != 1:
            raise ValueError("own_pod must be NAMESPACE/NAME")

    @property
    def needs_metadata(self) -> bool:
        """Whether a pod's directory is not enough to tell if it is selected."""
        return bool(self.labels or self.annotations)

    def check_paths(self, paths: Iterable[str]) -> None:
        for path in paths:
            if not os.path.abspath(path).startswith(os.path.join(os.path.abspath(self.root), "")):
                raise ValueError(f"the path {path} is not below kubernetes.root, which is {self.root}")
