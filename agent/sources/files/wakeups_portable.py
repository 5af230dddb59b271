"""File events from watchfiles, for systems without inotify."""

import asyncio
import os
from collections.abc import Callable, Collection
from contextlib import suppress

import watchfiles

from agent.sources.files.wakeups import Changes, Watcher
from agent.trouble import Troubles, describe

_STEP_MS = 5


class PortableWatcher(Watcher):
    def __init__(self) -> None:
        self._inodes: dict[str, int] = {}
        self._changes = Changes()
        self._wake: Callable[[], None] | None = None
        self._stop = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._troubles = Troubles()

    def watch(self, directories: Collection[str]) -> bool:
        inodes = {}
        for directory in directories:
            with suppress(OSError):  # a watch on a directory that was made again has gone silent
                inodes[directory] = os.stat(directory).st_ino
        if inodes != self._inodes:  # watchfiles cannot add to a running watch
            self._stop.set()
            self._inodes, self._stop, self.complete = inodes, asyncio.Event(), False
            task = asyncio.create_task(self._run(list(inodes), self._stop))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return False

    async def _run(self, directories: list[str], stop: asyncio.Event) -> None:
        try:
            async for events in watchfiles.awatch(
                *directories, watch_filter=None, step=_STEP_MS, debounce=_STEP_MS, recursive=False,
                stop_event=stop, force_polling=False, rust_timeout=500, yield_on_timeout=True,
            ):  # fmt: skip
                if not self.complete and not stop.is_set():  # only now is it sure to be watching
                    self.complete = self._changes.overflowed = True
                for change, path in events:
                    self._changes.written.add(path)
                    if change != watchfiles.Change.modified:
                        self._changes.rearranged.update((path, os.path.dirname(path)))
                self.arm(self._wake)
        except Exception as error:  # one file name that is not UTF-8 is enough
            self._troubles.report("watchfiles", f"{describe(error)}; polling instead")
            if not stop.is_set():
                self.complete = False

    def drain(self) -> Changes:
        changes, self._changes = self._changes, Changes()
        return changes

    def arm(self, wake: Callable[[], None] | None) -> None:
        self._wake = wake
        if wake and (self._changes.written or self._changes.overflowed):
            asyncio.get_running_loop().call_soon(wake)

    async def close(self) -> None:
        self._stop.set()  # cancelling would wait for its thread's timeout
        await asyncio.gather(*self._tasks)
