"""The audit's rows in the watermark database."""

from collections.abc import Iterable
from typing import Protocol

from msgspec import Struct

from agent.state.records import FileRecord


class FileWitness(Protocol):
    """What an audit is told of files."""

    def note_lanes(self, record: FileRecord) -> None: ...
    def lost(self, record: FileRecord, lanes: Iterable[str], start: int, end: int, cause: str) -> None: ...
    def ended(self, record: FileRecord) -> None: ...


class AuditGroup(Struct):
    """Entries saved by one commit, and not yet sent."""

    number: int
    lines: str
    since: float
    until: float
    entries: int
    losses: int


class AuditedFile(Struct):
    """The lanes whose first offset in a file has been declared."""

    id: str
    lanes: list[str]
