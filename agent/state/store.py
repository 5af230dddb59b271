"""The watermark database."""

import fcntl
import json
import logging
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any, TypeVar

import msgspec

from agent.model import RunError
from agent.state.audit import FileWitness
from agent.state.disk import sync_directory
from agent.trouble import Troubles, describe

log = logging.getLogger("tailrace")

T = TypeVar("T")

FORMAT_VERSION = 1
DATABASE_NAME = "watermarks.db"
_SCHEMA = "CREATE TABLE records (kind TEXT, key TEXT, body BLOB, crc INTEGER, PRIMARY KEY (kind, key))"
# In place, since REPLACE would move the row and rewrite its entry in the index.
_SAVE = (
    "INSERT INTO records VALUES (?, ?, ?, ?) "
    "ON CONFLICT (kind, key) DO UPDATE SET body = excluded.body, crc = excluded.crc"
)
_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR}


class Damaged(Exception):
    pass


class _Recovery(msgspec.Struct):
    """Present from the loss of a database until every stream has started afresh."""

    at: float


class Store:
    """Records by type and key. `put` only notes a change: the record is saved as it is at `commit`.

    Without a directory nothing is kept.
    """

    def __init__(self, directory: str | None) -> None:
        self.directory = directory
        self.troubles = Troubles()
        self.witness: FileWitness | None = None
        self.before_commit: list[Callable[[], None]] = []  # what they put is saved with the rest
        self._changed: dict[tuple[str, str], Any] = {}
        self._database: sqlite3.Connection | None = None
        if directory is None:
            return
        try:
            os.makedirs(directory, mode=0o700, exist_ok=True)
            self._lock = _lock(directory)
            self._open(os.path.join(directory, DATABASE_NAME))
        except (OSError, sqlite3.Error) as error:
            raise RunError(f"cannot use the state directory {directory}: {describe(error)}") from None

    def _open(self, path: str) -> None:
        if not os.path.exists(path):
            _create(path, [])
        try:
            read_rows(path)
        except Damaged as damage:
            aside = f"{path}.damaged-{int(time.time())}"
            log.error("%s is damaged (%s); kept as %s, and every file is read again", path, damage, aside)
            with suppress(FileExistsError):
                os.link(path, aside)  # not a rename: a crash now must not look like a first start
            _create(path, [_row("_Recovery", "", _Recovery(time.time()))])
        self._database = sqlite3.connect(path)
        self._database.execute("PRAGMA cache_size = -512")
        # A container's open record is saved as it was read, unredacted, and must not linger in free pages.
        self._database.execute("PRAGMA secure_delete = ON")

    @property
    def recovering(self) -> bool:
        return any(self.load(_Recovery))

    def load(self, kind: type[T]) -> Iterator[T]:
        if not self._database:
            return iter(())
        self.commit()
        rows = self._database.execute("SELECT kind, body FROM records WHERE kind = ?", [kind.__name__])
        return decode_rows(rows.fetchall(), kind)

    def started(self) -> None:
        """Every stream has made its first scan. What they found must outlive even a damaged journal."""
        self.delete(_Recovery, "")
        if self.commit(durable=True) and self._database:
            with suppress(sqlite3.Error):
                self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def put(self, key: str, record: msgspec.Struct) -> None:
        self._changed[type(record).__name__, key] = record

    def delete(self, kind: type, key: str) -> None:
        self._changed[kind.__name__, key] = None

    def changed(self, kind: type[T]) -> list[T]:
        return [record for record in self._changed.values() if type(record) is kind]

    def commit(self, *, durable: bool = False) -> bool:
        """Save all changes or none. Unless `durable`, a power cut may undo the latest commits."""
        for call in self.before_commit:
            call()
        if self._database and self._changed:
            saved = (_row(*key, record) for key, record in self._changed.items() if record is not None)
            deleted = [key for key, record in self._changed.items() if record is None]
            subject = f"saving watermarks in {self.directory}"
            try:
                self._database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                with self._database:
                    self._database.executemany(_SAVE, saved)
                    self._database.executemany("DELETE FROM records WHERE kind = ? AND key = ?", deleted)
            except sqlite3.Error as error:
                self.troubles.report(subject, f"{error}; a restart now would repeat records")
                return False
            self.troubles.resolve(subject)
        self._changed.clear()
        return True

    def close(self) -> None:
        if self._database:
            self._database.close()
            os.close(self._lock)
            self._database = None


def read_rows(path: str) -> list[tuple[str, bytes]]:
    try:
        with closing(sqlite3.connect(path)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise RunError(f"{path} has format version {version}; it needs a newer Tailrace")
            if not version or database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise Damaged("it fails SQLite's check" if version else "it is empty")
            rows = database.execute("SELECT kind, body, crc FROM records").fetchall()
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE:
            raise Damaged(error) from None
        raise
    if any(not isinstance(body, bytes) or zlib.crc32(body) != crc for _, body, crc in rows):
        raise Damaged("a checksum is wrong")
    return [(kind, body) for kind, body, _ in rows]


def decode_rows(rows: list[tuple[str, bytes]], kind: type[T]) -> Iterator[T]:
    return (msgspec.convert(json.loads(body), kind) for name, body in rows if name == kind.__name__)


def _row(kind: str, key: str, record: msgspec.Struct) -> tuple[str, str, bytes, int]:
    try:
        body = msgspec.json.encode(record)
    except UnicodeEncodeError:  # a file name that is not UTF-8: only this slower way keeps its surrogates
        body = json.dumps(msgspec.to_builtins(record)).encode()
    return kind, key, body, zlib.crc32(body)


def _create(path: str, rows: list[tuple[str, str, bytes, int]]) -> None:
    """Appears whole, so that an empty database can only be a damaged one."""
    draft = f"{path}.new"
    for leftover in draft, f"{draft}-journal", f"{path}-wal", f"{path}-shm":
        with suppress(FileNotFoundError):
            os.unlink(leftover)
    os.close(os.open(draft, os.O_CREAT | os.O_WRONLY, 0o600))
    with closing(sqlite3.connect(draft)) as database:
        with database:
            database.execute(_SCHEMA)
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            database.executemany("INSERT INTO records VALUES (?, ?, ?, ?)", rows)
        database.execute("PRAGMA journal_mode = WAL")
    os.replace(draft, path)
    sync_directory(os.path.dirname(path))


def _lock(directory: str) -> int:
    descriptor = os.open(os.path.join(directory, "lock"), os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        holder = os.read(descriptor, 20).decode(errors="replace")
        os.close(descriptor)
        raise RunError(f"another agent (process {holder}) is using the state directory {directory}") from None
    with suppress(OSError):  # a full disk must not stop the start
        os.ftruncate(descriptor, 0)
        os.write(descriptor, b"%d" % os.getpid())
    return descriptor
