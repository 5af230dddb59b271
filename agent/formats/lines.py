"""One record per line."""

import io
from collections.abc import Sequence
from itertools import accumulate
from operator import itemgetter

from agent.formats.framing import Ending, Frames

_LONG_LINE, _LONG_PIECE = 128, 768
_without_last_byte = itemgetter(slice(-1))


def starts_of(pieces: Sequence[bytes], first: int = 0) -> list[int]:
    """Where each piece starts, and then where the next would, with one byte between pieces."""
    return list(accumulate([len(piece) + 1 for piece in pieces], initial=first))


def tidy(records: list[bytes], data: bytes) -> list[bytes]:
    """Remove the CRs of line ends, and the NULs that a hole in the file puts before a line."""
    if b"\r" in data:
        records = [record.replace(b"\r\n", b"\n").removesuffix(b"\r") for record in records]
    if b"\0" in data:
        records = [record.lstrip(b"\0") for record in records]
    return records


def split_lines(data: bytes) -> list[bytes]:
    """As `split`, which looks at each byte in turn. For long lines, memchr and a copy cost less."""
    if data.find(b"\n") < _LONG_LINE:
        return data.split(b"\n")
    lines = list(map(_without_last_byte, io.BytesIO(data)))
    if data.endswith(b"\n"):
        lines.append(b"")
    else:
        lines[-1] += data[-1:]
    return lines


def split_at(data: bytes, separator: bytes, expected: int) -> list[bytes]:
    """The same for any byte, where about `expected` pieces will come of it."""
    if len(data) < expected * _LONG_PIECE:
        return data.split(separator)
    pieces, start = [], 0
    while (end := data.find(separator, start)) >= 0:
        pieces.append(data[start:end])
        start = end + 1
    return [*pieces, data[start:]]


class Lines:
    is_text = True
    quiet_after = None

    def frame(self, data: bytes, ending: Ending) -> Frames:
        lines = split_lines(data)
        half = lines.pop()
        if half and ending is Ending.FINAL:
            lines.append(half)
        return Frames(tidy(lines, data), len(data) - len(half), lambda: starts_of(lines)[:-1])

    def end_of_record(self, data: bytes) -> tuple[int, bool]:
        end = data.find(b"\n") + 1
        return (end, True) if end else (len(data), False)
