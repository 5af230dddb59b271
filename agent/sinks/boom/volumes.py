"""What the sink does to a file system. Paths are relative to a root, and all errors are OSError."""

import os
import posixpath
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import IO, Any

from agent.config.boom import local_path
from agent.model import ConfigError
from agent.sinks.file import FILE_MODE, make_directories, require_writable, sync_if_possible
from agent.trouble import describe


class LocalVolume:
    """Not through fsspec, which neither syncs nor promises that a move is a rename."""

    def __init__(self, root: str) -> None:
        self.root = os.path.abspath(root)
        self._unsynced: set[str] = set()

    def scratch(self, directory: str) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self._make(directory), suffix=".tmp", buffering=0)

    def write(self, path: str, chunks: Iterable[bytes]) -> None:
        self._make(posixpath.dirname(path))
        with open(self._at(path), "xb", opener=lambda name, flags: os.open(name, flags, FILE_MODE)) as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())

    def rename(self, source: str, target: str) -> None:
        self._make(posixpath.dirname(target))
        os.rename(self._at(source), self._at(target))

    def exists(self, path: str) -> bool:
        return os.path.exists(self._at(path))

    def names(self, directory: str) -> list[str]:
        return os.listdir(self._at(directory))

    def remove(self, path: str) -> None:
        os.unlink(self._at(path))

    def sync(self) -> None:
        """Make the names durable."""
        for directory in self._unsynced:
            sync_if_possible(directory)
        self._unsynced.clear()

    def probe(self, directory: str) -> str:
        require_writable(self._at(f"{directory}/probe"))
        return f"{self.root} is writable"

    def _at(self, path: str) -> str:
        return os.path.join(self.root, path)

    def _make(self, directory: str) -> str:
        self._unsynced.update(make_directories(self._at(directory)))
        return self._at(directory)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Each of fsspec's back ends raises its own client's exceptions."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        raise OSError(describe(error)) from error


class RemoteVolume:
    """A file there is durable once it is closed."""

    def __init__(self, root: str, options: dict[str, Any]) -> None:
        import fsspec

        self.root, self._options = root, options
        try:
            fsspec.get_filesystem_class(root.partition("://")[0].rpartition("::")[2])
        except (ImportError, ValueError) as error:
            raise ConfigError(f"the root of a Boom archive: {error}") from None

    @cached_property
    def _place(self) -> tuple[Any, str]:
        from fsspec.core import url_to_fs

        files, path = url_to_fs(self.root, **self._options)
        return files, path

    def scratch(self, directory: str) -> IO[bytes]:
        return tempfile.TemporaryFile(buffering=0)

    @_as_os_errors()
    def write(self, path: str, chunks: Iterable[bytes]) -> None:
        self._make(posixpath.dirname(path))
        with self._place[0].open(self._at(path), "wb") as file:
            for chunk in chunks:
                file.write(chunk)

    @_as_os_errors()
    def rename(self, source: str, target: str) -> None:
        self._make(posixpath.dirname(target))
        self._place[0].mv(self._at(source), self._at(target))

    @_as_os_errors()
    def exists(self, path: str) -> bool:
        with suppress(FileNotFoundError):  # fsspec's own `exists` takes an outage for a no
            return bool(self._place[0].info(self._at(path)))
        return False

    @_as_os_errors()
    def names(self, directory: str) -> list[str]:
        self._place[0].invalidate_cache()
        return list(map(posixpath.basename, self._place[0].ls(self._at(directory), detail=False)))

    @_as_os_errors()
    def remove(self, path: str) -> None:
        self._place[0].rm_file(self._at(path))

    def sync(self) -> None:
        pass

    def probe(self, directory: str) -> str:
        return "its root is there" if self.exists("") else "it answers, and its root is yet to be made"

    def _at(self, path: str) -> str:
        return posixpath.join(self._place[1], path)

    def _make(self, directory: str) -> None:
        self._place[0].makedirs(self._at(directory), exist_ok=True)


Volume = LocalVolume | RemoteVolume


def open_volume(root: str, options: dict[str, Any]) -> Volume:
    path = local_path(root)
    return RemoteVolume(root, options) if path is None else LocalVolume(path)
