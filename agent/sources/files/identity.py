"""Tell by content whether a file is one that we knew."""

import zlib
from collections.abc import Callable
from enum import IntEnum

from agent.state.records import Anchor, Fingerprint

HEAD_BYTES = 1024
TAIL_BYTES = 256

Read = Callable[[int, int], bytes]  # offset, size


class Likeness(IntEnum):
    DIFFERENT = 0  # or too short to tell; when in doubt, read again
    PREFIX = 1  # a copy made before the last bytes that we saw were written
    SAME = 2


def _holds(anchor: Anchor, read: Read) -> bool:
    data = read(anchor.end - anchor.length, anchor.length)
    return len(data) == anchor.length and zlib.crc32(data) == anchor.crc


def is_intact(fingerprint: Fingerprint, read: Read) -> bool:
    """The check on every read of a file: it has been neither truncated nor written over."""
    head, tails = fingerprint.head, fingerprint.tails
    return (not tails or _holds(tails[-1], read)) and (not head or _holds(head, read))


def compare(fingerprint: Fingerprint, read: Read, size: int) -> Likeness:
    """Of another file, whose first `size` bytes can be read."""
    anchors = [*filter(None, [fingerprint.head]), *fingerprint.tails]
    fitting = [anchor for anchor in anchors if anchor.end <= size]
    if not fitting or not all(_holds(anchor, read) for anchor in fitting):
        return Likeness.DIFFERENT
    if len(fitting) == len(anchors):
        return Likeness.SAME
    # A shared banner proves nothing: the evidence must reach well into the file.
    is_convincing = any(anchor.end * 4 >= size for anchor in fingerprint.tails if anchor.end <= size)
    return Likeness.PREFIX if is_convincing else Likeness.DIFFERENT


def is_prefix(read: Read, size: int, whole: Read) -> bool:
    """Whether `size` bytes look like the start of `whole`, as a copy under way does."""
    spans = (0, min(size, HEAD_BYTES)), (max(0, size - TAIL_BYTES), min(size, TAIL_BYTES))
    return all(read(*span) == whole(*span) for span in spans)


def wants_head(fingerprint: Fingerprint) -> bool:
    return not fingerprint.head or fingerprint.head.end < HEAD_BYTES


def extend(fingerprint: Fingerprint, offset: int, data: bytes) -> None:
    """Take in bytes seen at `offset`. Trailing NULs are left out, as they may yet be filled."""
    if not offset and wants_head(fingerprint):
        head = data[:HEAD_BYTES].rstrip(b"\0")
        if len(head) > (fingerprint.head.end if fingerprint.head else 0):
            fingerprint.head = Anchor(len(head), len(head), zlib.crc32(head))
    sample = data[-TAIL_BYTES:]
    kept = sample.rstrip(b"\0")
    end = offset + len(data) - len(sample) + len(kept)
    tails = fingerprint.tails
    if kept and (not tails or end > tails[-1].end):
        # Earlier anchors stay at doubling distances, so that a shorter copy can be checked too.
        if len(tails) > 1 and tails[-1].end < 2 * tails[-2].end:
            tails.pop()
        tails.append(Anchor(end, len(kept), zlib.crc32(kept)))


def shorten(fingerprint: Fingerprint, size: int) -> None:
    fingerprint.tails = [anchor for anchor in fingerprint.tails if anchor.end <= size]
    if fingerprint.head and fingerprint.head.end > size:
        fingerprint.head = None
