"""Replay a Boom archive: one Avro block makes one batch, and watermarks lie between blocks."""

import errno
import io
import time

from agent.formats.boom.reader import BoomError, Header, decode_block, next_block, read_header
from agent.formats.extraction import ABSENT
from agent.formats.framing import NOT_A_RECORD, PLACE_COLUMN, Ending
from agent.formats.timestamps import rfc3339
from agent.model import Batch, Position, Reject
from agent.sources.cutter import READ_BYTES, Content, Cutter, Seam
from agent.sources.oversize import reject_oversize
from agent.sources.rules import Rules

_YEAR_10000 = 253_402_300_800
_LINES_SHIFT = 26  # no block within the limits has more lines than this many bits count


class BoomCutter(Cutter):
    __slots__ = ("_header",)

    def __init__(self, rules: Rules, position: Position) -> None:
        super().__init__(rules, position)
        self._header: Header | None = None

    def _cut(
        self, content: Content, now: float, finishing: bool, most: int | None, seam: Seam
    ) -> Batch | None:
        start = self.position.offset
        found = self._next_batch(content, start)
        if isinstance(found, Batch):
            self.position = Position(found.end, found.end)
            reject_oversize(found, self._rules.max_record_bytes)
            return found
        if found is None:
            return None
        self.at_end, end = True, start + len(found)
        ending = self._ending(content, end, now, finishing)
        self._hold(content, end > self.position.sent, ending)
        if ending is not Ending.FINAL or end <= self.position.sent:
            return None
        self.position = Position(start, end)  # should the block be completed after all, it ships
        return _damage(content, start, found, "the file ends inside a block")

    def _next_batch(self, content: Content, offset: int) -> Batch | bytes | None:
        """At the end of the file, the bytes that are not yet a whole block. None if it needs another turn."""
        size = READ_BYTES
        start = offset if self._header else 0
        while (data := content.read(start, size)) is not None:
            if not self._header:
                if not self._take_header(data):
                    if len(data) < size:
                        return data[offset:]
                    size *= 4
                    continue
                start, size = offset, READ_BYTES
            elif batch := self._block(content, self._header, start, data):
                return batch
            elif len(data) < size:
                return data
            else:
                size *= 4
        return None

    def _take_header(self, data: bytes) -> bool:
        try:
            self._header = read_header(data)
        except BoomError as error:
            raise OSError(errno.EINVAL, str(error)) from None
        return self._header is not None

    def _block(self, content: Content, header: Header, start: int, data: bytes) -> Batch | None:
        if not start:
            return Batch(content.origin, 0, header.size, [], list, time.time())
        try:
            if not (block := next_block(data, 0, header)):
                return None
            lines = decode_block(data, block, header)
        except BoomError as error:
            # Up to the next sync marker; without one, as far as cannot be the start of one.
            found = data.find(header.sync)
            end = found + len(header.sync) if found >= 0 else len(data) - len(header.sync)
            return _damage(content, start, data[:end], str(error)) if end > 0 else None
        count = len(lines.messages)
        batch = Batch(
            content.origin, start, start + block.end, lines.messages, ([start] * count).copy, time.time()
        )
        batch.columns = {
            "timestamp": _texts(lines.timestamps),
            "eventId": list(lines.event_ids),
            PLACE_COLUMN: list(range(start << _LINES_SHIFT, (start << _LINES_SHIFT) + count)),
        }
        return batch


def _texts(times: list[int]) -> list[str]:
    """A time that RFC 3339 cannot write is left out."""
    seconds = {
        second: rfc3339(second)[:-4] for second in {ms // 1000 for ms in times} if 0 <= second < _YEAR_10000
    }
    return [f"{seconds[ms // 1000]}{ms % 1000:03}Z" if ms // 1000 in seconds else ABSENT for ms in times]


def _damage(content: Content, start: int, data: bytes, cause: str) -> Batch:
    reject = Reject(start, NOT_A_RECORD + cause, io.BytesIO(data))
    return Batch(content.origin, start, start + len(data), [], list, time.time(), [reject])
