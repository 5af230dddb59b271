"""Read Boom archives from Python."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import astuple

from agent.archive.finding import Finder, Period
from agent.archive.scanning import Piece, Query, scan
from agent.formats.boom.reader import BoomError


class Line(NamedTuple):
    timestamp: int  # epoch milliseconds
    message: bytes
    event_id: int
    create_time: int
    block_number: int
    line_number: int


def read_boom(
    *paths: str | os.PathLike[str], since: int | None = None, until: int | None = None
) -> Iterator[Line]:
    """The lines of files, directories, globs or URLs, file by file and in the order written.

    `since` and `until` are epoch milliseconds. If anything is missing or damaged, BoomError is raised
    after all that can be read.
    """
    query = Query(Period(since, until))
    finder = Finder(query.period)
    problems = finder.problems
    for file in finder.at_paths([os.fspath(path) for path in paths]):
        for found in scan(Piece(file), query):
            if isinstance(found, str):
                problems.append(found)
            else:
                yield from map(Line, *astuple(found))
    if problems:
        raise BoomError("\n".join(problems))
