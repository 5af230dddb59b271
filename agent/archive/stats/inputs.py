"""Read pieces of input files, whatever their format."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from agent.archive import scanning
from agent.archive.stats import streams
from agent.archive.stats.fields import StreamFields, json_columns
from agent.archive.stats.job import Problems, Records
from agent.archive.stats.lines import JsonLines, blocks_of, frames_of
from agent.archive.storage import Entry, remote_errors
from agent.config.schema import StreamConfig
from agent.formats.charsets import Transcoded
from agent.formats.framing import Framer
from agent.formats.lines import Lines

if TYPE_CHECKING:
    from agent.formats.omniture.schema import Schema

MAX_LINE_BYTES = 1 << 20


class Reading(Struct, frozen=True):
    """How to read."""

    format: str | None = None  # otherwise each file's start or name tells
    stream: StreamConfig | None = None  # makes fields of text and of Boom's messages
    stream_name: str = "stats"
    schema: "Schema | None" = None  # of Omniture feeds
    charset: str | None = None


class Input(Entry, frozen=True):
    format: str = ""
    charset: str = "utf-8"


class FilePieces(Struct, frozen=True):
    """One process's share of the input."""

    pieces: list[scanning.Piece]  # of Inputs
    reading: Reading

    def batches(self, keys: Sequence[str], problems: Problems) -> Iterator[Records]:
        reading = self.reading
        fields = StreamFields(reading.stream_name, reading.stream, keys) if reading.stream else None
        for piece in self.pieces:
            file = _input(piece)
            try:
                if file.format == "boom":
                    yield from _boom(piece, keys, fields, problems)
                elif file.format == "omniture" and fields:
                    yield from streams.feed_records(file, reading.schema, fields, problems)
                elif file.format == "omniture":
                    yield from _omniture(file, reading, keys, problems)
                elif file.format == "framed" and fields:
                    yield from streams.framed_records(file, fields, problems)
                elif file.format == "sequencefile":
                    yield from _sequencefile(file, keys, problems)
                else:
                    yield from self._text(piece, keys, fields, problems)
            except OSError as error:
                problems.add(f"{file.label}: {error.strerror or error}")
        for note, count in fields.faults().items() if fields else ():
            problems.add(note, count)

    def _text(
        self, piece: scanning.Piece, keys: Sequence[str], fields: StreamFields | None, problems: Problems
    ) -> Iterator[Records]:
        file, stream = _input(piece), self.reading.stream
        label, limit = file.label, stream.max_record_bytes if stream else MAX_LINE_BYTES
        framer: Framer = JsonLines()
        if stream:
            from agent.sources.rules import Rules

            framer = Rules(self.reading.stream_name, stream).framer(file.charset)
        elif file.charset != "utf-8":
            framer = Transcoded(Lines(), file.charset)
        with remote_errors(file.url), file.open() as opened:
            blocks = blocks_of(opened, piece)
            for start, frames in frames_of(blocks, framer, limit, label, problems):
                if not (records := frames.records):
                    continue
                if not start:
                    records[0] = records[0].removeprefix(codecs.BOM_UTF8)
                offsets = _Offsets(start, frames.starts, label, problems)
                if fields:
                    yield fields.columns(label, records, offsets.all)
                else:
                    yield json_columns(records, keys, offsets.report)


class _Offsets:
    """Worked out only when they are needed."""

    def __init__(
        self, base: int, starts: Callable[[], Sequence[int]], label: str, problems: Problems
    ) -> None:
        self._base, self._starts, self._label, self._problems = base, starts, label, problems
        self._known: list[int] = []

    def all(self) -> list[int]:
        self._known = self._known or [self._base + start for start in self._starts()]
        return self._known

    def report(self, row: int, reason: str) -> None:
        self._problems.add(f"{self._label}: at offset {self.all()[row]}: {reason}")


def _input(piece: scanning.Piece) -> Input:
    assert isinstance(piece.file, Input)
    return piece.file


def _boom(
    piece: scanning.Piece, keys: Sequence[str], fields: StreamFields | None, problems: Problems
) -> Iterator[Records]:
    for found in scanning.scan(piece, scanning.Query()):
        if isinstance(found, str):
            problems.add(found)
            continue
        own: dict[str, Sequence[Any]] = {
            "timestamp": found.timestamps,
            "message": found.messages,
            "event_id": found.event_ids,
            "create_time": found.create_times,
            "block_number": found.block_numbers,
            "line_number": found.line_numbers,
        }
        if fields:
            yield fields.columns(piece.file.label, found.messages, found.line_numbers.copy, own)
        else:
            yield Records(len(found), {key: own.get(key) or [None] * len(found) for key in keys})


def _omniture(file: Input, reading: Reading, keys: Sequence[str], problems: Problems) -> Iterator[Records]:
    from agent.archive.omniture import read_feed
    from agent.formats.omniture.rows import CHARSET

    def report(where: str, cause: str) -> None:
        problems.add(f"{where}: {cause}")

    charset = reading.charset or CHARSET
    for columns in read_feed(file, schema=reading.schema, charset=charset, wanted=keys, problems=report):
        yield Records(len(next(iter(columns.values()))), columns)


def _sequencefile(file: Input, keys: Sequence[str], problems: Problems) -> Iterator[Records]:
    from agent.archive.stats.coansys import SequenceFilePiece

    return SequenceFilePiece(file).batches(keys, problems)
