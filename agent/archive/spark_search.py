"""Search on Spark. Executors share no directory with the driver, so their runs travel as results."""

import tempfile
from collections.abc import Generator
from functools import partial

from agent.archive.scanning import Piece, Query
from agent.archive.search import Findings, Render, search_pieces
from agent.archive.sorting import PackedRun, pack, unpack
from agent.archive.spark import spread_on_spark


def search_on_spark(
    shares: list[list[Piece]], query: Query, render: Render | None, scratch: str, master: str | None
) -> Generator[Findings, None, None]:
    """Does what `search` does."""
    for found, runs in spread_on_spark(partial(_search_share, query=query, render=render), shares, master):
        found.runs = [unpack(run, scratch) for run in runs]
        yield found


def _search_share(
    share: list[Piece], query: Query, render: Render | None
) -> tuple[Findings, list[PackedRun]]:
    with tempfile.TemporaryDirectory(prefix="tailrace-") as scratch:
        found = search_pieces(share, query, render, scratch)
        return Findings(found.count, [], found.problems), [pack(run) for run in found.runs]
