"""Text that is not UTF-8 becomes UTF-8 as it is framed, while offsets stay those of the file."""

import codecs

from agent.formats.framing import Ending, Framer, Frames
from agent.formats.lines import starts_of

BYTE_ORDER_MARKS = {
    "utf-8": codecs.BOM_UTF8,
    "utf-32-le": codecs.BOM_UTF32_LE,  # before utf-16-le, whose mark it starts with
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
}
_WITHOUT_MARK = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}


def marked_charset(head: bytes) -> str | None:
    return next((charset for charset, mark in BYTE_ORDER_MARKS.items() if head.startswith(mark)), None)


def charset_in_use(configured: str, marked: str | None) -> str:
    return marked or _WITHOUT_MARK.get(configured, configured)


class Transcoded:
    def __init__(self, framer: Framer, charset: str) -> None:
        self._framer = framer
        self._charset = charset
        self._newline = "\n".encode(charset)
        self.is_text = len(self._newline) == 1  # in the wide charsets, NUL is part of most characters
        self.quiet_after = framer.quiet_after

    def frame(self, data: bytes, ending: Ending) -> Frames:
        text, original = self._transcode(data)
        frames = self._framer.frame(text, ending)
        return Frames(
            frames.records, original[frames.consumed], lambda: [original[i] for i in frames.starts()]
        )

    def end_of_record(self, data: bytes) -> tuple[int, bool]:
        width = len(self._newline)
        data = data[: len(data) - len(data) % width]
        text, original = self._transcode(data)
        length, ended = self._framer.end_of_record(text)
        if length == len(text):
            return len(data), ended
        return (original[length] if ended else original[length + 1] - width), ended

    def _transcode(self, data: bytes) -> tuple[bytes, dict[int, int]]:
        """The UTF-8, and for the start of each line in it, the start of that line in `data`."""
        width = len(self._newline)
        lines, starts = [], [0]
        found = data.find(self._newline)
        while found >= 0:
            if not found % width:  # elsewhere, the bytes belong to two other characters
                lines.append(data[starts[-1] : found])
                starts.append(found + width)
            found = data.find(self._newline, found + 1)
        lines.append(data[starts[-1] :])
        lines = [line.decode(self._charset, "replace").encode() for line in lines]
        return b"\n".join(lines), dict(zip(starts_of(lines), starts))
