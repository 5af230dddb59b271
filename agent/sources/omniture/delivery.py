"""One feed, in whichever form it came: its columns and its rows."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cached_property
from typing import IO

from msgspec import Struct

from agent.formats.charsets import BYTE_ORDER_MARKS, marked_charset
from agent.formats.omniture.manifest import Listed, parse_manifest
from agent.formats.omniture.rows import FeedError, cut_rows, end_of_row, require_narrow
from agent.formats.omniture.schema import HEADER_FILE, LOOKUP_FILES, Schema, parse_header
from agent.sources.omniture.packing import Kind, feed_errors, members, opened, read_table

MAX_ROW_BYTES = 1 << 20
_READ_BYTES = 256 << 10
_PART = re.compile(r"\d+-(.+?)\.(?:tsv|tsv\.gz|zip)").fullmatch
is_data_file = re.compile(r"(?:\d+-.+|(?!\._).*hit_data)\.tsv").fullmatch
_LOOKUP_ARCHIVES = "-lookup_data.tar.gz", "-lookup_data.zip"


class Rows(Struct):
    """A span of one data file."""

    file: str
    charset: str
    start: int
    end: int
    rows: list[bytes]  # still escaped
    offsets: list[int]
    oversize: bytes | None = None  # or else a piece of a row that is over the limit
    ends_row: bool = True


class Delivery:
    def __init__(self, name: str, open_file: Callable[[str], IO[bytes]]) -> None:
        """`open_file` opens the file of that name, and those beside it."""
        self.name = name
        self._open = open_file

    @cached_property
    def kind(self) -> Kind:
        with feed_errors(self.name), self._open(self.name) as file:
            return opened(file)[0]

    @cached_property
    def listed(self) -> list[Listed]:
        if self.kind != "manifest":
            return []
        with feed_errors(self.name), self._open(self.name) as file:
            return parse_manifest(read_table(opened(file)[1]))

    def schema(self, given: Schema | None, charset: str, *, lookups: bool) -> Schema | None:
        if self.kind == "manifest" and not self.listed:
            return given or Schema({})
        names = {*(() if given else [HEADER_FILE]), *(LOOKUP_FILES.values() if lookups else ())}
        tables = self._tables(names) if names else {}
        with feed_errors(f"{self.name}: {HEADER_FILE}"):
            schema = given or (parse_header(tables[HEADER_FILE]) if HEADER_FILE in tables else None)
        with feed_errors(self.name):
            return (schema or Schema({})).with_lookups(tables, charset) if lookups else schema

    def _tables(self, names: Collection[str]) -> dict[str, bytes]:
        """From the delivery's own archives or, if they have none, from the files beside it."""
        archives = [file.name for file in self.listed if file.rows is None]
        archives += [self.name] if self.kind in ("tar", "zip") else []
        if part := _PART(self.name):
            archives += [part[1] + ending for ending in _LOOKUP_ARCHIVES]
        tables = {}
        for archive in archives:
            with feed_errors(archive), suppress(FileNotFoundError), self._open(archive) as file:
                for name, member in members(file):
                    if name and name in names:
                        tables[name] = read_table(member)
                    if len(tables) == len(names):
                        return tables
        for name in () if tables else names:
            with feed_errors(name), suppress(FileNotFoundError), self._open(name) as file:
                tables[name] = read_table(file)
        return tables

    def verify(self) -> None:
        for listed in self.listed:
            with feed_errors(listed.name), self._open(listed.name) as file:
                digest, size = hashlib.md5(usedforsecurity=False), 0
                while data := file.read(_READ_BYTES):
                    digest.update(data)
                    size += len(data)
                if size != listed.size:
                    raise FeedError(f"it has {size} bytes, but the manifest says {listed.size}")
                if digest.hexdigest() != listed.digest:
                    raise FeedError("its MD5 digest is not the one in the manifest")

    def rows(self, charset: str, limit: int = MAX_ROW_BYTES) -> Iterator[Rows]:
        """Sizes and digests are checked before the first row, and a file's count after its last."""
        self.verify()
        if self.kind != "manifest":
            yield from self._rows_of(self.name, None, charset, limit)
        for listed in self.listed:
            if listed.rows is not None:
                yield from self._rows_of(listed.name, listed.rows, charset, limit)

    def _rows_of(self, name: str, expected: int | None, charset: str, limit: int) -> Iterator[Rows]:
        count, has_data = 0, False
        with feed_errors(name), self._open(name) as file:
            for member, content in members(file):
                if member is None or is_data_file(member):
                    has_data = True
                    for span in _spans(f"{name}/{member}" if member else name, content, charset, limit):
                        count += len(span.rows) if span.oversize is None else span.ends_row
                        yield span
            if not has_data and not name.endswith(_LOOKUP_ARCHIVES):
                raise FeedError("it holds no hit_data.tsv")
            if expected not in (None, count):
                raise FeedError(f"it has {count} rows, but the manifest says {expected}")


def _spans(name: str, file: IO[bytes], charset: str, limit: int) -> Iterator[Rows]:
    data, start, is_oversize = file.read(_READ_BYTES), 0, False
    if marked := marked_charset(data):
        charset, start = marked, len(BYTE_ORDER_MARKS[marked])
        data = data[start:]
    require_narrow(charset)
    while data:
        more = file.read(_READ_BYTES)
        while data:
            frames = cut_rows(b"" if is_oversize else data, is_last=not more)
            large = [index for index, row in enumerate(frames.records) if len(row) > limit]
            if frames.records and large[:1] != [0]:
                frames = frames.first(large[0]) if large else frames
                used = frames.consumed if large or more else len(data)
                offsets = [start + relative for relative in frames.starts()]
                yield Rows(name, charset, start, start + used, frames.records, offsets)
            elif is_oversize or large or len(data) > limit + 1:
                used, ended = end_of_row(data)
                if not ended and not more:
                    used, ended = len(data), True
                if not used:
                    break
                is_oversize = not ended
                yield Rows(name, charset, start, start + used, [], [], data[:used], ended)
            else:
                break
            data, start = data[used:], start + used
        data += more
