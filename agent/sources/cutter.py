"""Cut a growing run of bytes into batches of records, one bounded read at a time."""

import codecs
import io
import time
from collections.abc import Sequence
from typing import IO, Protocol

from agent.formats.charsets import BYTE_ORDER_MARKS, charset_in_use
from agent.formats.framing import Ending, Framer, Frames
from agent.model import Batch, Origin, Position
from agent.sources.containers import ContainerLog, Seam
from agent.sources.oversize import too_large
from agent.sources.rules import Rules

READ_BYTES = 256 << 10
_WRAPPING_BYTES = 1 << 17  # what a runtime may add to a line: its header, and JSON escapes
_NO_SEAM = Seam()


class Content(Protocol):
    @property
    def origin(self) -> Origin: ...

    @property
    def marked_charset(self) -> str | None:
        """What its byte order mark says. Known once its start has been read."""

    @property
    def closing(self) -> Ending | None:
        """FINAL if it will never grow, OPEN if its end is known to be torn off, None if time must tell."""

    def read(self, offset: int, size: int) -> bytes | None:
        """Fewer than `size` bytes only at the end. None if it needs another turn to get there."""

    def data_after(self, offset: int) -> int | None:
        """Where a run of NULs that reaches `offset` may end; None if it lasts to the end."""


class Cutter:
    __slots__ = "_container", "_grew_at", "_oversize", "_rules", "at_end", "due", "end", "position"

    def __init__(self, rules: Rules, position: Position) -> None:
        self._rules = rules
        self.position = position
        self.at_end = False  # the last read reached the end
        self.end = -1  # where that was
        self.due: float | None = None  # when an unfinished record there should be looked at again
        self._grew_at = 0.0
        self._oversize: _Oversize | None = None
        self._container: ContainerLog | None = None  # saves reading its open records again

    @property
    def needs_from(self) -> int:
        if self._container:
            return self._container.read_to
        return self._oversize.copied_to if self._oversize else self.position.offset

    def follow(self, other: "Cutter") -> None:
        """Take over the outcome of a read that `other` made from the same position."""
        if other.position != self.position:
            self._oversize = None
        self.position, self.at_end, self.due = other.position, other.at_end, other.due
        self.end, self._grew_at = other.end, other._grew_at
        self._container = other._container and other._container.copy()

    def cut(
        self, content: Content, now: float, finishing: bool, most: int | None = None, seam: Seam = _NO_SEAM
    ) -> Batch | None:
        """The next batch, if there is one yet. It may have no records and only move the position."""
        self.at_end, self.due = False, None
        if self._rules.joining:
            return self._cut_container(content, now, finishing, most, seam)
        if self._oversize:
            return self._copy_oversize(content, now, finishing)
        size = READ_BYTES
        while (data := content.read(self.position.offset, size)) is not None:
            self.at_end = len(data) < size
            batch = self._frame(content, data, now, finishing, most)
            if batch or self.at_end:
                return batch
            if size > self._rules.max_record_bytes:
                charset = charset_in_use(self._rules.charset, content.marked_charset)
                self._oversize = _Oversize(self.position.offset, charset, self._rules.scratch_dir)
                break
            size = min(size * 4, self._rules.max_record_bytes + 4)
        return None

    def _cut_container(
        self, content: Content, now: float, finishing: bool, most: int | None, seam: Seam
    ) -> Batch | None:
        rules, log = self._rules, self._container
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
        self._container = None  # should a scratch file fail, start again from the position
        half = log.take(data, len(data) == longest, most)
        if half is not None and len(data) < size:
            self.at_end, framer = True, rules.framer("utf-8")
            ending = self._ending(content, start + len(data), now, finishing, framer)
            log.end(half, ending, seam)
            self._hold(content, self.end > log.position.sent, ending, framer)
        batch, self._container = log.batch(content.origin, start), log
        position = max(log.position, self.position)
        if position == self.position and not (batch.records or batch.rejects):
            return None
        self.position = position
        return batch

    def _frame(
        self, content: Content, data: bytes, now: float, finishing: bool, most: int | None
    ) -> Batch | None:
        start = self.position.offset
        charset = charset_in_use(self._rules.charset, content.marked_charset)
        framer = self._rules.framer(charset)
        if not start and content.marked_charset:
            start = len(BYTE_ORDER_MARKS[charset])
            data = data[start:]
        if framer.is_text and data.endswith(b"\0"):
            # NULs with data after them are a hole. At the end they may be bytes not yet visible.
            after, text = content.data_after(start + len(data)), data.rstrip(b"\0")
            if after is None:
                data, self.at_end = text, True
            elif not text:
                self.at_end = False
                return self._advance(content, Frames([], 0, list), after, after)
        end = start + len(data)
        ending = self._ending(content, end, now, finishing, framer)
        if self.at_end and end <= self.position.sent:
            return None
        frames = framer.frame(data, ending)
        if most and len(frames.records) > most:
            starts = frames.starts()
            frames = Frames(frames.records[:most], starts[most], list(starts[:most]).copy)
            self.at_end, ending = False, Ending.OPEN
        sent = end if ending is Ending.FINAL else start + frames.consumed
        self._hold(content, end > sent, ending, framer)
        if sent <= self.position.offset:
            return None
        batch = self._advance(content, frames, start, sent)
        if len(data) * 3 > self._rules.max_record_bytes:  # transcoding makes a byte three at most
            reject_oversize(batch, self._rules.max_record_bytes)
        return batch

    def _ending(self, content: Content, end: int, now: float, finishing: bool, framer: Framer) -> Ending:
        if not self.at_end:
            return Ending.OPEN
        if end != self.end:
            self.end, self._grew_at = end, now
        if (closing := content.closing) is not None:
            return closing
        if finishing or now >= self._grew_at + self._rules.partial_timeout:
            return Ending.FINAL
        is_quiet = framer.quiet_after is not None and now >= self._grew_at + framer.quiet_after
        return Ending.QUIET if is_quiet else Ending.OPEN

    def _hold(self, content: Content, holding: bool, ending: Ending, framer: Framer) -> None:
        if self.at_end and holding and content.closing is None and ending is not Ending.FINAL:
            wait = self._rules.partial_timeout
            if ending is Ending.OPEN and framer.quiet_after is not None:
                wait = min(wait, framer.quiet_after)
            self.due = self._grew_at + wait

    def _advance(self, content: Content, frames: Frames, start: int, sent: int) -> Batch:
        def offsets() -> Sequence[int]:
            return [start + relative for relative in frames.starts()]

        batch = Batch(content.origin, self.position.offset, sent, frames.records, offsets, time.time())
        batch.columns, batch.filtered = frames.columns, frames.filtered
        self.position = Position(start + frames.consumed, sent)
        return batch

    def _copy_oversize(self, content: Content, now: float, finishing: bool) -> Batch | None:
        """Move a record that no read can hold into a scratch file, until its end shows."""
        oversize, start = self._oversize, self.position.offset
        assert oversize
        data = content.read(oversize.copied_to, READ_BYTES)
        if data is None:
            return None
        framer = self._rules.framer(oversize.charset)
        length, ended = framer.end_of_record(data)
        self.at_end = len(data) < READ_BYTES and not ended
        ending = self._ending(content, oversize.copied_to + len(data), now, finishing, framer)
        if ending and (rest := data[length:]):
            ended = framer.frame(rest, Ending.QUIET).consumed == len(rest)
        closes = ended or ending is Ending.FINAL
        oversize.append(data if ending and closes else data[:length])
        if not closes:
            self._hold(content, self.end > self.position.sent, ending, framer)
            return None
        self._oversize, end = None, oversize.copied_to
        if end <= self.position.sent:
            return None
        frames = Frames([], end - start if ended else 0, list)
        size = oversize.finish()
        if size <= self._rules.max_record_bytes:  # it was the line after it that would not fit
            frames.records = self._rules.framer("utf-8").frame(oversize.body.read(), Ending.FINAL).records
            frames.starts = ([0] * len(frames.records)).copy
        batch = self._advance(content, frames, start, end)
        if not frames.records:
            batch.rejects = [too_large(start, size, oversize.body, self._rules.max_record_bytes)]
        return batch


def reject_oversize(batch: Batch, limit: int) -> None:
    if max(map(len, batch.records), default=0) > limit:
        located = list(enumerate(zip(batch.offsets(), batch.records)))
        large = [(offset, record) for _, (offset, record) in located if len(record) > limit]
        batch.rejects = [
            *batch.rejects,
            *(too_large(at, len(body), io.BytesIO(body), limit) for at, body in large),
        ]
        kept = batch.only([row for row, (_, record) in located if len(record) <= limit])
        batch.records, batch.columns = kept.records, kept.columns
        batch.offsets = [offset for _, (offset, record) in located if len(record) <= limit].copy


class _Oversize:
    def __init__(self, start: int, charset: str, directory: str | None) -> None:
        import tempfile

        self.copied_to = start
        self.charset = charset
        self.body: IO[bytes] = tempfile.TemporaryFile(dir=directory, buffering=0)  # noqa: SIM115
        self._size = 0
        self._decoder = codecs.getincrementaldecoder(charset)("replace")

    def append(self, data: bytes) -> None:
        text = data if self.charset == "utf-8" else self._decoder.decode(data).encode()
        if not self.copied_to:
            text = text.removeprefix(codecs.BOM_UTF8)
        self.body.seek(self._size)  # a write that failed may have left some bytes
        view = memoryview(text)
        while view:
            view = view[self.body.write(view) :]
        self._size += len(text)
        self.copied_to += len(data)

    def finish(self) -> int:
        """Drop the line end, and return the size."""
        self.body.seek(max(0, self._size - 2))
        tail = self.body.read(2)
        size = self._size - len(tail) + len(tail.removesuffix(b"\n").removesuffix(b"\r"))
        self.body.truncate(size)
        self.body.seek(0)
        return size
