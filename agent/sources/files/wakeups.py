"""File events, as hints. Whatever they miss, a rescan finds."""

import asyncio
import errno
import logging
import os
import re
import struct
import sys
from collections.abc import Callable, Collection
from contextlib import suppress

from agent.trouble import Troubles, describe

log = logging.getLogger("tailrace")


class Changes:
    def __init__(self) -> None:
        self.written: set[str] = set()  # files
        self.rearranged: set[str] = set()  # directories in which a name came, went or changed mode
        self.overflowed = False


class Watcher:
    """This one reports nothing, and so leaves everything to polling."""

    complete = False  # every directory is watched

    def watch(self, directories: Collection[str]) -> bool:
        """Returns whether any is new, in which case something may have happened there unseen."""
        return False

    def drain(self) -> Changes:
        return Changes()

    def arm(self, wake: Callable[[], None] | None) -> None:
        """Call `wake` while there is something to drain; or, given None, stop."""

    async def close(self) -> None:
        pass


def make_watcher(kind: str) -> Watcher:
    if kind == "poll":
        return Watcher()
    if kind == "watchfiles" or sys.platform != "linux":
        from agent.sources.files.wakeups_portable import PortableWatcher

        return PortableWatcher()
    try:
        return InotifyWatcher()
    except OSError as error:
        log.warning("cannot use inotify (%s; see fs.inotify.max_user_instances), so polling", describe(error))
        return Watcher()


_EVENT = struct.Struct("iIII")
# A header, whose last field is the length of the padded name that follows.
_WHOLE_EVENT = b"(?s).{12}(?:%b)" % b"|".join(
    re.escape(struct.pack("I", size)) + b".{%d}" % size for size in range(0, 1041, 16)
)
_MODIFY, _OVERFLOW = 0x2, 0x4000
# Also attributes, moves from and to, creation, deletion, and the directory's own deletion or move.
_MASK = _MODIFY | 0x4 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800
_READ_BYTES = 1 << 16
_MAX_READS = 16  # a writer can refill the queue as fast as it is read


class InotifyWatcher(Watcher):
    def __init__(self) -> None:
        from inotify_simple import INotify

        self._inotify = INotify(nonblocking=True)
        self._directories: dict[int, list[str]] = {}  # by watch: a directory mounted twice has only one
        self._troubles = Troubles()
        self._armed = False

    def watch(self, directories: Collection[str]) -> bool:
        # Asked again each time, since a directory of the same name may be a new one.
        watches: dict[int, list[str]] = {}
        failure = None
        for directory in directories:
            try:
                watches.setdefault(self._inotify.add_watch(directory, _MASK), []).append(directory)
            except OSError as error:
                failure = error if error.errno == errno.ENOSPC or not failure else failure
        self.complete = failure is None
        if failure and failure.errno == errno.ENOSPC:
            self._troubles.report("inotify", "out of watches (see fs.inotify.max_user_watches), so polling")
        else:
            self._troubles.resolve("inotify")
        for stale in self._directories.keys() - watches.keys():
            with suppress(OSError):
                self._inotify.rm_watch(stale)
        any_new = bool(watches.keys() - self._directories.keys())
        self._directories = watches
        return any_new

    def drain(self) -> Changes:
        # Most events repeat one another, so they are merged as bytes before any becomes a path.
        events: set[bytes] = set()
        for _ in range(_MAX_READS):
            try:
                data = os.read(self._inotify.fileno(), _READ_BYTES)
            except BlockingIOError:
                break
            events.update(re.findall(_WHOLE_EVENT, data))
            if len(data) < _READ_BYTES // 2:
                break
        changes = Changes()
        for event in events:
            watch, mask, _, _ = _EVENT.unpack_from(event)
            directories = self._directories.get(watch, ())
            if mask & _OVERFLOW:
                changes.overflowed = True
            elif mask == _MODIFY:
                name = os.fsdecode(event[_EVENT.size :].rstrip(b"\0"))
                for directory in directories:
                    changes.written.add(f"{directory.rstrip('/')}/{name}")
            else:  # also IN_IGNORED and IN_UNMOUNT, after which the scan watches what is there now
                changes.rearranged.update(directories)
        return changes

    def arm(self, wake: Callable[[], None] | None) -> None:
        if wake and not self._armed:
            asyncio.get_running_loop().add_reader(self._inotify.fileno(), wake)
        elif self._armed and not wake:
            asyncio.get_running_loop().remove_reader(self._inotify.fileno())
        self._armed = wake is not None

    async def close(self) -> None:
        self.arm(None)
        self._inotify.close()
