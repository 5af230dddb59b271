"""Tally all of the input, on this machine's cores or on Spark."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from agent.archive import scanning
from agent.archive.search import PIECE_BYTES, shares_of, spread
from agent.archive.stats.inputs import FilePieces, Input, Reading
from agent.archive.stats.job import Job, Piece
from agent.archive.stats.tally import Tally, merge, tally_piece

_LARGEST_UNIT, _BYTES_PER_UNIT = 4, 64 << 20

Work = Callable[[list[scanning.Piece]], tuple[int, Tally]]
Engine = Callable[[Work, Sequence[Input]], Iterator[tuple[int, Tally]]]


def on_cores(jobs: int) -> Engine:
    return partial(spread, jobs=jobs)


def on_spark(master: str | None) -> Engine:
    from agent.archive.spark import spread_on_spark

    return lambda work, files: spread_on_spark(work, shares_of(files), master)


def tally_files(
    job: Job, files: Sequence[Input], reading: Reading, engine: Engine, advance: Callable[[int], None]
) -> Tally:
    """`advance` is told the bytes of each share that is done."""
    total = Tally()
    # Each share costs a merge of all its partitions, so a large input is cut in units of several bytes.
    unit = min(_LARGEST_UNIT, 1 + sum(file.real_size for file in files) // _BYTES_PER_UNIT)
    scaled = [replace(file, size=file.size // unit) if file.size > PIECE_BYTES else file for file in files]
    for size, tally in engine(partial(_tally_share, job, reading, unit), scaled):
        merge(job, total, tally)
        advance(size)
    return total


def pieces_in_order(files: Sequence[Input], reading: Reading) -> Iterator[Piece]:
    """For writing out the records that pass. A SequenceFile's own piece keeps its entries whole."""
    from agent.archive.stats.coansys import SequenceFilePiece

    for file in files:
        is_entries = file.format == "sequencefile"
        yield SequenceFilePiece(file) if is_entries else FilePieces([scanning.Piece(file)], reading)


def _tally_share(job: Job, reading: Reading, unit: int, share: list[scanning.Piece]) -> tuple[int, Tally]:
    pieces = FilePieces(
        [scanning.Piece(each.file, each.start * unit, each.stop and each.stop * unit) for each in share],
        reading,
    )
    return pieces.size, tally_piece(job, pieces)
