"""Decide, after each scan, which pods' files may be read, and give those their fields."""

import asyncio
import os
from collections.abc import Callable
from typing import Any

from agent.config.kubernetes import KubernetesConfig, is_met
from agent.sources.files.roster import DAY, Roster
from agent.sources.files.tracked import TrackedFile
from agent.sources.kubernetes.api import Api
from agent.sources.kubernetes.layout import Layout, Place
from agent.sources.kubernetes.pods import Pod, without_dots
from agent.sources.kubernetes.watch import Watch
from agent.trouble import Troubles

_FIELD = "kubernetes"
_HELD = "its logs are held back until its labels are known (see kubernetes.unknown_pods)"


class PodGate:
    def __init__(self, config: KubernetesConfig, roster: Roster, want_scan: Callable[[], None]) -> None:
        self.due = float("inf")  # when the first of the short waits for labels ends
        self._roster = roster
        self._want_scan = want_scan
        self._wake: Callable[[], None] = lambda: None
        self._task: asyncio.Task[None] | None = None
        self._unknown_since: dict[str, float] = {}  # by directory
        self.held = Troubles()
        self.watch = Watch(Api.of(config), self._changed)
        self.configure(config)

    def configure(self, config: KubernetesConfig) -> None:
        self._config, self.layout = config, Layout(config)
        if not config.watch or self.watch.api != Api.of(config):
            self.stop()
            self.watch = Watch(Api.of(config), self._changed)

    def start(self, wake: Callable[[], None]) -> None:
        """Begin to watch, unless that has been done."""
        self._wake = wake
        if self._config.watch and not self._task:
            self._task = asyncio.create_task(self.watch.run())

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
            self._task = None

    def _changed(self) -> None:
        self._want_scan()
        self._wake()

    def leaves_out(self, path: str) -> bool:
        place = self.layout.place_of(path)
        if not place or not self.layout.wants(place):
            return True
        pod = self.watch.pods.by_directory.get(place.directory)
        return pod is not None and not self._selects(pod)

    def _selects(self, pod: Pod) -> bool:
        return all(is_met(each, pod.labels) for each in self._config.labels) and all(
            is_met(each, pod.annotations) for each in self._config.annotations
        )

    def review(self, now: float) -> None:
        by_pod: dict[str, list[tuple[Place, TrackedFile]]] = {}
        for file in self._roster:
            if place := self.layout.place_of(file.record.name):
                by_pod.setdefault(place.directory, []).append((place, file))
        known = self.watch.pods.by_directory
        self._unknown_since = {
            name: self._unknown_since.get(name, now) for name in by_pod if name not in known
        }
        self.due, self._roster.withheld = float("inf"), set()
        held = set()
        for directory, members in by_pod.items():
            files = [file for _, file in members]
            if pod := known.get(directory):
                if self._selects(pod):
                    self._label(members, {"pod_uid": pod.uid, "labels": without_dots(pod.labels)})
                else:
                    for file in files:
                        self._roster.forget(file)
                continue
            saved, since = _saved_metadata(files), self._unknown_since[directory]
            if self._is_worth_a_wait(bool(saved)) and now < since + self._config.label_wait:
                self.due = min(self.due, since + self._config.label_wait)
            elif saved or not self._config.needs_metadata or self._config.unknown_pods == "ship":
                self._label(members, saved)
                continue
            else:
                held.add(subject := f"pod {directory}")
                self.held.report(subject, _HELD)
                if now - since > DAY and self.watch.pods.is_listed and not self.watch.is_failing:
                    self._give_up(files)
            self._roster.withheld.update(file.record.log for file in files)
        for subject in self.held.causes.keys() - held:
            self.held.resolve(subject)
        self.watch.pods.prune(now, lambda directory: os.path.lexists(self.layout.root + directory))

    def _is_worth_a_wait(self, was_selected: bool) -> bool:
        if not self._config.watch or self.watch.is_failing:
            return False
        # It may have opted out while the agent was down.
        return not was_selected or (self._config.needs_metadata and not self.watch.pods.is_listed)

    def _label(self, members: list[tuple[Place, TrackedFile]], metadata: dict[str, Any]) -> None:
        for place, file in members:
            values = {
                "namespace": place.namespace,
                "pod": place.pod,
                "container": place.container,
                "node": self.watch.api.node,
                "pod_uid": place.uid,
            } | metadata
            fields = {_FIELD: {key: value for key, value in values.items() if value is not None}}
            if fields != file.record.fields:
                file.record.fields = fields
                file.save()

    def _give_up(self, files: list[TrackedFile]) -> None:
        """Nothing will ever tell whether they were wanted, and the spool is needed for others."""
        for file in files:
            if file.deleted_at is not None:
                self._roster.lose_after(file, 0, "pod_unknown")
                self._roster.forget(file)


def _saved_metadata(files: list[TrackedFile]) -> dict[str, Any]:
    """What the API once said of a pod. Only a selected pod's files have it."""
    for file in files:
        if "labels" in (fields := file.record.fields.get(_FIELD, {})):
            return {"pod_uid": fields["pod_uid"], "labels": fields["labels"]}
    return {}
