"""Keep as many files open as the limit allows. An open file can be read after its deletion."""

import resource
from collections import OrderedDict
from itertools import islice
from typing import Protocol

_MOST = 1 << 16
_CANDIDATES = 32


class Holder(Protocol):
    def worth_keeping(self) -> int:
        """0 if nothing in it is unsent, 1 if something is, 2 if nothing else leads to it."""

    def close(self) -> None: ...


class Descriptors:
    def __init__(self, limit: int | None = None) -> None:
        self._limit = _share_of_limit() if limit is None else limit
        self._holders: OrderedDict[Holder, None] = OrderedDict()

    def __len__(self) -> int:
        return len(self._holders)

    def add(self, holder: Holder) -> None:
        if len(self._holders) >= self._limit:
            oldest = list(islice(self._holders, _CANDIDATES))
            for other in oldest:
                self._holders.move_to_end(other)
            victim = min(oldest, key=lambda other: other.worth_keeping())
            if victim.worth_keeping() < 2 or len(self._holders) >= self._limit + self._limit // 8:
                victim.close()
        self._holders[holder] = None

    def remove(self, holder: Holder) -> None:
        self._holders.pop(holder, None)


def _share_of_limit() -> int:
    """The rest stays free for sinks and state."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST if hard == resource.RLIM_INFINITY else min(hard, _MOST)
    if 0 <= soft < wanted:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        except (ValueError, OSError):
            wanted = soft
    return max(4, min(wanted - 64, wanted * 3 // 4))
