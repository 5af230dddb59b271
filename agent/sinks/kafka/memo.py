"""A bounded cache of a function of a record's key."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

MAX_KEYS = 32768
MAX_KEY_BYTES = 2 << 20

Result = TypeVar("Result")


class KeyMemo(Generic[Result]):
    def __init__(self, compute: Callable[[bytes], Result], for_none: Result) -> None:
        self._compute = compute
        self._for_none = for_none
        self._known: dict[bytes | None, Result] = {None: for_none}
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._known)

    def look_up(self, keys: Sequence[bytes | None]) -> list[Result]:
        known = self._known
        try:
            return list(map(known.__getitem__, keys))
        except KeyError:
            for key in set(keys).difference(known):
                assert key is not None
                known[key] = self._compute(key)
                self._bytes += len(key)
        found = list(map(known.__getitem__, keys))
        if len(known) > MAX_KEYS or self._bytes > MAX_KEY_BYTES:
            self._known, self._bytes = {None: self._for_none}, 0
        return found
