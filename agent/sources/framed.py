"""Cut bytes into records with a framer."""

import io
import logging
import time
from collections.abc import Sequence
from typing import Self

from agent.formats import thrift_frames
from agent.formats.charsets import BYTE_ORDER_MARKS, charset_in_use
from agent.formats.framing import END_COLUMN, NOT_A_RECORD, Ending, Frames
from agent.formats.lines import Lines
from agent.formats.multiline import Multiline
from agent.model import Batch, Position, Reject
from agent.sources.cutter import READ_BYTES, Content, Cutter, Seam
from agent.sources.oversize import Oversize, reject_oversize, too_large
from agent.sources.rules import Rules

log = logging.getLogger("tailrace")

_VERBATIM = Lines, Multiline  # whose records are no longer than the bytes that they were cut from
_FEW_RECORDS = 256  # of a read, over which its fixed cost spreads too thinly


class FramedCutter(Cutter):
    __slots__ = "_oversize", "_read_bytes"

    def __init__(self, rules: Rules, position: Position) -> None:
        super().__init__(rules, position)
        self._oversize: Oversize | None = None
        self._read_bytes = READ_BYTES

    @property
    def needs_from(self) -> int:
        oversize = self._oversize  # a frame may prove false, and is then read again
        return oversize.copied_to if oversize and oversize.end is None else self.position.offset

    def follow(self, other: Self) -> None:
        if other.position != self.position:
            self._oversize = None
        super().follow(other)

    def _cut(
        self, content: Content, now: float, finishing: bool, most: int | None, seam: Seam
    ) -> Batch | None:
        if self._oversize and self._oversize.end is not None:
            return self._copy_frame(content, now, finishing)
        if self._oversize:
            return self._copy_oversize(content, now, finishing)
        size, is_first = self._read_bytes, not self.position.sent
        while (data := content.read(self.position.offset, size)) is not None:
            self.at_end = len(data) < size
            batch = self._frame(content, data, now, finishing, most)
            if is_first and (batch or (size >= self._rules.window and not self.at_end)):
                self._warn_of_bare_returns(content, data)
            if batch and not self.at_end:
                are_long = len(batch.records) * READ_BYTES < _FEW_RECORDS * (batch.end - batch.start)
                self._read_bytes = max(READ_BYTES, min(3 * READ_BYTES, self._rules.window) if are_long else 0)
            if batch or self.at_end:
                return batch
            if size >= self._rules.window:
                start, charset = self.position.offset, self._charset(content)
                end = start + thrift_frames.frame_size(data) if self._rules.is_thrift else None
                self._oversize = Oversize(start, charset, self._rules.state_dir, end)
                break
            size = min(size * 4, self._rules.window)
        return None

    def _warn_of_bare_returns(self, content: Content, head: bytes) -> None:
        """They cannot be taken for line ends, since a progress bar or a quoted field has them too."""
        if b"\n" not in head and self._rules.is_text and b"\r" in head.rstrip(b"\r\0"):
            log.warning(
                "%s: its lines seem to end in CR alone, so are read as one; convert it with tr '\\r' '\\n'",
                content.origin.path or content.origin.stream,
            )

    def _charset(self, content: Content) -> str | None:
        return charset_in_use(self._rules.charset, content.marked_charset) if self._rules.is_text else None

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
        ending = self._ending(content, end, now, finishing)
        if self.at_end and end <= self.position.sent:
            return None
        frames = framer.frame(data, ending)
        if most and len(frames.records) > most:
            had_filtered, frames = frames.filtered, frames.first(most)
            if had_filtered:
                frames.filtered = framer.frame(data[: frames.consumed], Ending.QUIET).filtered
            self.at_end, ending = False, Ending.OPEN
        sent = end if ending is Ending.FINAL else start + frames.consumed
        self._hold(content, end > sent, ending)
        if sent <= self.position.offset:
            return None
        batch = self._advance(content, frames, start, sent)
        batch.size = sent - start if type(framer) in _VERBATIM else 0
        batch.rejects = [Reject(start + at, why, io.BytesIO(data[at:to])) for at, to, why in frames.rejects]
        # Transcoding makes a byte three at most.
        if len(data) * 3 > self._rules.max_record_bytes or self._rules.rewrites:
            reject_oversize(batch, self._rules.max_record_bytes)
        return batch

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
        ending = self._ending(content, oversize.copied_to + len(data), now, finishing)
        if ending is Ending.FINAL and oversize.charset:  # a last half line may begin the next record
            before, is_apart = framer.end_of_record(data + "\n".encode(oversize.charset))
            if is_apart and before < len(data):
                length, ended, ending, self.at_end = before, True, Ending.OPEN, False
        if ending and (rest := data[length:]):
            ended = framer.frame(rest, Ending.QUIET).consumed == len(rest)
        closes = ended or ending is Ending.FINAL
        oversize.append(data if ending and closes else data[:length])
        if not closes:
            self._hold(content, self.end > self.position.sent, ending)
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
        self.at_end = len(data) < size
        ending = self._ending(content, oversize.copied_to, now, finishing)
        if oversize.copied_to < oversize.end and ending is not Ending.FINAL:
            self._hold(content, True, ending)
            return None
        self._oversize, self.at_end, size = None, False, oversize.finish()
        reason = thrift_frames.too_large(size)
        if oversize.copied_to < oversize.end or data[-1]:
            size, reason = oversize.body.truncate(4), thrift_frames.DAMAGED
        batch = self._advance(content, Frames([], size, list), start, start + size)
        batch.rejects = [Reject(start, reason, oversize.body)]
        return batch
