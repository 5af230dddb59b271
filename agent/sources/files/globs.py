"""Path patterns: which names they match, and which directories they reach."""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_ANY_DEPTH = "**"
MAX_DEPTH = 64


class Listing(NamedTuple):
    real: str  # the directory, without symbolic links
    names: list[str]
    links: set[str]
    directories: list[str]  # links to directories are not among them
    inodes: dict[int, str]


class Directories:
    """Lists each directory at most once."""

    def __init__(self) -> None:
        self.listed: dict[str, Listing] = {}
        self.errors: dict[str, OSError] = {}
        self.too_deep: set[str] = set()  # for `**`

    def list(self, path: str) -> Listing | None:
        if path not in self.listed and path not in self.errors:
            try:
                with os.scandir(path) as scan:
                    entries = list(scan)
                self.listed[path] = Listing(
                    os.path.realpath(path),
                    [entry.name for entry in entries],
                    {entry.name for entry in entries if entry.is_symlink()},
                    [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)],
                    {entry.inode(): entry.name for entry in entries},
                )
            except OSError as error:
                self.errors[path] = error
        return self.listed.get(path)


class _Part:
    """One component. As in a shell, wildcards pass over hidden names."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.is_literal = not re.search(r"[*?[]", text)
        hidden = "" if text.startswith(".") else r"(?!\.)"
        self.matches = re.compile(hidden + fnmatch.translate(text)).match


class Glob:
    def __init__(self, pattern: str) -> None:
        self.pattern = absolute(pattern)
        texts = self.pattern.split("/")[1:]
        if texts[-1] == _ANY_DEPTH:
            texts.append("*")
        *self._directories, self._name = map(_Part, texts)
        self.matches_name = self._name.matches

    def matches(self, path: str) -> bool:
        *directories, name = path.split("/")[1:]
        return bool(self.matches_name(name)) and _fits(self._directories, directories)

    def walk(self, directories: Directories) -> Iterator[tuple[str, Listing]]:
        """Each directory in which the last component may match."""
        return _walk("/", self._directories, directories)


def absolute(pattern: str) -> str:
    if not pattern.startswith("/"):
        pattern = re.sub(r"([*?[])", r"[\1]", os.getcwd()) + "/" + pattern
    return "/" + os.path.normpath(pattern).lstrip("/")


def _fits(parts: Sequence[_Part], names: Sequence[str]) -> bool:
    if not parts:
        return not names
    if parts[0].text == _ANY_DEPTH:
        return any(_fits(parts[1:], names[skipped:]) for skipped in range(len(names) + 1))
    return bool(names and parts[0].matches(names[0])) and _fits(parts[1:], names[1:])


def _walk(
    path: str, parts: Sequence[_Part], directories: Directories, depth: int = 0
) -> Iterator[tuple[str, Listing]]:
    """`depth` counts the directories that `**` has stood for."""
    if depth > MAX_DEPTH:
        directories.too_deep.add(path)
    elif parts and parts[0].is_literal:
        yield from _walk(os.path.join(path, parts[0].text), parts[1:], directories, depth)
    elif listing := directories.list(path):
        if not parts:
            yield path, listing
        elif parts[0].text == _ANY_DEPTH:
            yield from _walk(path, parts[1:], directories, depth)
            for name in filter(parts[0].matches, listing.directories):
                yield from _walk(os.path.join(path, name), parts, directories, depth + 1)
        else:
            for name in filter(parts[0].matches, [*listing.directories, *listing.links]):
                yield from _walk(os.path.join(path, name), parts[1:], directories, depth)
