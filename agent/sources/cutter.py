"""Cut a growing run of bytes into batches of records, one bounded read at a time."""

import io
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from agent.formats import thrift_frames
from agent.formats.charsets import BYTE_ORDER_MARKS, charset_in_use
from agent.formats.framing import END_COLUMN, NOT_A_RECORD, Ending, Framer, Frames
from agent.model import Batch, Origin, Position, Reject
from agent.sources.containers import ContainerLog, Seam
from agent.sources.oversize import Oversize, too_large
from agent.sources.rules import Rules

if TYPE_CHECKING:
    from agent.sources.boom import BoomFile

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
    __slots__ = "_boom", "_container", "_grew_at", "_oversize", "_rules", "at_end", "due", "end", "position"

    def __init__(self, rules: Rules, position: Position) -> None:
        self._rules = rules
        self.position = position
        self.at_end = False  # the last read reached the end
        self.end = -1  # where that was
        self.due: float | None = None  # when an unfinished record there should be looked at again
        self._grew_at = 0.0
        self._oversize: Oversize | None = None
        self._boom: BoomFile | None = None
        self._container: ContainerLog | None = None  # saves reading its open records again

    @property
    def needs_from(self) -> int:
        if self._container:
            return self._container.read_to
        oversize = self._oversize  # a frame may prove false, and is then read again
        return oversize.copied_to if oversize and oversize.end is None else self.position.offset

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
        if self._rules.is_boom:
            return self._cut_boom(content, now, finishing)
        if self._rules.joining:
            return self._cut_container(content, now, finishing, most, seam)
        if self._oversize and self._oversize.end is not None:
            return self._copy_frame(content, now, finishing)
        if self._oversize:
            return self._copy_oversize(content, now, finishing)
        size = READ_BYTES
        while (data := content.read(self.position.offset, size)) is not None:
            self.at_end = len(data) < size
            batch = self._frame(content, data, now, finishing, most)
            if batch or self.at_end:
                return batch
            if size >= self._rules.window:
                start, charset = self.position.offset, self._charset(content)
                end = start + thrift_frames.frame_size(data) if self._rules.is_thrift else None
                self._oversize = Oversize(start, charset, self._rules.scratch_dir, end)
                break
            size = min(size * 4, self._rules.window)
        return None

    def _charset(self, content: Content) -> str | None:
        return charset_in_use(self._rules.charset, content.marked_charset) if self._rules.is_text else None

    def _cut_boom(self, content: Content, now: float, finishing: bool) -> Batch | None:
        from agent.sources.boom import BoomFile, damage

        self._boom, start = self._boom or BoomFile(), self.position.offset
        found = self._boom.next_batch(content, start)
        if isinstance(found, Batch):
            self.position = Position(found.end, found.end)
            reject_oversize(found, self._rules.max_record_bytes)
            return found
        if found is None:
            return None
        self.at_end, end, framer = True, start + len(found), self._rules.framer(None)
        ending = self._ending(content, end, now, finishing, framer)
        self._hold(content, end > self.position.sent, ending, framer)
        if ending is not Ending.FINAL or end <= self.position.sent:
            return None
        self.position = Position(start, end)  # should the block be completed after all, it ships
        return damage(content, start, found, "the file ends inside a block")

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
        if self._rules.feeds and data:
            self._rules.feeds.admit(content.origin, b"" if start else data, is_tailed=not finishing)
        charset = self._charset(content)
        framer = self._rules.framer(charset, content.origin)
        if not start and charset and content.marked_charset:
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
            had_filtered, frames = frames.filtered, frames.first(most)
            if had_filtered:
                frames.filtered = framer.frame(data[: frames.consumed], Ending.QUIET).filtered
            self.at_end, ending = False, Ending.OPEN
        sent = end if ending is Ending.FINAL else start + frames.consumed
        self._hold(content, end > sent, ending, framer)
        if sent <= self.position.offset:
            return None
        batch = self._advance(content, frames, start, sent)
        batch.rejects = [Reject(start + at, why, io.BytesIO(data[at:to])) for at, to, why in frames.rejects]
        # Transcoding makes a byte three at most.
        if len(data) * 3 > self._rules.max_record_bytes or self._rules.rewrites:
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
        if END_COLUMN in frames.columns:
            batch.columns = {
                **frames.columns,
                END_COLUMN: [start + end for end in frames.columns[END_COLUMN]],
            }
        self._rules.counts.update(name for _, name in frames.oddities)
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
        if fits := size <= self._rules.max_record_bytes:  # it was the line after it that would not fit
            text = oversize.body.read() + (b"\n" if ended and oversize.charset else b"")
            whole = self._rules.framer("utf-8", content.origin).frame(text, Ending.FINAL)
            frames.records, frames.filtered, frames.columns = whole.records, whole.filtered, whole.columns
            frames.starts = ([0] * len(frames.records)).copy
            if END_COLUMN in whole.columns:
                frames.columns = {**whole.columns, END_COLUMN: [end - start] * len(frames.records)}
        batch = self._advance(content, frames, start, end)
        if not (fits and (frames.records or frames.filtered)):
            batch.rejects = [reject := too_large(start, size, oversize.body, self._rules.max_record_bytes)]
            if self._rules.rewrites:  # these are the file's bytes, and not what the stream would send
                reject.reason = NOT_A_RECORD + reject.reason
        return batch

    def _copy_frame(self, content: Content, now: float, finishing: bool) -> Batch | None:
        """The same for a Thrift frame. If it does not end as its length says, that length is damage."""
        oversize, start = self._oversize, self.position.offset
        assert oversize and oversize.end
        size = min(READ_BYTES, oversize.end - oversize.copied_to)
        if (data := content.read(oversize.copied_to, size)) is None:
            return None
        oversize.append(data)
        self.at_end, framer = len(data) < size, self._rules.framer(None)
        ending = self._ending(content, oversize.copied_to, now, finishing, framer)
        if oversize.copied_to < oversize.end and ending is not Ending.FINAL:
            self._hold(content, True, ending, framer)
            return None
        self._oversize, self.at_end, size = None, False, oversize.finish()
        reason = thrift_frames.too_large(size)
        if oversize.copied_to < oversize.end or data[-1]:
            size, reason = oversize.body.truncate(4), thrift_frames.DAMAGED
        batch = self._advance(content, Frames([], size, list), start, start + size)
        batch.rejects = [Reject(start, reason, oversize.body)]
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
