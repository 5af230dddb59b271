"""Read a compressed generation by the offsets of its content."""

from agent.formats.compression import decompressor
from agent.sources.files.identity import Read

_INPUT_BYTES = 128 << 10
_SKIP_BYTES = 4 << 20  # per call, so that finding a far watermark never holds up other files


class Archive:
    def __init__(self, compression: str) -> None:
        self._compression = compression
        self._restart()

    def _restart(self) -> None:
        self._decompressor, self._damage_type = decompressor(self._compression)
        self._taken = 0  # of the compressed bytes
        self._buffer = b""
        self._buffer_start = 0
        self.finished = False  # it ended where its format says
        self.damage: str | None = None  # why it ended elsewhere

    @property
    def size(self) -> int:
        return self._buffer_start + len(self._buffer)

    def read(self, raw: Read, offset: int, size: int) -> bytes | None:
        """None if `offset` is not reached yet. Going back before the last offset starts over."""
        if offset < self._buffer_start:
            self._restart()
        if offset - self.size > _SKIP_BYTES:
            self._buffer_start, self._buffer = self.size, b""
            self._buffer_start += len(self._inflate(raw, _SKIP_BYTES))
            return b"" if self.finished or self.damage else None
        buffer = self._buffer + self._inflate(raw, offset + size - self.size)
        dropped = min(offset - self._buffer_start, len(buffer))
        self._buffer_start, self._buffer = self._buffer_start + dropped, buffer[dropped:]
        return self._buffer[:size]

    def _inflate(self, raw: Read, wanted: int) -> bytes:
        pieces = []
        while wanted > 0 and not self.finished and not self.damage:
            data = b""
            if self._decompressor.eof:  # another member may follow, perhaps after padding
                self._taken -= len(self._decompressor.unused_data)
                following = raw(self._taken, _INPUT_BYTES)
                if not following.strip(b"\0"):
                    self.finished = True
                    break
                self._taken += len(following) - len(following.lstrip(b"\0"))
                self._decompressor, _ = decompressor(self._compression)
            starved = False
            if self._decompressor.needs_input:
                data = raw(self._taken, _INPUT_BYTES)
                self._taken += len(data)
                starved = not data
            try:
                pieces.append(self._decompressor.decompress(data, wanted))
            except self._damage_type as error:
                self.damage = f"its {self._compression} data is damaged ({error})"
                break
            wanted -= len(pieces[-1])
            if starved and not pieces[-1] and not self._decompressor.eof:
                self.damage = f"its {self._compression} data stops before its end"
        return b"".join(pieces)
