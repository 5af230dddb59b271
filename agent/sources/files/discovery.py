"""One look at the file system: the files that a stream's globs match, and their generations."""

import os
import stat
from collections.abc import Collection, Mapping

from msgspec import Struct

from agent.sources.files.generations import lineage
from agent.sources.files.globs import MAX_DEPTH, Directories, Glob, Listing
from agent.sources.files.selection import Fence, Selection
from agent.trouble import describe

FileKey = tuple[int, int]  # device and inode

_OUTSIDE = "leads out of its pod's directory"


class Sighting(Struct, gc=False):
    path: str  # real
    name: str  # as matched, or else its log's name
    log: str
    matched: bool
    status: os.stat_result
    kin: tuple[str, ...] = ()  # the logs that its name could make it a generation of
    doubtful: bool = False
    age: tuple[int, ...] = ()
    via: str | None = None  # if not matched: a name, links and all, by which a glob reached its directory
    fenced: bool = False

    @property
    def key(self) -> FileKey:
        return self.status.st_dev, self.status.st_ino

    @property
    def seniority(self) -> tuple[bool, int, tuple[int, ...]]:
        return self.path == self.log, self.status.st_mtime_ns, self.age


class OwnFiles(Struct, frozen=True):
    """What the agent itself writes. Reading it would feed the output back in."""

    paths: frozenset[str] = frozenset()  # real
    directories: tuple[str, ...] = ()  # real, each ending in a slash
    keys: frozenset[FileKey] = frozenset()


class _FencedDirectories(Directories):
    """A link to / must not send a scan through the whole machine."""

    def __init__(self, fence: Fence, passed_over: dict[str, str]) -> None:
        super().__init__()
        self._fence = fence
        self._passed_over = passed_over

    def list(self, path: str) -> Listing | None:
        if path in self.listed or self._fence(path, os.path.realpath(path)):
            return super().list(path)
        self._passed_over[path] = _OUTSIDE
        return None


class Survey:
    def __init__(self, selection: Selection, known_logs: Mapping[str, str], own: OwnFiles) -> None:
        """`known_logs` gives the name of each log that is already followed, by its real path."""
        self.sightings: dict[FileKey, Sighting] = {}
        self.errors: dict[str, str] = {}  # by path: should be read, and cannot be
        self.passed_over: dict[str, str] = {}  # by path: matched, and rightly not read
        self.fence = fence = selection.fence
        self.directories = _FencedDirectories(fence, self.passed_over) if fence else Directories()
        self._selection = selection
        self._own = own
        self._matched: dict[str, str] = {}  # names by real path
        self._globs: dict[str, list[tuple[str, Glob]]] = {}  # what looks into each real directory
        for glob in selection.globs:
            for directory, listing in glob.walk(self.directories):
                self._match(glob, directory, listing)
        self._logs = {**known_logs, **self._matched}
        for directory in {path.rpartition("/")[0] or "/" for path in self._logs} | self._globs.keys():
            if listed := self.directories.list(directory):
                self._sight_all(listed)
        for directory, error in self.directories.errors.items():
            if not isinstance(error, FileNotFoundError | NotADirectoryError):
                self.errors[directory] = describe(error)
        for directory in self.directories.too_deep - self.directories.listed.keys():
            self.errors[directory] = f"is not searched, as ** goes only {MAX_DEPTH} directories deep"

    def to_watch(self) -> Collection[str]:
        """The directories that were listed, and the nearest parent of each that is not there yet."""
        watched = {listing.real for listing in self.directories.listed.values()}
        for path in self.directories.errors:
            while not os.path.isdir(path):
                path = os.path.dirname(path)
            watched.add(os.path.realpath(path))
        return watched

    def is_own(self, path: str) -> bool:
        return path in self._own.paths or path.startswith(self._own.directories)

    def is_outside(self, name: str, real: str) -> bool:
        return self.fence is not None and not self.fence(name, real)

    def _match(self, glob: Glob, directory: str, listing: Listing) -> None:
        self._globs.setdefault(listing.real, []).append((directory, glob))
        prefix, real_prefix = directory.rstrip("/") + "/", listing.real.rstrip("/") + "/"
        for name in filter(glob.matches_name, listing.names):
            path = prefix + name
            if not self._selection.admits_name(name):
                continue
            if (self._selection.exclusions or self.fence) and self._selection.excludes(path):
                self.passed_over[path] = "excluded"
            elif name not in listing.links:
                self._matched[real_prefix + name] = path
            elif self.is_outside(path, real := os.path.realpath(path)):
                self.passed_over[path] = _OUTSIDE
            elif os.path.exists(real):
                self._matched.setdefault(real, path)
            else:
                self.errors[path] = "is a broken symbolic link"
                self.directories.list(os.path.dirname(real))

    def _sight_all(self, listing: Listing) -> None:
        prefix = listing.real.rstrip("/") + "/"
        for file_name in listing.names:
            path = prefix + file_name
            name = self._matched.get(path)
            live_names, doubtful, age = lineage(file_name)
            kin = tuple(prefix + live for live in live_names) if live_names else ()
            log = next((live for live in kin if live in self._logs), None) if kin else None
            if self._selection.owns_prefixed and not name and (doubtful or not log):
                beginnings = (path[:end] for end in range(len(path) - 1, len(prefix), -1))
                if owner := next((live for live in beginnings if live in self._logs), None):
                    log, kin, doubtful = owner, (owner, *kin), False
            if name:
                self._sight(
                    Sighting(path, name, path if doubtful else log or path, True, _UNSET, kin, doubtful, age)
                )
            elif file_name in listing.links:
                continue
            elif log:
                via = self._matched.get(log)
                self._sight(Sighting(path, self._logs[log], log, False, _UNSET, kin, doubtful, age, via))
            elif live_names and not doubtful and (name := self._would_match(listing.real, live_names[0])):
                via = os.path.join(os.path.dirname(name), file_name)
                self._sight(Sighting(path, name, kin[0], False, _UNSET, kin, doubtful, age, via))

    def _would_match(self, real_directory: str, live_name: str) -> str | None:
        """A log may have been rotated and not begun again."""
        for directory, glob in self._globs.get(real_directory, ()):
            path = os.path.join(directory, live_name)
            if glob.matches_name(live_name) and self._selection.takes(path):
                return path
        return None

    def _sight(self, sighting: Sighting) -> None:
        try:
            sighting.status = os.lstat(sighting.path)
        except FileNotFoundError:
            return
        except OSError as error:
            self.errors[sighting.path] = describe(error)
            return
        key, own = sighting.key, self._own
        sighting.fenced = self.fence is not None
        if self.is_outside(sighting.name, sighting.path):
            reason = _OUTSIDE
        elif not stat.S_ISREG(sighting.status.st_mode):
            reason = "is a directory" if stat.S_ISDIR(sighting.status.st_mode) else "is not a regular file"
        elif (
            key in own.keys
            or self.is_own(sighting.path)
            or (not sighting.doubtful and not own.paths.isdisjoint(sighting.kin))
        ):
            reason = "is written by this agent"
        else:
            other = self.sightings.setdefault(key, sighting)
            # Of a file's hard links one is read, and the same one every time.
            if other is not sighting and (other.matched, other.path) < (sighting.matched, sighting.path):
                self.sightings[key] = sighting
            return
        if sighting.matched:
            self.passed_over[sighting.name] = reason


_UNSET = os.stat_result((0,) * 10)
