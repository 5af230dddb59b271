"""Free reference cycles by the clock.

Python's collector goes by the number of objects, and a failed send leaves only a few (an exception, its
traceback, its frames) that keep a whole batch alive.
"""

import asyncio
import gc
import time

_LOOK_SECONDS = 2.0
_SHARE_OF_A_CORE = 0.005
_SHARE_IN_VAIN = 0.0005  # a rescan raises the count too, and leaves nothing to free
_IDLE_OBJECTS = 100  # the count wavers by fewer than this while nothing happens


def collect_if_grown() -> float:
    """Returns the seconds until the next look."""
    young, *collections = gc.get_count()
    if young < _IDLE_OBJECTS and not any(collections):
        return _LOOK_SECONDS
    began = time.thread_time()
    # In full, as a batch may have grown old before its send failed.
    share = _SHARE_OF_A_CORE if gc.collect() else _SHARE_IN_VAIN
    return max(_LOOK_SECONDS, (time.thread_time() - began) / share)


def keep_collecting(loop: asyncio.AbstractEventLoop, delay: float = _LOOK_SECONDS) -> None:
    loop.call_later(delay, lambda: keep_collecting(loop, collect_if_grown()))
