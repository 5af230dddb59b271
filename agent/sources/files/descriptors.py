"""Keep as many files open as the limit allows. An open file can be read after its deletion."""

import resource
from collections import OrderedDict
from itertools import islice
from typing import Protocol

_MOST = 1 << 16
_CANDIDATES = 32


class Holder(Protocol):
    @property
    def finished(self) -> bool:
        """Nothing in it is unsent."""

    def has_name(self) -> bool:
        """Whether it could be opened again."""

    def close(self) -> None: ...


class Descriptors:
    def __init__(self, limit: int | None = None) -> None:
        self._limit = _share_of_limit() if limit is None else limit
        self._holders: OrderedDict[Holder, None] = OrderedDict()

    def __len__(self) -> int:
        return len(self._holders)

    def add(self, holder: Holder) -> None:
        if len(self._holders) >= self._limit:
            self._close_one()
        self._holders[holder] = None

    def _close_one(self) -> None:
        """Of the oldest, one with nothing unsent, or else one that can be opened again."""
        passed = []
        for holder in islice(self._holders, _CANDIDATES):
            if holder.finished:
                victim: Holder | None = holder
                break
            passed.append(holder)
        else:
            is_far_over = len(self._holders) >= self._limit + self._limit // 8
            victim = next((each for each in passed if each.has_name()), passed[0] if is_far_over else None)
        for holder in passed:
            self._holders.move_to_end(holder)
        if victim:
            victim.close()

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
