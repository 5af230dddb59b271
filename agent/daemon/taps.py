"""Show a stream's events to whoever watches, without ever holding the stream up."""

from collections.abc import Callable
from typing import Any

from agent.chunkers.processor import Processor
from agent.model import Batch

_WAITING_BYTES = 1 << 20  # a watcher further behind than this misses events


class Tap:
    """Passes on each event of a processor once, until it is closed."""

    def __init__(self, processor: Processor, show: Callable[[list[bytes]], None]) -> None:
        self._processor = processor
        self._show = show
        self._shown: dict[str, int] = {}  # a lane that is behind reads the same records again
        processor.taps.append(self._see)

    def _see(self, batch: Batch, events: list[bytes]) -> None:
        if batch.end > self._shown.get(batch.origin.id, -1):
            self._shown[batch.origin.id] = batch.end
            self._show(events)

    def close(self) -> None:
        self._processor.taps.remove(self._see)


class Viewer:
    """What one `tailrace tap` has yet to be sent."""

    def __init__(self) -> None:
        self.waiting: list[bytes] = []
        self._size = self._missed = 0

    def add(self, events: list[bytes], missed: int = 0) -> None:
        self._missed += missed
        if self._size < _WAITING_BYTES:
            self.waiting += events
            self._size += sum(map(len, events))
        else:
            self._missed += len(events)

    def take(self) -> dict[str, Any]:
        reply = {"events": b"\n".join(self.waiting).decode(), "missed": self._missed}
        self.waiting, self._size, self._missed = [], 0, 0
        return reply
