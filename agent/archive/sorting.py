"""Sort any number of lines in bounded memory: sorted runs on disk, merged a chunk at a time."""

import marshal
import os
import pickle
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice, repeat
from operator import add, itemgetter, lt
from typing import Any

from isal import isal_zlib
from msgspec import Struct

Key = tuple[int, int, int, int]  # timestamp, createTime, blockNumber, lineNumber
Row = tuple[int, int, int, int, bytes]  # its key, and the text to print
Table = Sequence[Sequence[Any]]  # the same as five columns, so that lines in order never become rows

RUN_BYTES = 16 << 20
CHUNK_BYTES = 256 << 10
MERGE_WIDTH = 64
_ROW_BYTES = 200  # in memory, beside the text
_NO_REFERENCES = 2  # the last version of marshal that does not look up every object that it writes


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
    """Takes lines in any order."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._table: list[list[Any]] = [[], [], [], [], []]
        self._size = 0
        self._runs: list[Run] = []

    def add(self, table: Table) -> None:
        for column, more in zip(self._table, table):
            column += more
        self._size += sum(map(len, table[-1])) + _ROW_BYTES * len(table[-1])
        if self._size >= RUN_BYTES:
            self.flush()

    def flush(self) -> list[Run]:
        """All the runs so far."""
        if self._size:
            keys = self._table[:-1]
            is_sorted = all(map(lt, zip(*keys), islice(zip(*keys), 1, None)))
            table = self._table if is_sorted else _as_table(sorted(zip(*self._table)))
            self._runs.append(_write([table], self._directory))
            self._table, self._size = [[] for _ in table], 0
        return self._runs


def pack(run: Run) -> PackedRun:
    with open(run.path, "rb") as file:
        return PackedRun(isal_zlib.compress(file.read()), run.first, run.last)


def unpack(run: PackedRun, directory: str) -> Run:
    descriptor, path = tempfile.mkstemp(dir=directory)
    with open(descriptor, "wb") as file:
        file.write(isal_zlib.decompress(run.data))
    return Run(path, run.first, run.last)


def merge(runs: list[Run], directory: str) -> Iterator[bytes]:
    """The texts of all the lines, in order and many at a time. Each run is deleted once it is read."""
    chains = _chains(runs)
    while len(chains) > MERGE_WIDTH:
        chains = [*chains[MERGE_WIDTH:], [_write(map(_as_table, _merge(chains[:MERGE_WIDTH])), directory)]]
    if len(chains) == 1:
        return (b"".join(marshal.loads(texts)) for run in chains[0] for _, texts in _chunks(run))
    return (b"".join(map(itemgetter(-1), rows)) for rows in _merge(chains))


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


def _as_table(rows: list[Row]) -> Table:
    return [list(map(itemgetter(index), rows)) for index in range(len(rows[0]))]


def _write(tables: Iterable[Table], directory: str) -> Run:
    descriptor, path = tempfile.mkstemp(dir=directory)
    edges: list[Any] = []
    with open(descriptor, "wb") as file:
        for *keys, texts in tables:
            first, last = (tuple(column[end] for column in keys) for end in (0, -1))
            edges = [edges[0] if edges else first, last]
            sizes = list(accumulate(map(add, map(len, texts), repeat(_ROW_BYTES)), initial=0))
            start = 0
            while start < len(texts):
                stop = bisect_left(sizes, sizes[start] + CHUNK_BYTES)
                chunk: Any = [column[start:stop] for column in keys], texts[start:stop]
                pickle.dump([marshal.dumps(part, _NO_REFERENCES) for part in chunk], file)
                start = stop
    return Run(path, *edges)


def _chunks(run: Run) -> Iterator[list[bytes]]:
    """The keys and the texts of each, still encoded."""
    with open(run.path, "rb") as file:
        os.unlink(run.path)
        while file.peek(1):
            yield pickle.load(file)


def _read(run: Run) -> Iterator[list[Row]]:
    return (list(zip(*marshal.loads(keys), marshal.loads(texts))) for keys, texts in _chunks(run))
