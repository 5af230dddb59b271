"""CoAnSys's SequenceFiles as input and as results."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from hashlib import md5
from itertools import compress
from typing import Any, BinaryIO
from uuid import UUID

from msgspec import Struct

from agent.archive.stats.coansys_job import JobFile, load_job
from agent.archive.stats.job import Group, Job, Number, Piece, Problems, Records, Row
from agent.archive.stats.plan import plan_for
from agent.archive.stats.values import as_text
from agent.archive.storage import Entry, remote_errors, without_secrets
from agent.formats.coansys import InputEntry, MessageError, SelectedStatistics, Statistics, decode_entry
from agent.formats.sequencefile import SequenceFileError, read_values, write_records
from agent.model import ConfigError, RunError
from agent.trouble import describe

__all__ = ["JobFile", "SequenceFilePiece", "check_outputs", "load_job", "write_groups", "write_phases"]

_BATCH_BYTES = 256 << 10
_NO_LIMIT = 2**31 - 1

Record = tuple[str, bytes]


class SequenceFilePiece(Struct, frozen=True):
    """A whole file of InputEntry messages."""

    entry: Entry

    def batches(self, keys: Sequence[str], problems: Problems) -> Iterator[Records]:
        return (records for _, records in self.with_messages(keys, problems))

    def with_messages(self, keys: Sequence[str], problems: Problems) -> Iterator[tuple[list[bytes], Records]]:
        messages: list[bytes] = []
        rows: list[dict[str, str]] = []
        size = 0
        for number, message in enumerate(self._messages(problems), 1):
            try:
                rows.append(dict(reversed(decode_entry(message).fields)))  # a key's first value counts
            except MessageError as error:
                problems.add(f"{self.entry.label}: record {number} is no InputEntry: {error}")
                continue
            messages.append(message)
            if (size := size + len(message)) >= _BATCH_BYTES:
                yield messages, _records(rows, keys)
                messages, rows, size = [], [], 0
        if rows:
            yield messages, _records(rows, keys)

    def _messages(self, problems: Problems) -> Iterator[bytes]:
        def read(size: int) -> bytes:
            with remote_errors(self.entry.url):
                return file.read(size)

        try:
            with remote_errors(self.entry.url):
                file = self.entry.open()
            with file:
                yield from read_values(read if self.entry.url else file.read)
        except SequenceFileError as error:
            problems.add(f"{self.entry.label}: {error}")
        except OSError as error:
            problems.add(f"{self.entry.label}: {describe(error)}")


def write_groups(job: Job, groups: Iterable[Group], out: BinaryIO) -> None:
    """A SequenceFile of SelectedStatistics."""
    out.writelines(write_records(_selected(job, groups), os.urandom(16)))


def check_outputs(file: JobFile, inputs: Sequence[str] = ()) -> None:
    """To be called before the work. Results go only into new or empty directories, outside of the input."""
    taken = {_address(place): "the input" for place in inputs or filter(None, [file.input])}
    for key, place in file.outputs.items():
        address, label = _address(place), without_secrets(place)
        for other, owner in taken.items():
            if address.startswith(other) or other.startswith(address):
                raise ConfigError(f"{key}: {label} overlaps {owner}; give it a directory of its own")
        taken[address] = key
        files, path = _locate(place)
        try:
            with remote_errors(place):
                is_used = files.exists(path) and (not files.isdir(path) or files.ls(path))
        except OSError as error:
            raise RunError(f"{key}: {label}: {error}") from None
        if is_used:
            raise ConfigError(
                f"{key}: {label} exists and is not an empty directory; remove it or name another"
            )


def write_phases(
    file: JobFile,
    pieces: Iterable[Piece],
    rows: Iterable[Row],
    groups: Iterable[Group],
    is_whole: bool = True,
) -> None:
    """`filteredInput` reads the pieces again. Results of input that was not all read get no _SUCCESS."""
    now = time.time_ns() // 1_000_000
    results = {
        "filteredInput": _filtered(file.job, pieces, is_whole),
        "allStatistics": ((_row_key(row), _statistics(row, now).encode()) for row in rows),
        "aggregatedStatistics": _selected(file.job, groups),
    }
    for key, place in file.outputs.items():
        try:
            _store(place, results[key], is_whole)
        except OSError as error:
            raise RunError(f"{key}: {without_secrets(place)}: {describe(error)}") from None


def java_double(number: Number) -> str:
    """As Double.toString writes it."""
    number = float(number)
    exact = Decimal(repr(number))
    if not exact.is_finite():
        return str(exact)
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    first, *rest = exact.normalize().as_tuple().digits
    return f"{'-' * (number < 0)}{first}.{''.join(map(str, rest)) or 0}E{exact.adjusted()}"


def _records(rows: list[dict[str, str]], keys: Sequence[str]) -> Records:
    return Records(len(rows), {key: [row.get(key) for row in rows] for key in keys})


def _filtered(job: Job, pieces: Iterable[Piece], was_whole: bool) -> Iterator[Record]:
    problems = Problems()
    for piece in pieces:
        yield from (("", message) for message in _passing(job, piece, problems))
    if was_whole and problems.count:
        raise RunError(f"filteredInput: the input could not be read again: {problems.examples[0]}")


def _passing(job: Job, piece: Piece, problems: Problems) -> Iterator[bytes]:
    plan = plan_for(job)
    if isinstance(piece, SequenceFilePiece):
        for messages, records in piece.with_messages(plan.keys, problems):
            yield from compress(messages, plan.passes(records))
        return
    for records in piece.batches(plan.keys, problems):
        for row in compress(range(records.count), plan.passes(records)):
            values = [(key, records.columns[key][row]) for key in plan.keys]
            yield InputEntry(
                "", [(key, as_text(value)) for key, value in values if value is not None]
            ).encode()


def _row_key(row: Row) -> str:
    text = "".join(f"{name}:{value};" for name, value in sorted(row.partition))
    return str(UUID(bytes=md5(text.encode(errors="replace"), usedforsecurity=False).digest(), version=3))


def _statistics(row: Row, now: int) -> Statistics:
    values = [(name, java_double(value)) for name, value in row.statistics.items() if value is not None]
    return Statistics(now, sorted(row.partition), sorted(values))


def _selected(job: Job, groups: Iterable[Group]) -> Iterator[Record]:
    now = time.time_ns() // 1_000_000
    order, limit = "DESC" if job.descending else "ASC", _NO_LIMIT if job.limit is None else job.limit
    for group in groups:
        fixed, rows = sorted(group.fixed), [_statistics(row, now) for row in group.rows]
        message = SelectedStatistics(job.sort_stat or "", order, min(limit, _NO_LIMIT), fixed, rows)
        yield "".join(f"{name}={value}" for name, value in fixed), message.encode()


def _locate(place: str) -> tuple[Any, str]:
    from fsspec.core import url_to_fs

    try:
        with remote_errors(place):
            files, path = url_to_fs(place if "://" in place else os.path.abspath(place))
    except OSError as error:
        raise ConfigError(f"{without_secrets(place)}: {error}") from None
    return files, path.rstrip("/") or "/"


def _address(place: str) -> str:
    files, path = _locate(place)
    return (os.path.realpath(path) if "file" in files.protocol else files.unstrip_protocol(path)) + "/"


def _store(place: str, records: Iterable[Record], is_whole: bool) -> None:
    files, path = _locate(place)
    # Hadoop and we pass over names that start with "_", so a half-written file is never taken for a result.
    unfinished, part = f"{path}/_part-{os.urandom(8).hex()}", f"{path}/part-r-00000"
    with remote_errors(place if "://" in place else ""):
        files.makedirs(path, exist_ok=True)
        with files.open(unfinished, "wb") as out:
            for piece in write_records(records, os.urandom(16)):
                out.write(piece)
        if files.exists(part):
            raise OSError(f"part-r-00000 appeared meanwhile; this run's is {os.path.basename(unfinished)}")
        files.mv(unfinished, part)
        if is_whole:
            files.touch(f"{path}/_SUCCESS")
