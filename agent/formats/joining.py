"""Join fragments into lines, and lines into records, apart for each container stream."""

import io
from collections.abc import Callable, Sequence
from copy import copy
from datetime import datetime
from itertools import filterfalse, pairwise
from typing import IO

from msgspec import Struct

from agent.formats.containers import Piece, Unwrapped, Wrapping
from agent.formats.extraction import ABSENT, Extractor, as_text

_COPY_BYTES = 1 << 20
_OTHER = {"stdout": "stderr", "stderr": "stdout"}


class Joining(Struct):
    """A stream's settings."""

    wrapping: Wrapping
    start: Extractor | None  # finds the lines that begin a multiline record
    record_timeout: float | None
    fragment_timeout: float
    limit: int  # text that is longer moves to a scratch file
    scratch: Callable[[], IO[bytes]]


class Text(Struct, gc=False):
    """A line or a record in the making."""

    offset: int
    time: str = ABSENT
    stream: str = ABSENT
    last_time: str = ""
    head: bytes = b""  # all of it, unless it has spilled
    size: int = 0
    spill: IO[bytes] | None = None  # copies share it, as they write the same bytes to the same places
    inherited: bool = False  # it began in the file before
    shipped: bool = False  # as it stands, after a timeout

    def add(self, data: bytes, rules: Joining) -> None:
        if not self.spill and self.size + len(data) > rules.limit:
            self.spill = rules.scratch()
            self.spill.write(self.head)
        if self.spill:
            self.spill.seek(self.size)
            self.spill.write(data)
            self.head += data[: max(0, rules.limit - len(self.head))]
        else:
            self.head += data
        self.size, self.shipped = self.size + len(data), False

    def extend(self, other: "Text", rules: Joining) -> None:
        source = other.spill or io.BytesIO(other.head)
        source.seek(0)
        for done in range(0, other.size, _COPY_BYTES):
            self.add(source.read(min(_COPY_BYTES, other.size - done)), rules)


class Joiner:
    """What it holds can be made again by reading from `oldest`."""

    def __init__(self, rules: Joining) -> None:
        self.lines: dict[str, Text] = {}  # by container stream, the fragments so far
        self.records: dict[str, Text] = {}  # by container stream, the open multiline record
        self.closed: list[Text] = []  # in the order in which they closed, for the caller to take
        self._rules = rules

    def copy(self) -> "Joiner":
        twin = Joiner(self._rules)
        twin.lines = {stream: copy(text) for stream, text in self.lines.items()}
        twin.records = {stream: copy(text) for stream, text in self.records.items()}
        return twin

    @property
    def held(self) -> list[Text]:
        return [*self.records.values(), *self.lines.values()]

    def oldest(self, otherwise: int) -> int:
        return min((0 if text.inherited else text.offset for text in self.held), default=otherwise)

    def continuing(self, texts: Sequence[bytes]) -> set[int]:
        """Which of these lines would not begin a record."""
        if not self._rules.start:
            return set()
        joined = b"\n".join(texts)
        lines = [text.removesuffix(b"\r") for text in texts] if b"\r" in joined else texts
        return set(self._rules.start.run(lines if joined.isascii() else list(map(as_text, lines))).misses)

    def add(self, offset: int, piece: Piece, continues: bool) -> None:
        """`continues` holds for the piece's text as a line of its own."""
        time, stream, data, ends = piece
        if (other := _OTHER[stream]) in self.records or other in self.lines:
            self._expire(other, time)
        line = self.lines.pop(stream, None)
        is_joined = bool(line and line.size)
        if line or len(data) > self._rules.limit:
            line = line or Text(offset, time, stream)
            line.add(data, self._rules)
            line.last_time = time
        else:
            line = Text(offset, time, stream, time, data, len(data))
        if ends:
            self._end_line(line, None if is_joined else continues)
        else:
            self.lines[stream] = line

    def add_lines(self, offsets: Sequence[int], lines: Unwrapped) -> None:
        """As `add` for each. Needs a start pattern, whole lines without CRs, and no fragment waiting."""
        times, streams, texts = lines
        continuing = self.continuing(texts)
        is_mixed = streams.count(streams[0]) < len(streams)
        joined = (
            {row for row in continuing if row and streams[row] == streams[row - 1]}
            if is_mixed
            else continuing - {0}
        )
        for first, stop in pairwise(filterfalse(joined.__contains__, range(len(texts) + 1))):
            stream, text = streams[first], b"\n".join(texts[first:stop])
            if first and not is_mixed and len(self.records) == 1 and len(text) <= self._rules.limit:
                # All that `add` would do, as this begins a record and nothing else is open.
                self.closed.append(self.records[stream])
                self.records[stream] = Text(
                    offsets[first], times[first], stream, times[stop - 1], text, len(text)
                )
                continue
            self.add(offsets[first], (times[first], stream, text, True), first in continuing)
            if stop > first + 1:
                self.records[stream].last_time = times[stop - 1]
                for time in times[first + 1 : stop] if len(self.records) > 1 else ():
                    self._expire(_OTHER[stream], time)

    def close_all(self) -> None:
        for stream in sorted(self.lines):
            self._end_line(self.lines.pop(stream))
        self.closed += sorted(self.records.values(), key=lambda text: text.offset)
        self.records.clear()

    def _end_line(self, line: Text, continues: bool | None = None) -> None:
        if not line.spill and line.head.endswith(b"\r"):
            line.head, line.size = line.head[:-1], line.size - 1
        if not self._rules.start:
            self.closed.append(line)
            return
        record = self.records.get(line.stream)
        if record and (self.continuing([line.head]) if continues is None else continues):
            record.add(b"\n", self._rules)
            record.extend(line, self._rules)
            record.last_time, record.shipped = line.last_time, line.shipped
            return
        if record:
            self.closed.append(record)
        self.records[line.stream] = line

    def _expire(self, stream: str, now: str) -> None:
        """The other stream's times are the clock, so that a second reading closes the same records."""
        if line := self.lines.get(stream):
            if not _has_passed(self._rules.fragment_timeout, line.last_time, now):
                return
            self._end_line(self.lines.pop(stream))
        record = self.records.get(stream)
        if record and (line or _has_passed(self._rules.record_timeout or 0, record.last_time, now)):
            self.closed.append(self.records.pop(stream))


def _has_passed(seconds: float, since: str, now: str) -> bool:
    try:
        return (datetime.fromisoformat(now) - datetime.fromisoformat(since)).total_seconds() >= seconds
    except ValueError:  # no such date, and nothing may stay open for ever
        return True
