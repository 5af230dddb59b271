"""Read the wanted lines of one file, or of a piece of one, in the file's own order."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

from msgspec import Struct

from agent.archive.finding import Period
from agent.archive.matching import Terms, matcher_for
from agent.archive.storage import Entry, remote_errors
from agent.formats.boom.columns import Columns, decode_records
from agent.formats.boom.reader import BoomError, Header, inflate, next_block, read_header

_READ_BYTES = 1 << 20
_HEADER_READ_BYTES = 1 << 12


class Query(Struct, frozen=True):
    period: Period = Period()
    terms: Terms | None = None


class Piece(Struct, frozen=True):
    """The blocks of a file that start from `start` and before `stop`."""

    file: Entry
    start: int = 0
    stop: int | None = None

    @property
    def size(self) -> int:
        return max(self.stop or self.file.size, 0) - self.start

    def covers(self, offset: int) -> bool:
        return self.stop is None or offset < self.stop


class _Window:
    """The part of a file that is in memory, and a place in it."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        # Room for a large read costs more than all the rest of a small file.
        self._read_bytes = min(_READ_BYTES, size + _HEADER_READ_BYTES) if size > 0 else _READ_BYTES
        self.data, self.at, self._start = b"", 0, 0

    @property
    def offset(self) -> int:
        return self._start + self.at

    def extend(self, size: int = 0) -> bool:
        rest = self.data[self.at :]
        more = self._file.read(max(size or self._read_bytes, len(rest)))
        self.data, self.at, self._start = rest + more, 0, self.offset
        return bool(more)

    def seek(self, offset: int) -> None:
        self._file.seek(offset)
        self.data, self.at, self._start = b"", 0, offset

    def move_past(self, marker: bytes, piece: Piece) -> bool:
        while (found := self.data.find(marker, self.at)) < 0:
            self.at = max(self.at, len(self.data) - len(marker))
            if not piece.covers(self.offset) or not self.extend():
                return False
        self.at = found + len(marker)
        return True


def scan(piece: Piece, query: Query) -> Iterator[Columns | str]:
    """Gives the wanted lines of each block, and a message for each thing that could not be read.

    It shares nothing with other scans, and its arguments can be pickled.
    """
    try:
        with remote_errors(piece.file.url), piece.file.open() as file:
            for found in _scan(_Window(file, piece.file.size), piece, query):
                yield f"{piece.file.label}: {found}" if isinstance(found, str) else found
    except OSError as error:
        yield f"{piece.file.label}: {error.strerror or error}"


def _scan(window: _Window, piece: Piece, query: Query) -> Iterator[Columns | str]:
    try:
        header = _header(window)
    except BoomError as error:
        if not piece.start:
            yield f"at offset 0: {error}"
        return
    window.at = header.size
    if piece.start > header.size:
        window.seek(piece.start - len(header.sync))
        if not window.move_past(header.sync, piece):
            return
    while piece.covers(offset := window.offset):
        block = None
        try:
            while not (block := next_block(window.data, window.at, header)):
                if not window.extend():
                    if not window.data:
                        return
                    raise BoomError("the file ends inside a block")
            window.at = block.end
            yield from _wanted(inflate(window.data, block, header), block.records, header, query, offset)
        except BoomError as error:
            yield f"at offset {offset}: {error}"
            if not block and not window.move_past(header.sync, piece):
                return


def _header(window: _Window) -> Header:
    while not (header := read_header(window.data)):
        if not window.extend(_HEADER_READ_BYTES):
            raise BoomError("the file ends inside its header")
    return header


def _wanted(data: bytes, records: int, header: Header, query: Query, offset: int) -> Iterator[Columns | str]:
    matcher = matcher_for(query.terms) if query.terms else None
    if matcher and not matcher.may_match(data):
        return
    columns = decode_records(data, records, header.schema)
    rows = _rows_within(query.period, columns.timestamps)
    if matcher:
        rows, undecided = matcher.select(columns.messages, rows)
        if undecided:
            yield f"at offset {offset}: the pattern takes too many steps on {undecided} of the block's lines"
    if rows:
        yield columns if len(rows) == len(columns) else columns.take(rows)


def _rows_within(period: Period, timestamps: list[int]) -> Sequence[int]:
    rows: Sequence[int] = range(len(timestamps))
    if (since := period.since) is not None:
        rows = [row for row in rows if timestamps[row] >= since]
    if (until := period.until) is not None:
        rows = [row for row in rows if timestamps[row] < until]
    return rows
