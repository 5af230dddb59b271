"""Singer's Kubernetes mode, in which each stream file also applies inside every pod's directory."""

import glob
import os

from agent.config.convert import verbatim
from agent.config.singer.settings import Data, Settings

_HOST = "__HOST__"
_FACTS = {"namespace": "pod:namespace", "name": "pod:pod", "uid": "pod:pod_uid"}


class Pods:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._root = os.path.normpath(settings.text("podLogDirectory"))
        self._allowlist_key = settings.text("podAllowlistMetadataKey", "")
        if settings.flag("enablePodLogDirectoryCleanup"):
            raise settings.error(
                "enablePodLogDirectoryCleanup",
                "pods' directories are never removed; set it to false, and remove old ones by age",
            )
        settings.warn("podLogDirectory", "no tombstones are written here, so clean up old directories by age")

    def scope(self, stream: Settings) -> tuple[bool, list[str] | None]:
        """Whether a stream file applies to the host, and to which namespaces: [] for all, None for none."""
        allowed = stream.items("podAllowlist") if self._allowlist_key else []
        prefixes = [entry for entry in allowed if entry != _HOST]
        if prefixes and self._allowlist_key != "namespace":
            raise stream.error(
                "podAllowlist",
                "pods can be chosen by a prefix of their namespace only; remove it, run convert-config, "
                "and choose them with the stream's kubernetes.labels",
            )
        namespaces = [verbatim(f"{glob.escape(prefix)}*") for prefix in prefixes]
        return not allowed or _HOST in allowed, namespaces if prefixes or not allowed else None

    def headers(self) -> dict[str, str]:
        headers = {}
        for field in self._settings.items("podMetadataFields"):
            section, _, name = field.rpartition(":")
            if section != "labels" and field not in _FACTS:
                raise self._settings.error(
                    "podMetadataFields",
                    f"{field!r} cannot be a header; use namespace, name, uid or labels:KEY",
                )
            headers[name] = verbatim(f"label:{name}") if section else _FACTS[field]
        return headers

    def stream(self, host_paths: list[str], namespaces: list[str], headers: dict[str, str]) -> Data:
        root = verbatim(self._root)
        return {
            "paths": [f"{glob.escape(root)}/*/{path.lstrip('/')}" for path in host_paths],
            "kubernetes": {
                "root": root,
                "layout": "files",
                "namespaces": namespaces,
                # A pod's directory gives its namespace and name. The rest takes the API.
                "watch": not set(headers.values()) <= {"pod:namespace", "pod:pod"},
            },
        }
