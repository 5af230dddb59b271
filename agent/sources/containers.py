"""Make batches of a container log, in which the records of stdout and stderr overlap.

Records leave in the order in which they close. A position's `offset` is the start of the oldest
open record, and all records that closed up to its `sent` have left: reading from the one to the
other finds the open records again. While one has not left, `sent` stays a byte short of the line's
end, so the file never looks finished.
"""

import time
from collections import Counter
from collections.abc import Sequence
from copy import copy
from typing import IO, Self

from agent.formats.containers import Unwrapped
from agent.formats.framing import Ending
from agent.formats.joining import Joiner, Joining, Text
from agent.formats.lines import split_lines, starts_of
from agent.model import Batch, Origin, Position
from agent.sources.cutter import READ_BYTES, Content, Cutter, Seam
from agent.sources.oversize import too_large
from agent.sources.rules import Rules
from agent.state.records import Carried

_SHORTEST_LINE = 30  # with its header
_WRAPPING_BYTES = 1 << 17  # what a runtime may add to a line: its header, and JSON escapes


class ContainerCutter(Cutter):
    __slots__ = ("_log",)

    def __init__(self, rules: Rules, position: Position) -> None:
        super().__init__(rules, position)
        self._log: ContainerLog | None = None  # saves reading its open records again

    @property
    def needs_from(self) -> int:
        return self._log.read_to if self._log else self.position.offset

    def follow(self, other: Self) -> None:
        super().follow(other)
        self._log = other._log and other._log.copy()

    def _cut(
        self, content: Content, now: float, finishing: bool, most: int | None, seam: Seam
    ) -> Batch | None:
        rules, log = self._rules, self._log
        assert rules.joining
        if not log or not log.read_to:
            log = ContainerLog(rules.joining, rules.charset, rules.counts, self.position)
            log.inherit(() if log.read_to else seam.inherited)
        start, longest = log.read_to, max(READ_BYTES, rules.max_record_bytes + _WRAPPING_BYTES)
        data = content.read(start, size := READ_BYTES)
        if data and len(data) == size and b"\n" not in data:
            data = content.read(start, size := longest)
        if data is None:
            return None
        self._log = None  # should a scratch file fail, start again from the position
        half = log.take(data, len(data) == longest, most)
        if half is not None and len(data) < size:
            self.at_end = True
            ending = self._ending(content, start + len(data), now, finishing)
            log.end(half, ending, seam)
            self._hold(content, self.end > log.position.sent, ending)
        batch, self._log = log.batch(content.origin, start), log
        position = max(log.position, self.position)
        if position == self.position and not (batch.records or batch.rejects):
            return None
        self.position = position
        return batch


class ContainerLog:
    def __init__(self, rules: Joining, charset: str, counts: Counter[str], position: Position) -> None:
        self.read_to, self._sent = position.offset, position.sent
        self._rules, self._charset, self._counts = rules, charset, counts
        self._joiner = Joiner(rules)
        self._overlong: Text | None = None  # a line that no read can hold
        self._plain: tuple[Unwrapped, int, bytes] | None = None  # with where it was read, and from what

    def copy(self) -> "ContainerLog":
        twin = copy(self)
        twin._joiner, twin._overlong = self._joiner.copy(), copy(self._overlong)
        return twin

    @property
    def position(self) -> Position:
        unfinished = self._overlong.offset if self._overlong else self.read_to
        return Position(self._joiner.oldest(unfinished), self._sent)

    def inherit(self, carried: Sequence[Carried]) -> None:
        # Offsets inside the file's first line are those of no other record.
        for offset, item in enumerate(carried, 1):
            text = Text(offset, item.time, item.stream, item.last_time, inherited=True)
            text.add(item.text, self._rules)
            (self._joiner.lines if item.is_fragment else self._joiner.records)[item.stream] = text

    def take(self, data: bytes, is_full: bool, most: int | None) -> bytes | None:
        """Returns the half line at the end, or None if there is more to take.

        `is_full` says that `data` is as long as a line may be.
        """
        if data.startswith(b"\0") and not self._overlong:  # a hole in the file
            self.read_to += len(data) - len(data.lstrip(b"\0"))
            return None
        if self._overlong or (is_full and b"\n" not in data):
            return self._take_overlong(data)
        whole = data.rfind(b"\n") + 1
        is_cut = bool(most and len(data) > most * _SHORTEST_LINE and data.count(b"\n") > most)
        if most and is_cut:
            whole = len(data) - len(data.split(b"\n", most)[-1])
        if lines := data[:whole]:
            self._take_lines(lines)
            self._passed(self.read_to + whole)
        return None if is_cut else data[whole:]

    def _take_lines(self, lines: bytes) -> None:
        """All at once where they are new, whole and well formed."""
        joiner, limit = self._joiner, self._rules.limit
        is_new = self._sent <= self.read_to - bool(joiner.held)
        unwrapped = self._rules.wrapping.unwrap_all(lines) if is_new and not joiner.lines else None
        if unwrapped and self._rules.start and b"\r" not in b"".join(unwrapped[2]):
            joiner.add_lines(starts_of(split_lines(lines), self.read_to), unwrapped)
        elif (
            unwrapped
            and not self._rules.start
            and (len(lines) <= limit or max(map(len, unwrapped[2])) <= limit)
        ):
            self._plain = unwrapped, self.read_to, lines
        else:
            self._join(joiner, split_lines(lines)[:-1])

    def _passed(self, line_end: int) -> None:
        self.read_to = line_end
        self._sent = max(self._sent, line_end - bool(self._joiner.held))

    def _take_overlong(self, data: bytes) -> bytes | None:
        text = self._overlong = self._overlong or Text(self.read_to)
        part, newline, _ = data.partition(b"\n")
        text.add(part, self._rules)
        self.read_to += len(part)
        if not newline:
            return b""
        if self.read_to > self._sent:
            self._joiner.closed.append(text)
        self._overlong = None
        self._passed(self.read_to + 1)
        return None

    def _join(self, joiner: Joiner, lines: list[bytes]) -> None:
        pieces = [self._rules.wrapping.unwrap(line.lstrip(b"\0")) for line in lines]
        continuing = joiner.continuing([piece[2] if piece else b"" for piece in pieces])
        offset = self.read_to
        for row, (line, piece) in enumerate(zip(lines, pieces)):
            if offset == self._sent and offset:
                for text in joiner.held:
                    text.shipped = True
            is_new = offset + len(line) > self._sent
            if piece:
                joiner.add(offset, piece, row in continuing)
            elif line and is_new:
                self._counts["malformed"] += 1
                joiner.closed.append(Text(offset))
                joiner.closed[-1].add(line, self._rules)
            if not is_new:
                joiner.closed.clear()
            offset += len(line) + 1

    def end(self, half: bytes, ending: Ending, seam: Seam) -> None:
        """Close what should not wait any longer at the end of the file."""
        end, joiner = self.read_to + len(half), self._joiner
        if end <= self._sent:
            return
        is_torn = bool(half or self._overlong)
        if not is_torn and (seam.hand_over or seam.handed_over):
            self._leave_to_successor(seam)
        elif is_torn or joiner.lines:
            if ending is Ending.FINAL or seam.hand_over:
                self._ship_unfinished(half)
                self._sent = end
            return
        elif not ending:
            return
        joiner.close_all()
        self._sent = end

    def _ship_unfinished(self, half: bytes) -> None:
        """It stays open, to ship again should it grow."""
        twin = self._joiner.copy()
        self._join(twin, [half] if half else [])
        twin.close_all()
        self._joiner.closed += [*twin.closed, *([self._overlong] if self._overlong else [])]

    def _leave_to_successor(self, seam: Seam) -> None:
        joiner, taken = self._joiner, seam.handed_over
        if seam.hand_over and not taken:
            spilled = {text.stream for text in joiner.held if text.spill}
            texts = [text for text in joiner.held if text.stream not in spilled and not text.shipped]
            taken = [(text.offset, text.size) for text in texts]
            carried = [
                Carried(
                    text.stream, text.time, text.last_time, text.head, text is joiner.lines.get(text.stream)
                )
                for text in texts
            ]
            if carried:
                seam.hand_over(carried, taken)
        for held in joiner.lines, joiner.records:
            for stream, text in list(held.items()):
                if (text.offset, text.size) in taken:
                    del held[stream]

    def batch(self, origin: Origin, start: int) -> Batch:
        """Of all that has closed since the last one."""
        closed = [text for text in self._joiner.closed if not text.shipped]
        (times, streams, records), base, lines = self._plain or (([], [], []), 0, b"")
        self._joiner.closed, self._plain = [], None
        fitting = [text for text in closed if not text.spill]
        times += [text.time for text in fitting]
        streams += [text.stream for text in fitting]
        records += [text.head for text in fitting]
        if self._charset != "utf-8":
            records = [record.decode(self._charset, "replace").encode() for record in records]

        def offsets() -> list[int]:
            return starts_of(split_lines(lines), base)[:-2] + [text.offset for text in fitting]

        batch = Batch(origin, min(start, self._sent), self._sent, records, offsets, time.time())
        batch.columns = {"timestamp": times, "stream": streams}
        batch.rejects = [
            too_large(text.offset, text.size, self._body(text), self._rules.limit)
            for text in closed
            if text.spill
        ]
        return batch

    def _body(self, text: Text) -> IO[bytes]:
        """A file of its own, since other lanes may still add to the spill."""
        body = Text(text.offset, spill=self._rules.scratch())
        body.extend(text, self._rules)
        assert body.spill
        body.spill.seek(0)
        return body.spill
