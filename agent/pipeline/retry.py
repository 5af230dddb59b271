"""The decisions of retrying: how long to wait, and how much to send."""

import random
from collections import deque

from agent.model import Parcel

FIRST_DELAY, MAX_DELAY = 0.05, 5.0
_FILL = 0.95  # a parcel is cut by its mean record, and with this margin the first guess seldom fails
_RETRY_FULL_SIZE_AFTER = 600.0


class Backoff:
    def __init__(self) -> None:
        self._ceiling = FIRST_DELAY

    def next_delay(self) -> float:
        """Jittered, so that a fleet does not return to a recovering server in step."""
        delay = random.uniform(self._ceiling / 2, self._ceiling)
        self._ceiling = min(self._ceiling * 2, MAX_DELAY)
        return delay

    def reset(self) -> None:
        self._ceiling = FIRST_DELAY


class SendSize:
    """Learns the destination's limit on one request from its refusals."""

    def __init__(self, preferred: int) -> None:
        self._preferred = self._bytes = preferred
        self._lowered_at = 0.0

    def limit(self, now: float) -> int:
        return self._bytes if now - self._lowered_at < _RETRY_FULL_SIZE_AFTER else self._preferred

    def too_large(self, size: int, now: float) -> None:
        # Closing in on one large record ends with that record's size, and so lifts the limit again.
        self._bytes, self._lowered_at = min(self._preferred, size // 2), now


def take(parcels: deque[Parcel], limit: int) -> list[Parcel]:
    """Remove up to `limit` bytes from the front, but at least one record."""
    taken: list[Parcel] = []
    while parcels and parcels[0].size < limit:
        limit -= parcels[0].size
        taken.append(parcels.popleft())
    if not taken:
        front = parcel = parcels.popleft()
        count = total = len(parcel.payloads)
        while count > 1 and front.size + count > limit:
            count = max(1, min(count - 1, int(count * limit * _FILL / (front.size + count))))
            front = parcel.pick(range(count))
        taken.append(front)
        if count < total:
            parcels.appendleft(parcel.pick(range(count, total)))
    return taken
