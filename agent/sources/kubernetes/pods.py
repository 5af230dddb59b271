"""The pods of this node, by the names that their log directories may have."""

from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

_MIRROR = "kubernetes.io/config.mirror"  # a static pod's directory has this in place of the UID
LINGER_SECONDS = 60.0  # a pod that is deleted as it starts may make its directory afterwards


class Pod(Struct):
    """Its `metadata`, less what changes without concerning us."""

    namespace: str = ""
    name: str = ""
    uid: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}

    @property
    def directories(self) -> list[str]:
        stem = f"{self.namespace}_{self.name}"
        return [stem, f"{stem}_{self.annotations.get(_MIRROR, self.uid)}"]


class Pods:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self.by_directory: dict[str, Pod] = {}
        self.is_listed = False
        self._deleted_at: dict[str, float] = {}  # by directory
        self._on_change = on_change

    def put(self, pod: Pod) -> None:
        for directory in pod.directories:
            self._deleted_at.pop(directory, None)
            if self.by_directory.get(directory) != pod:
                self.by_directory[directory] = pod
                self._on_change()

    def delete(self, pod: Pod, now: float) -> None:
        self.put(pod)
        self._deleted_at |= dict.fromkeys(pod.directories, now)

    def replace(self, pods: Iterable[Pod], now: float) -> None:
        self._deleted_at = dict.fromkeys(self.by_directory, now) | self._deleted_at
        for pod in pods:
            self.put(pod)
        self.is_listed = True
        self._on_change()

    def prune(self, now: float, is_on_disk: Callable[[str], bool]) -> None:
        for directory, since in list(self._deleted_at.items()):
            if now - since >= LINGER_SECONDS and not is_on_disk(directory):
                del self._deleted_at[directory], self.by_directory[directory]


def without_dots(labels: Mapping[str, str]) -> dict[str, str]:
    """Elasticsearch takes `app.kubernetes.io/name` for a part of `app`, and refuses an event with both."""
    safe = {key: value for key, value in labels.items() if "." not in key}
    for key in sorted(labels.keys() - safe.keys()):
        name = key.replace(".", "_")
        while name in safe:
            name += "_"
        safe[name] = labels[key]
    return dict(sorted(safe.items()))
