"""Write Thrift logs from an application, for a stream with `format: thrift`. See docs/client.md."""

import logging
import os
import threading
import time
import zlib
from contextlib import suppress
from typing import Self

from agent.formats.thrift import encode_frame

__all__ = ["ThriftHandler", "ThriftWriter"]

_MAX_BYTES = 10 << 20


class _Log:
    """A topic's live file. Its writers share it, or one would write on to what another had rotated away."""

    def __init__(self, stem: str) -> None:
        self._stem = stem
        self.lock = threading.RLock()  # a signal handler may log in the middle of a write
        self._descriptor: int | None = None
        self._size = self._rotated_at = 0

    @property
    def path(self) -> str:
        return f"{self._stem}_{os.getpid()}.log"

    def append(self, frame: bytes, max_bytes: int) -> None:
        with self.lock:
            if self._size and self._size + len(frame) > max_bytes:
                self.close()
            if self._descriptor is None:
                self._descriptor = self._open_afresh()
            try:
                self._size += len(frame)
                while frame:
                    frame = frame[os.write(self._descriptor, frame) :]
            except BaseException:
                self.close()  # so that no frame follows a torn one
                raise

    def close(self) -> None:
        with self.lock:
            descriptor, self._descriptor, self._size = self._descriptor, None, 0
            if descriptor is not None:
                os.close(descriptor)

    def _open_afresh(self) -> int:
        path = self.path
        with suppress(FileNotFoundError):
            if os.path.getsize(path):
                self._rotated_at = max(self._rotated_at + 1, time.time_ns() // 10**6)
                while os.path.lexists(f"{path}.{self._rotated_at}"):
                    self._rotated_at += 1
                os.rename(path, f"{path}.{self._rotated_at}")
        return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o644)


class ThriftWriter:
    """Appends to `<directory>/<topic>_<pid>.log`, and rotates it to `<that name>.<epoch ms>`.

    Threads may share a writer. After a fork, the child writes a file of its own.
    """

    def __init__(self, directory: str | os.PathLike[str], topic: str, *, max_bytes: int = _MAX_BYTES) -> None:
        if not topic or topic.startswith(".") or os.sep in topic:
            raise ValueError(f"{topic!r} cannot start the name of a log file")
        os.makedirs(directory, exist_ok=True)
        stem = os.path.join(os.path.realpath(directory), topic)
        self._log = _logs.setdefault(stem, _Log(stem))
        self._max_bytes = max_bytes

    @property
    def path(self) -> str:
        return self._log.path

    def write(
        self, message: bytes | str, key: bytes | str | None = None, *, nanos: int | None = None
    ) -> None:
        """The record is with the operating system when this returns. Raises OSError if it is not."""
        payload = message if type(message) is bytes else _as_bytes(message)
        key = key if key is None or type(key) is bytes else _as_bytes(key)
        frame = encode_frame(payload, key, time.time_ns() if nanos is None else nanos, zlib.crc32(payload))
        self._log.append(frame, self._max_bytes)

    def close(self) -> None:
        """A later write starts a new file."""
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class ThriftHandler(logging.Handler):
    """Writes each formatted record. `extra={"key": ...}` gives it a key."""

    def __init__(self, directory: str | os.PathLike[str], topic: str, *, max_bytes: int = _MAX_BYTES) -> None:
        self.writer = ThriftWriter(directory, topic, max_bytes=max_bytes)
        super().__init__()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            key = getattr(record, "key", None)
            key = key if key is None or isinstance(key, bytes) else str(key)
            self.writer.write(self.format(record), key, nanos=int(record.created * 1e9))
        except Exception:  # logging must not stop the application
            self.handleError(record)

    def close(self) -> None:
        self.writer.close()
        super().close()


def _as_bytes(value: bytes | str) -> bytes:
    return value.encode("utf-8", "backslashreplace") if isinstance(value, str) else bytes(memoryview(value))


def _leave_parent_files() -> None:
    """A thread that held a lock at the fork does not exist in the child."""
    for log in _logs.values():
        log.lock = threading.RLock()
        log.close()


_logs: dict[str, _Log] = {}  # by the start of their paths
os.register_at_fork(after_in_child=_leave_parent_files)
