"""Choose the files to read, leaving out the directories that cannot matter."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from msgspec import Struct

from agent.archive.storage import Entry, expand, is_glob, without_secrets
from agent.model import RunError

_HOUR = r"/\d{8}/\d\d"
_COMPONENT = re.compile(rf"{_HOUR}/([^/]+)$")
_IN_A_STAGE = re.compile(rf"{_HOUR}/[^/]+/(?:incoming|data|archive|working)/")
# LogDriver keeps the input of a failed merge, and the output of a running one, beside the real files.
_NOT_SEARCHED = re.compile(rf"{_HOUR}/[^/]+/(?:failed|working/[^/]+/(?!incoming$)[^/]+)$")
_FILED_UNDER = re.compile(r".*/(\d{4})(\d\d)(\d\d)/(\d\d)/[^/]+/(?:incoming|data|archive|working)/")
_HOUR_MS = 3_600_000


class Period(Struct, frozen=True):
    """Epoch milliseconds; `since` is inside it and `until` is not."""

    since: int | None = None
    until: int | None = None

    def overlaps(self, start: int, stop: int) -> bool:
        return (self.since is None or stop > self.since) and (self.until is None or start < self.until)


class Finder:
    """Gives each file once. Directories that cannot be listed are noted in `problems`."""

    def __init__(self, period: Period, component: str = "*", logs_dir: str = "logs") -> None:
        self._period = period
        self._components = _alternatives(component)
        self._logs_dir = logs_dir
        self._dated = re.compile(rf"/{re.escape(logs_dir)}/(\d{{4}})(\d\d)(\d\d)(?:/(\d\d))?$")
        self._seen: set[str] = set()
        self.problems: list[str] = []

    def at_paths(self, locations: Sequence[str]) -> Iterator[Entry]:
        for location in locations:
            entries = self._expand(location, [location])
            if is_glob(location):
                entries = [entry for entry in entries if not _is_temporary(entry)]
            yield from self._files(entry for entry in entries if not entry.name.endswith(".tmp"))

    def in_layout(self, root: str, dc: str, service: str | None) -> Iterator[Entry]:
        below = f"{dc}/{service}/{self._logs_dir}" if service else dc
        root = root.rstrip("/")
        entries = self._expand(f"{root}/{below}", [f"{root}/{each}" for each in _alternatives(below)])
        return self._files(entry for entry in entries if entry.is_directory and not _is_temporary(entry))

    def _expand(self, name: str, locations: list[str]) -> list[Entry]:
        try:
            entries = [entry for location in locations for entry in expand(location)]
        except OSError as error:
            raise RunError(f"{without_secrets(name)}: {error}") from None
        if not entries:
            self.problems.append(f"{without_secrets(name)}: no such file or directory")
        return entries

    def _files(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        for entry in entries:
            if (identity := entry.identity) in self._seen:
                continue
            self._seen.add(identity)
            if not entry.is_directory:
                if entry.size:
                    yield entry
            elif self._may_hold_lines(entry.path):
                try:
                    yield from self._files(filter(_is_searched, entry.children()))
                except OSError as error:
                    self.problems.append(f"{entry.label}: {error.strerror or error}")

    def _may_hold_lines(self, directory: str) -> bool:
        if component := _COMPONENT.search(directory):
            return any(fnmatchcase(component[1], pattern) for pattern in self._components)
        if not (dated := self._dated.search(directory)):
            return True
        start = _start_of(*dated.groups("0"))
        return start is None or self._period.overlaps(start, start + _HOUR_MS * (1 if dated[4] else 24))


def hour_of(path: str) -> int | None:
    """The start of the hour under which the layout has a file, in epoch milliseconds."""
    return _start_of(*filed.groups()) if (filed := _FILED_UNDER.match(path)) else None


def _start_of(year: str, month: str, day: str, hour: str) -> int | None:
    try:
        return int(datetime(int(year), int(month), int(day), int(hour), tzinfo=UTC).timestamp()) * 1000
    except ValueError:
        return None


def _is_temporary(entry: Entry) -> bool:
    return entry.name.startswith(("_", ".")) or entry.name.endswith(".tmp")


def _is_searched(entry: Entry) -> bool:
    if _is_temporary(entry) or _NOT_SEARCHED.search(entry.path):
        return False
    return entry.is_directory or entry.name.endswith(".bm") or bool(_IN_A_STAGE.search(entry.path))


def _alternatives(pattern: str) -> list[str]:
    """Spells out `{a,b}`."""
    if not (braces := re.search(r"\{([^{}]*)\}", pattern)):
        return [pattern]
    before, after = pattern[: braces.start()], pattern[braces.end() :]
    return [each for choice in braces[1].split(",") for each in _alternatives(before + choice + after)]
