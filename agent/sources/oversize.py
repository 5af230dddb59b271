"""The dead letter that a record over the limit becomes."""

import codecs
import io
from typing import IO

from agent.config.units import show_size
from agent.model import Batch, Reject


def too_large(offset: int, size: int, body: IO[bytes], limit: int) -> Reject:
    return Reject(offset, f"a record of {size} bytes is over max_record_bytes ({show_size(limit)})", body)


class Oversize:
    def __init__(
        self, start: int, charset: str | None, directory: str | None, end: int | None = None
    ) -> None:
        """Without a charset the bytes are kept as they are. `end` is where a frame says that it ends."""
        import tempfile

        self.copied_to = start
        self.charset, self.end = charset, end
        self.body: IO[bytes] = tempfile.TemporaryFile(dir=directory, buffering=0)  # noqa: SIM115
        self._size = 0
        self._decoder = codecs.getincrementaldecoder(charset or "utf-8")("replace")

    def append(self, data: bytes) -> None:
        text = data if self.charset in (None, "utf-8") else self._decoder.decode(data).encode()
        if self.charset and not self.copied_to:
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
        tail = self.body.read(2) if self.charset else b""
        size = self._size - len(tail) + len(tail.removesuffix(b"\n").removesuffix(b"\r"))
        self.body.truncate(size)
        self.body.seek(0)
        return size


def reject_oversize(batch: Batch, limit: int) -> None:
    if max(map(len, batch.records), default=0) > limit:
        located = list(enumerate(zip(batch.offsets(), batch.records)))
        large = [(offset, record) for _, (offset, record) in located if len(record) > limit]
        batch.rejects = [
            *batch.rejects,
            *(too_large(at, len(body), io.BytesIO(body), limit) for at, body in large),
        ]
        kept = batch.only([row for row, (_, record) in located if len(record) <= limit])
        batch.records, batch.columns, batch.size = kept.records, kept.columns, kept.size
        batch.offsets = [offset for _, (offset, record) in located if len(record) <= limit].copy
