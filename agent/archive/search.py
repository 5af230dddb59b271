"""Spread scans over processes, and gather what they find."""

import os
import signal
import threading
from collections.abc import Callable, Generator, Iterable
from functools import partial
from typing import TypeVar

from msgspec import Struct

from agent.archive.scanning import Piece, Query, scan
from agent.archive.sorting import Run, RunWriter
from agent.archive.storage import Entry
from agent.formats.boom.columns import Columns
from agent.model import RunError

T = TypeVar("T")
Render = Callable[[Columns], list[bytes]]

PIECE_BYTES = 4 << 20
_OPENING_BYTES = 16 << 10  # opening a file takes about as long as scanning this much


class Findings(Struct):
    count: int = 0
    runs: list[Run] = []
    problems: list[str] = []

    def add(self, other: "Findings") -> None:
        self.count += other.count
        self.runs += other.runs
        self.problems += other.problems


def search(
    shares: list[list[Piece]], query: Query, render: Render | None, scratch: str, jobs: int
) -> Generator[Findings, None, None]:
    """Leaves each share's lines as sorted runs in `scratch`. Without `render` they are only counted."""
    return spread(partial(search_pieces, query=query, render=render, scratch=scratch), shares, jobs)


def search_pieces(pieces: Iterable[Piece], query: Query, render: Render | None, scratch: str) -> Findings:
    findings, writer = Findings(), RunWriter(scratch)
    for piece in pieces:
        for found in scan(piece, query):
            if isinstance(found, str):
                findings.problems.append(found)
                continue
            findings.count += len(found)
            if render:
                key = found.timestamps, found.create_times, found.block_numbers, found.line_numbers
                writer.add((*key, render(found)))
    findings.runs = writer.flush()
    return findings


def spread(
    work: Callable[[list[Piece]], T], shares: list[list[Piece]], jobs: int
) -> Generator[T, None, None]:
    """Calls `work` on each share, in up to `jobs` processes. The results come in order."""
    if jobs == 1 or len(shares) < 2:
        yield from map(work, shares)
        return
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    # The connections and threads of a remote file system do not survive a fork.
    context = multiprocessing.get_context(
        "spawn" if any(piece.file.url for share in shares for piece in share) else "fork"
    )
    pool = ProcessPoolExecutor(min(jobs, len(shares)), context, _start_worker)
    try:
        yield from pool.map(work, shares)
    except BrokenExecutor:
        raise RunError("a scanning process was killed") from None
    finally:
        pool.shutdown(cancel_futures=True)


def shares_of(files: Iterable[Entry], size: int | None = None) -> list[list[Piece]]:
    """Each has about `size` bytes, or a file that cannot be cut."""
    size = size or PIECE_BYTES
    shares: list[list[Piece]] = []
    room = 0
    for file in files:
        starts = range(0, max(file.size, 1), size) if file.can_be_cut else [0]
        for start, stop in zip(starts, [*starts[1:], None]):
            if room <= 0:
                shares.append([])
                room = size
            shares[-1].append(piece := Piece(file, start, stop))
            room -= piece.size + _OPENING_BYTES
    return shares


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
