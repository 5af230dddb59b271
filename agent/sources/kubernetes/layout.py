"""What a path says about its pod: ROOT/NAMESPACE_NAME[_UID]/..."""

import os
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from agent.config.kubernetes import KubernetesConfig

_POD_DIRECTORY = re.compile(r"([a-z0-9-]+)_([a-z0-9.-]+)(?:_([A-Za-z0-9-]+))?")


class Place(NamedTuple):
    directory: str  # the pod's, by its name alone
    namespace: str
    pod: str
    uid: str | None
    container: str | None


class Layout:
    def __init__(self, config: KubernetesConfig) -> None:
        self._config = config
        self.root = os.path.join(os.path.abspath(config.root), "")
        self._real_root = _real(config.root)
        self._runtime = (_real(config.runtime_directory),) if config.runtime_directory else ()
        self._own_pod = config.own_pod or "/".join(
            os.environ.get(v, "") for v in ("POD_NAMESPACE", "POD_NAME")
        )

    def _below_root(self, path: str) -> list[str]:
        root = next(filter(path.startswith, (self.root, self._real_root)), None)
        return path.removeprefix(root).split("/") if root else []

    def place_of(self, path: str) -> Place | None:
        """None for a file that is in no pod's directory."""
        parts = self._below_root(path)
        if len(parts) < 2 or not (match := _POD_DIRECTORY.fullmatch(parts[0])):
            return None
        has_container = self._config.layout == "containers" and len(parts) > 2
        container = os.fsencode(parts[1]).decode(errors="replace") if has_container else None
        return Place(parts[0], match[1], match[2], match[3], container)

    def wants(self, place: Place) -> bool:
        def is_among(patterns: tuple[str, ...]) -> bool:
            return any(fnmatchcase(place.namespace, pattern) for pattern in patterns)

        return (
            is_among(self._config.namespaces or ("*",))
            and not is_among(self._config.exclude_namespaces)
            and f"{place.namespace}/{place.pod}" != self._own_pod
        )

    def allows(self, name: str, real: str) -> bool:
        """Whether `name` may lead to `real`. Who made a link says nothing: a container's root is root."""
        parts = self._below_root(name)
        return not parts or f"{real}/".startswith((f"{self._real_root}{parts[0]}/", *self._runtime))


def _real(directory: str) -> str:
    return os.path.join(os.path.realpath(directory), "")
