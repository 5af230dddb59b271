"""Sort any number of lines in bounded memory: sorted runs on disk, merged a chunk at a time."""

import os
import pickle
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain

from isal import isal_zlib
from msgspec import Struct

Key = tuple[int, int, int, int]  # timestamp, createTime, blockNumber, lineNumber
Row = tuple[int, int, int, int, bytes]  # its key, and the text to print

RUN_BYTES = 16 << 20
CHUNK_BYTES = 256 << 10
MERGE_WIDTH = 64
_ROW_BYTES = 200  # in memory, beside the text


class Run(Struct, frozen=True):
    path: str
    first: Key
    last: Key


class PackedRun(Struct, frozen=True):
    """A run on its way to another machine."""

    data: bytes
    first: Key
    last: Key


class RunWriter:
    """Takes rows in any order."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._rows: list[Row] = []
        self._size = 0
        self._runs: list[Run] = []

    def add(self, rows: Iterable[Row], texts: list[bytes]) -> None:
        self._rows += rows
        self._size += sum(map(len, texts)) + _ROW_BYTES * len(texts)
        if self._size >= RUN_BYTES:
            self.flush()

    def flush(self) -> list[Run]:
        """All the runs so far."""
        if self._rows:
            self._rows.sort()
            self._runs.append(_write([self._rows], self._directory))
            self._rows, self._size = [], 0
        return self._runs


def pack(run: Run) -> PackedRun:
    with open(run.path, "rb") as file:
        return PackedRun(isal_zlib.compress(file.read()), run.first, run.last)


def unpack(run: PackedRun, directory: str) -> Run:
    descriptor, path = tempfile.mkstemp(dir=directory)
    with open(descriptor, "wb") as file:
        file.write(isal_zlib.decompress(run.data))
    return Run(path, run.first, run.last)


def merge(runs: list[Run], directory: str) -> Iterator[list[Row]]:
    """All the rows in order. Each run is deleted once it is read."""
    chains = _chains(runs)
    while len(chains) > MERGE_WIDTH:
        chains = [*chains[MERGE_WIDTH:], [_write(_merge(chains[:MERGE_WIDTH]), directory)]]
    return _merge(chains)


def _chains(runs: list[Run]) -> list[list[Run]]:
    """Runs that do not overlap are read one after another, so an archive in order needs no merging."""
    chains: list[list[Run]] = []
    for run in sorted(runs, key=lambda run: run.first):
        if earlier := next((each for each in chains[-MERGE_WIDTH:] if each[-1].last < run.first), None):
            earlier.append(run)
        else:
            chains.append([run])
    return chains


def _merge(chains: list[list[Run]]) -> Iterator[list[Row]]:
    sources = [chain.from_iterable(map(_read, runs)) for runs in chains]
    heads = [(next(source), source) for source in sources]
    while heads:
        bound = min(rows[-1] for rows, _ in heads)  # nothing unread comes before it
        ready: list[Row] = []
        for rows, source in heads:
            cut = bisect_right(rows, bound)
            ready += rows[:cut]
            del rows[:cut]
            if not rows:
                rows += next(source, [])
        if len(heads) > 1:
            ready.sort()
        heads = [head for head in heads if head[0]]
        yield ready


def _write(batches: Iterable[list[Row]], directory: str) -> Run:
    descriptor, path = tempfile.mkstemp(dir=directory)
    edges: list[Key] = []
    with open(descriptor, "wb") as file:
        for rows in batches:
            edges = [edges[0] if edges else rows[0][:4], rows[-1][:4]]
            sizes = list(accumulate([len(row[4]) + _ROW_BYTES for row in rows], initial=0))
            start = 0
            while start < len(rows):
                stop = bisect_left(sizes, sizes[start] + CHUNK_BYTES)
                pickle.dump(rows[start:stop], file)
                start = stop
    return Run(path, *edges)


def _read(run: Run) -> Iterator[list[Row]]:
    with open(run.path, "rb") as file:
        os.unlink(run.path)
        while file.peek(1):
            yield pickle.load(file)
