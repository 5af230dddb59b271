"""Settings of the whole process."""

import gc
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    import asyncio

    import uvloop

    from agent.daemon.cycles import keep_collecting

    async def collecting() -> T:
        keep_collecting(asyncio.get_running_loop())
        return await main

    keep_large_buffers()
    # A batch makes thousands of objects and hardly any cycles, so the collector has little to find.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    try:
        return uvloop.run(collecting())
    except ExceptionGroup as group:
        raise group.exceptions[0] from None


def keep_large_buffers() -> None:
    """By default glibc maps and unmaps them for every batch, at a quarter of the raw path's cost."""
    import ctypes

    with suppress(AttributeError):  # not glibc
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 8 << 20)
        mallopt(_M_TRIM_THRESHOLD, 32 << 20)
        mallopt(_M_ARENA_MAX, 1)
