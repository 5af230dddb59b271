"""List and open files, on this machine or behind a URL."""

import glob
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, BinaryIO

from msgspec import Struct

from agent.model import ConfigError

_SECRET_IN_URL = re.compile(r"(?<=://)[^/\s]*@|\?\S*=\S*")


class Entry(Struct, frozen=True):
    """A file or a directory."""

    path: str
    is_directory: bool
    size: int
    url: str = ""  # says which file system `path` is in; empty for this machine's
    can_be_cut: bool = True  # or else one process must read it from its start
    real_path: str = ""  # without symbolic links, on this machine

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def label(self) -> str:
        """For messages."""
        return without_secrets(_file_system(self.url).unstrip_protocol(self.path)) if self.url else self.path

    @property
    def identity(self) -> str:
        return _file_system(self.url).unstrip_protocol(self.path) if self.url else self.real_path or self.path

    def open(self) -> BinaryIO:
        file: BinaryIO = _file_system(self.url).open(self.path, "rb") if self.url else open(self.path, "rb")  # noqa: SIM115
        return file

    def children(self) -> list["Entry"]:
        if not self.url:
            return _local([os.path.join(self.path, name) for name in os.listdir(self.path)])
        with remote_errors(self.url):
            listed = _remote(_file_system(self.url).ls(self.path, detail=True), self.url)
        return [entry for entry in listed if entry.path != self.path]


def without_secrets(text: str) -> str:
    return _SECRET_IN_URL.sub("", text)


def is_glob(location: str) -> bool:
    return bool(re.search(r"[*?\[]", location)) and not os.path.exists(location)


def expand(location: str) -> list[Entry]:
    """What a path, glob or URL names."""
    if "://" not in location:
        return _local(glob.glob(location, recursive=True) if is_glob(location) else [location])
    file_system = _file_system(location)
    with remote_errors(location):
        from fsspec.core import url_to_fs

        return _remote(file_system.glob(url_to_fs(location)[1], detail=True).values(), location)


@contextmanager
def remote_errors(url: str) -> Iterator[None]:
    """Each of fsspec's back ends has exceptions of its own; all become OSError."""
    try:
        yield
    except Exception as error:
        if not url:
            raise
        raise OSError(without_secrets(f"{type(error).__name__}: {error}")) from None


def _file_system(url: str) -> Any:
    from fsspec.core import url_to_fs

    try:
        with remote_errors(url):
            return url_to_fs(url)[0]
    except OSError as error:
        raise ConfigError(f"{without_secrets(url)}: {error}") from None


def _local(paths: list[str]) -> list[Entry]:
    entries = []
    real_directory = cache(os.path.realpath)
    for path in map(os.path.abspath, sorted(paths)):
        try:
            is_link = stat.S_ISLNK((status := os.lstat(path)).st_mode)
            status = os.stat(path) if is_link else status
        except (OSError, ValueError):
            continue
        if (is_directory := stat.S_ISDIR(status.st_mode)) or stat.S_ISREG(status.st_mode):
            directory, name = os.path.split(path)
            real = os.path.realpath(path) if is_link else os.path.join(real_directory(directory), name)
            entries.append(Entry(path, is_directory, status.st_size, real_path=real))
    return entries


def _remote(details: Any, url: str) -> list[Entry]:
    # A size of -1 is one that the server does not tell.
    entries = [
        Entry(each["name"].rstrip("/"), each["type"] == "directory", -1 if size is None else size, url)
        for each in details
        for size in [each.get("size")]
    ]
    return sorted(entries, key=lambda entry: entry.path)
