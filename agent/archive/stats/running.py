"""Tally all of the input, on this machine's cores or on Spark."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from agent.archive import scanning
from agent.archive.search import PIECE_BYTES, shares_of, spread
from agent.archive.stats.inputs import FilePieces, Input, Reading
from agent.archive.stats.job import Job, Piece
from agent.archive.stats.tally import Tally, merge, tally_piece

# Each share costs a merge of all its partitions, so a large input is cut more coarsely.
_SHARES_WANTED, _LARGEST_SHARE = 16, 16 << 20

Work = Callable[[list[scanning.Piece]], tuple[int, Tally]]
Engine = Callable[[Work, list[list[scanning.Piece]]], Iterator[tuple[int, Tally]]]


def on_cores(jobs: int) -> Engine:
    return partial(spread, jobs=jobs)


def on_spark(master: str | None) -> Engine:
    from agent.archive.spark import spread_on_spark

    return partial(spread_on_spark, master=master)


def tally_files(
    job: Job, files: Sequence[Input], reading: Reading, engine: Engine, advance: Callable[[int], None]
) -> Tally:
    """`advance` is told the bytes of each share that is done."""
    total = Tally()
    share_bytes = min(_LARGEST_SHARE, max(PIECE_BYTES, sum(file.size for file in files) // _SHARES_WANTED))
    for size, tally in engine(partial(_tally_share, job, reading), shares_of(files, share_bytes)):
        merge(job, total, tally)
        advance(size)
    return total


def pieces_in_order(files: Sequence[Input], reading: Reading) -> Iterator[Piece]:
    """For writing out the records that pass. A SequenceFile's own piece keeps its entries whole."""
    from agent.archive.stats.coansys import SequenceFilePiece

    for file in files:
        is_entries = file.format == "sequencefile"
        yield SequenceFilePiece(file) if is_entries else FilePieces([scanning.Piece(file)], reading)


def _tally_share(job: Job, reading: Reading, share: list[scanning.Piece]) -> tuple[int, Tally]:
    return sum(piece.size for piece in share), tally_piece(job, FilePieces(share, reading))
