"""The records of a text file, or of the lines that start in a range of one."""

from collections.abc import Iterator
from functools import partial
from io import BytesIO
from itertools import accumulate
from typing import BinaryIO

from agent.archive.scanning import Piece
from agent.archive.stats.job import Problems
from agent.formats.compression import MAGIC_BYTES, compression_of
from agent.formats.framing import Ending, Framer, Frames
from agent.formats.lines import Lines
from agent.sources.files.archives import Archive

_READ_BYTES = 256 << 10
_TAIL_BYTES = 4 << 10


class JsonLines(Lines):
    """Leaves the line ends on, since JSON ignores them and this way of cutting is four times as fast."""

    def frame(self, data: bytes, ending: Ending) -> Frames:
        lines, consumed = BytesIO(data).readlines(), data.rfind(b"\n") + 1
        if consumed < len(data) and ending is not Ending.FINAL:
            lines.pop()
        return Frames(lines, consumed, lambda: list(accumulate(map(len, lines), initial=0))[:-1])


def blocks_of(file: BinaryIO, piece: Piece) -> Iterator[tuple[int, bytes]]:
    """The bytes of the piece's lines, each block with its offset. A compressed file is one piece."""
    if piece.start:
        at = piece.start - 1
        file.seek(at)
        for block in _rest_of_line(file):
            if not piece.covers(at := at + len(block)):
                return
        file.seek(at)
        block = b"\n"
    else:
        at, block = 0, file.read(MAGIC_BYTES)
        if compression := compression_of(block):
            yield from _inflated(file, Archive(compression))
            return
        yield at, block
        at = len(block)
    while piece.covers(at):
        size = _READ_BYTES if piece.stop is None else min(_READ_BYTES, piece.stop - at)
        if not (block := file.read(size)):
            return
        yield at, block
        at += len(block)
    for rest in () if block.endswith(b"\n") else _rest_of_line(file):
        yield at, rest
        at += len(rest)


def _rest_of_line(file: BinaryIO) -> Iterator[bytes]:
    for block in iter(partial(file.read, _TAIL_BYTES), b""):
        head, newline, _ = block.partition(b"\n")
        yield head + newline
        if newline:
            return


def _inflated(file: BinaryIO, archive: Archive) -> Iterator[tuple[int, bytes]]:
    def read(offset: int, size: int) -> bytes:
        file.seek(offset)
        return file.read(size)

    at = 0
    while block := archive.read(read, at, _READ_BYTES):
        yield at, block
        at += len(block)
    if archive.damage:
        raise OSError(archive.damage)


def frames_of(
    blocks: Iterator[tuple[int, bytes]], framer: Framer, limit: int, label: str, problems: Problems
) -> Iterator[tuple[int, Frames]]:
    """Each with the offset that its starts count from. Records over `limit` bytes are reported."""

    def refuse(offset: int) -> None:
        problems.add(f"{label}: at offset {offset}: the record is over {limit} bytes")

    def frame(ending: Ending) -> Frames:
        frames = framer.frame(pending, ending)
        if len(pending) <= limit or max(map(len, frames.records), default=0) <= limit:
            return frames
        kept = {}
        for offset, record in zip(frames.starts(), frames.records):
            if len(record) > limit:
                refuse(start + offset)
            else:
                kept[offset] = record
        return Frames(list(kept.values()), frames.consumed, list(kept).copy)

    pending, start, skipping = b"", 0, False
    for at, block in blocks:
        start, pending = at - len(pending), pending + block
        if skipping:
            length, ended = framer.end_of_record(pending)
            start, pending, skipping = start + length, pending[length:], not ended
            if skipping:
                pending = pending[-limit:]
                continue
        yield start, (frames := frame(Ending.OPEN))
        start, pending = start + frames.consumed, pending[frames.consumed :]
        if skipping := len(pending) > limit + _READ_BYTES:
            refuse(start)
    if pending and not skipping:
        yield start, frame(Ending.FINAL)
