"""Choosing a partition for each log."""

from hashlib import blake2b

from agent.sinks.kafka.cluster import Layout

_MAX_REMEMBERED_PATHS = 16384


class StickyPartitioner:
    """Keeps a log on one partition across rotations and restarts, so that it stays in order."""

    def __init__(self, host: str, layout: Layout) -> None:
        self.layout = layout
        self._host = host  # spreads the same path on many hosts over the topic
        self._available = sorted(layout.leaders)
        self._chosen: dict[str, int] = {}

    def partition(self, path: str) -> int:
        try:
            return self._chosen[path]
        except KeyError:
            if len(self._chosen) >= _MAX_REMEMBERED_PATHS:
                self._chosen.clear()
            partition = self._chosen[path] = self._choose(path)
            return partition

    def _choose(self, path: str) -> int:
        name = f"{self._host}\0{path}".encode(errors="surrogatepass")
        rest, own = divmod(int.from_bytes(blake2b(name, digest_size=8).digest()), self.layout.partitions)
        return own if own in self.layout.leaders else self._available[rest % len(self._available)]
