"""Spread scans over processes, and gather what they find."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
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


def search(files: Sequence[Entry], query: Query, render: Render | None, scratch: str, jobs: int) -> Findings:
    """Leaves the rendered lines as sorted runs in `scratch`. Without `render` they are only counted."""
    total = Findings()
    for found in spread(partial(search_pieces, query=query, render=render, scratch=scratch), files, jobs):
        total.add(found)
    return total


def search_pieces(pieces: Iterable[Piece], query: Query, render: Render | None, scratch: str) -> Findings:
    findings, writer = Findings(), RunWriter(scratch)
    for piece in pieces:
        for found in scan(piece, query):
            if isinstance(found, str):
                findings.problems.append(found)
                continue
            findings.count += len(found)
            if render:
                texts = render(found)
                key = found.timestamps, found.create_times, found.block_numbers, found.line_numbers
                writer.add(zip(*key, texts), texts)
    findings.runs = writer.flush()
    return findings


def spread(work: Callable[[list[Piece]], T], files: Sequence[Entry], jobs: int) -> Iterator[T]:
    """Calls `work` on shares of about equal size, in up to `jobs` processes."""
    shares = list(shares_of(files))
    if jobs == 1 or len(shares) < 2:
        yield from map(work, shares)
        return
    # The connections and threads of a remote file system do not survive a fork.
    context = multiprocessing.get_context("spawn" if any(file.url for file in files) else "fork")
    pool = ProcessPoolExecutor(min(jobs, len(shares)), context, _start_worker)
    try:
        yield from pool.map(work, shares)
    except BrokenExecutor:
        raise RunError("a scanning process was killed") from None
    finally:
        pool.shutdown(cancel_futures=True)


def shares_of(files: Sequence[Entry]) -> Iterator[list[Piece]]:
    share: list[Piece] = []
    size = 0
    for file in files:
        for start in range(0, max(file.size, 1), PIECE_BYTES):
            stop = start + PIECE_BYTES
            share.append(Piece(file, start, stop if stop < file.size else None))
            size += min(stop, file.size) - start + _OPENING_BYTES
            if size >= PIECE_BYTES:
                yield share
                share, size = [], 0
    if share:
        yield share


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
