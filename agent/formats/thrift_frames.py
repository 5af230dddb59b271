"""Singer's Thrift logs: LogMessages, each behind its length, with nothing to mark where one starts.

A length is believed only as far as the struct behind it agrees. Every verdict rests on a bounded
run of bytes from the frame's start, so it does not depend on how reads are cut.
"""

import re
import struct
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any

from isal.isal_zlib import crc32

from agent.formats import thrift
from agent.formats.framing import END_COLUMN, NOT_A_RECORD, Ending, Frames
from agent.formats.thrift_columns import COLUMNS, MOST_VALUES, read_tails, read_values

WHOLE_FRAME = "as a Thrift frame: "  # starts the reason of a dead letter that kept its envelope
DAMAGED = NOT_A_RECORD + "damaged or unfinished Thrift bytes"
LONGEST_FRAME = 256 << 20  # any longer length is damage

_ENVELOPE_BYTES = 1 << 16  # what a frame may have beyond max_record_bytes and still be read at once
_DAMAGE_BYTES = 1 << 16  # in one dead letter
_KEY_TAG, _MESSAGE_TAG = b"\x0b\0\1", b"\x0b\0\2"
_FIRST_TAG = re.compile(b"\x0b\0[\1\2]")
_head, _field = struct.Struct(">I3sI").unpack_from, struct.Struct(">3sI").unpack_from


class _Verdict(Enum):
    GOOD = auto()
    BAD = auto()
    SHORT = auto()  # more bytes will tell
    HUGE = auto()  # seems a frame, but too large to hold


class _Found:
    """Frames of one read, as columns."""

    def __init__(self) -> None:
        self.records: list[bytes] = []
        self.starts: list[int] = []
        self.ends: list[int] = []
        self.columns: dict[str, list[Any]] = {}

    def add(self, records: list[bytes], bounds: list[int], columns: Mapping[str, list[Any]]) -> None:
        for name in columns.keys() | self.columns.keys():
            if name not in self.columns:
                self.columns[name] = [None] * len(self.records)
            self.columns[name] += columns.get(name) or [None] * len(records)
        self.records += records
        self.starts += bounds[:-1]
        self.ends += bounds[1:]

    def remove(self, rows: Mapping[int, object]) -> None:
        lists: list[list[Any]] = [self.records, self.starts, self.ends, *self.columns.values()]
        for values in lists:
            values[:] = [value for row, value in enumerate(values) if row not in rows]


class ThriftFrames:
    is_text = False
    quiet_after = None

    def __init__(self, max_record_bytes: int, *, ships_bad_checksums: bool = False) -> None:
        self._max_record_bytes = max_record_bytes
        self._ships_bad_checksums = ships_bad_checksums
        self._longest = max_record_bytes + _ENVELOPE_BYTES
        # Given this much, `frame` gets on, unless the first frame is too large to hold.
        self.window = self._longest + _DAMAGE_BYTES + 8

    def frame(self, data: bytes, ending: Ending) -> Frames:
        found, rejects, at, most = _Found(), [], 0, len(data)
        while at < len(data):
            after = _take_run(data, at, most, found, self._longest)
            # After odd frames, start small: a long run that fails would be looked at again and again.
            at, most = after, most * 4 if after > at else 1
            if most > 1:
                continue
            verdict = self._judge(data, at, MOST_VALUES)
            if verdict is _Verdict.GOOD:
                after = at + frame_size(data, at)
                record, columns = read_frame(data[at:after])
                found.add([record], [at, after], {name: [value] for name, value in columns.items()})
            elif verdict is _Verdict.HUGE and (end := at + frame_size(data, at)) <= len(data):
                after, reason = (at + 4, DAMAGED) if data[end - 1] else (end, too_large(end - at))
                rejects.append((at, after, reason))
            elif verdict is not _Verdict.BAD and ending is not Ending.FINAL:
                break
            elif (resumed := self._next_frame(data, at, ending, verdict is _Verdict.BAD)) is not None:
                rejects.append((at, after := resumed, DAMAGED))
            else:
                rejects += [(at, len(data), DAMAGED)] if ending is Ending.FINAL else []
                break
            at = after
        return self._screened(found, at, rejects, len(data))

    def end_of_record(self, data: bytes) -> tuple[int, bool]:
        raise NotImplementedError("only a frame's length says where it ends")

    def _judge(self, data: bytes, at: int, most_values: int) -> _Verdict:
        if len(data) < at + 4:
            return _Verdict.SHORT
        end, horizon = at + frame_size(data, at), at + self._longest
        if end - at > max(LONGEST_FRAME, self._longest):
            return _Verdict.BAD
        try:
            fields = list(thrift.walk(data, at + 4, min(end, horizon, len(data)), most_values))
        except thrift.Truncated as cut:
            if cut.needed > end or (
                end > horizon and len(data) >= at + 7 and not _FIRST_TAG.match(data, at + 4)
            ):
                return _Verdict.BAD
            if len(data) < min(end, horizon):
                return _Verdict.SHORT
            return _Verdict.HUGE if end - cut.needed < _ENVELOPE_BYTES else _Verdict.BAD
        except thrift.ThriftError:
            return _Verdict.BAD
        has_message = any(field[:2] == (thrift.MESSAGE, thrift.BINARY) for field in fields)
        return _Verdict.GOOD if has_message and fields[-1][3] + 1 == end else _Verdict.BAD

    def _next_frame(self, data: bytes, at: int, ending: Ending, is_damage: bool) -> int | None:
        """Where the bytes at `at`, which are no frame, end. None if that is not known yet."""
        last = at + _DAMAGE_BYTES if is_damage else len(data)
        for tag in _FIRST_TAG.finditer(data, at + 5, last + 7):
            verdict = self._judge(data, tag.start() - 4, 32)
            if verdict in (_Verdict.GOOD, _Verdict.HUGE):
                return tag.start() - 4
            if verdict is _Verdict.SHORT and ending is not Ending.FINAL:
                return None
        return last if len(data) >= last + 7 else None

    def _screened(
        self, found: _Found, consumed: int, rejects: list[tuple[int, int, str]], size: int
    ) -> Frames:
        records, limit, reasons, oddities = found.records, self._max_record_bytes, {}, []
        if size > limit and max(map(len, records), default=0) > limit:
            reasons = {
                row: too_large(len(record)) for row, record in enumerate(records) if len(record) > limit
            }
        if (given := found.columns.get("_checksum")) and given != (actual := list(map(crc32, records))):
            wrong = [row for row, checksum in enumerate(given) if checksum not in (None, actual[row])]
            oddities = [(found.starts[row], "bad_checksum") for row in wrong]
            if not self._ships_bad_checksums:
                reasons |= dict.fromkeys(wrong, NOT_A_RECORD + "a Thrift frame with a wrong checksum")
        if reasons:
            rejects += [(found.starts[row], found.ends[row], reason) for row, reason in reasons.items()]
            found.remove(reasons)
        columns = {name: values for name, values in found.columns.items() if _has_any(values)}
        columns[END_COLUMN] = found.ends
        return Frames(records, consumed, found.starts.copy, columns, sorted(rejects), 0, oddities)


def _has_any(values: list[Any]) -> bool:
    return any(value is not None for value in values)


def too_large(size: int) -> str:
    return f"{WHOLE_FRAME}a record of {size} bytes is over max_record_bytes"


def frame_size(data: bytes, at: int = 0) -> int:
    return 4 + int.from_bytes(data[at : at + 4], "big")


def read_frame(frame: bytes) -> tuple[bytes, dict[str, Any]]:
    """The record and its columns. Raises ThriftError."""
    values = read_values(frame, 4)
    if (record := values.pop("", None)) is None:
        raise thrift.ThriftError("the frame has no message")
    return record, values


def with_envelope(record: bytes, columns: Mapping[str, Sequence[Any]], row: int) -> bytes | None:
    """The frame that `read_frame` would undo, if the record has anything to keep."""
    values = [columns[name][row] if name in columns else None for name in COLUMNS.values()]
    return thrift.encode_frame(record, *values) if _has_any(values) else None


def _take_run(data: bytes, at: int, most: int, found: _Found, longest: int) -> int:
    """Take up to `most` frames that open with the key or the message, as every client writes them."""
    records: list[bytes] = []
    keys: dict[int, bytes] = {}
    tails, bounds, size = [], [at], min(len(data), at + longest)
    try:
        for row in range(min(most, size)):
            length, tag, count = _head(data, at)
            start = at + 11
            if tag == _KEY_TAG:
                stop = start + count
                keys[row] = data[start:stop]
                tag, count = _field(data, stop)
                start = stop + 7
            stop = start + count
            at += length + 4
            if tag != _MESSAGE_TAG or not stop < at <= size:
                break
            records.append(data[start:stop])
            tails.append(data[stop:at])
            bounds.append(at)
    except struct.error:  # the data has ended
        pass
    if not records:
        return bounds[0]
    keys.pop(len(records), None)
    count, columns = read_tails(tails)
    if keys:
        columns["_key"] = list(
            keys.values() if len(keys) == count == len(tails) else map(keys.get, range(count))
        )
    found.add(records[:count], bounds[: count + 1], columns)
    return bounds[count]
