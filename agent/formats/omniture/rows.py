"""Rows and fields. A tab ends a field and a newline a row, unless a backslash protects it."""

import re
from collections.abc import Sequence

from agent.formats.framing import Ending, Frames
from agent.formats.lines import starts_of

CHARSET = "iso-8859-1"

# A CRLF is one break, whether or not its LF has a backslash of its own.
_ESCAPE = re.compile(r"\\(?:(\\)|\r\\?\n|[\t\n\r])")
_ESCAPE_OR_TAB = re.compile(r"\\([\\\t\n\r])|\t")
_ESCAPED_BREAK = re.compile(rb"\\\r?\n").search
_WITHIN_ROW = re.compile(rb"(?:[^\\\n]++|\\\r\n|\\[^\r]|\\\r(?=.))*+", re.DOTALL)


class FeedError(OSError):
    """A feed, schema or manifest that cannot be read. The message names the cause."""


def require_narrow(charset: str) -> None:
    """Rows are cut as bytes, before they are decoded."""
    if b"\t\n\\".decode(charset, "replace") != "\t\n\\":
        raise FeedError(f"a feed cannot be in {charset}; convert it to UTF-8")


def _ends_in_escape(line: bytes) -> bool:
    return bool((len(line) - len(line.rstrip(b"\\"))) % 2)


def _raw_rows(data: bytes) -> list[bytes]:
    """The last is what follows the last whole row."""
    lines = data.split(b"\n")
    if b"\\" not in data or not _ESCAPED_BREAK(data):
        return lines
    rows: list[bytes] = []
    first = 0
    for after, line in enumerate(lines, 1):
        if after == len(lines) or not _ends_in_escape(line.removesuffix(b"\r")):
            rows.append(b"\n".join(lines[first:after]))
            first = after
    return rows


def cut_rows(data: bytes, *, is_last: bool) -> Frames:
    """The rows of `data`, which starts at a row, still escaped but without their line ends."""
    raw = _raw_rows(data)
    half = raw.pop()
    if half and is_last:
        raw.append(half)
    rows = raw
    if b"\r" in data:
        rows = [row[:-1] if row.endswith(b"\r") and not _ends_in_escape(row[:-1]) else row for row in raw]
    return Frames(rows, len(data) - len(half), lambda: starts_of(raw)[:-1])


def end_of_row(data: bytes) -> tuple[int, bool]:
    """How much of `data` belongs to the row that it is in, and whether that ends. Never cuts an escape."""
    within = _WITHIN_ROW.match(data)
    assert within
    ended = data.startswith(b"\n", within.end())
    return within.end() + ended, ended


def row_texts(rows: Sequence[bytes], charset: str, *, keep_escapes: bool) -> list[str]:
    """Decoded. Unless escapes are kept, each tab that is left ends a field."""
    texts = [row.decode(charset, "replace") for row in rows]
    if keep_escapes:
        return texts
    return [_ESCAPE.sub(lambda found: found[1] or " ", text) if "\\" in text else text for text in texts]


def split_fields(texts: Sequence[str], *, keep_escapes: bool) -> list[list[str]]:
    """The fields of what `row_texts` gave."""
    if keep_escapes:
        return [_unescaped_fields(text) if "\\" in text else text.split("\t") for text in texts]
    return [text.split("\t") for text in texts]


def _unescaped_fields(text: str) -> list[str]:
    pieces = _ESCAPE_OR_TAB.split(text)
    fields = [[pieces[0]]]
    for escaped, following in zip(pieces[1::2], pieces[2::2]):
        if escaped is None:
            fields.append([following])
        else:
            fields[-1] += escaped, following
    return list(map("".join, fields))


class RowFramer:
    """Each record is a row's text, in UTF-8."""

    is_text = True
    quiet_after = None

    def __init__(self, charset: str, *, keep_escapes: bool) -> None:
        require_narrow(charset)
        self._charset = charset
        self._keep_escapes = keep_escapes

    def frame(self, data: bytes, ending: Ending) -> Frames:
        frames = cut_rows(data, is_last=ending is Ending.FINAL)
        if b"\\" in data or not data.isascii():
            texts = row_texts(frames.records, self._charset, keep_escapes=self._keep_escapes)
            frames.records = list(map(str.encode, texts))
        return frames

    def end_of_record(self, data: bytes) -> tuple[int, bool]:
        return end_of_row(data)
