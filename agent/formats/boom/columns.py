"""The lines of one inflated Avro block, as columns."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import astuple

from agent.formats.boom.datums import BoomError, read_count, read_long
from agent.formats.boom.resolution import Resolved
from agent.model import pick

MAX_BLOCK_LINES = 1 << 20  # more than fit between two sync markers of any writer


class Columns(Struct):
    timestamps: list[int] = []  # epoch milliseconds
    messages: list[bytes] = []
    event_ids: list[int] = []
    create_times: list[int] = []
    block_numbers: list[int] = []
    line_numbers: list[int] = []  # from 1 in each record

    def __len__(self) -> int:
        return len(self.messages)

    def take(self, rows: Sequence[int]) -> "Columns":
        return Columns(*(pick(column, rows) for column in astuple(self)))


def decode_records(data: bytes, records: int, schema: Resolved) -> Columns:
    if records > MAX_BLOCK_LINES:
        raise BoomError(f"a block has more than {MAX_BLOCK_LINES} records")
    columns = Columns()
    read_record = _read_usual if schema.in_usual_order else _read_any
    at = 0
    try:
        for _ in range(records):
            create_time, block_number, at = read_record(data, at, schema, columns)
            count = len(columns.messages) - len(columns.line_numbers)
            columns.create_times += [create_time] * count
            columns.block_numbers += [block_number] * count
            columns.line_numbers += range(1, count + 1)
    except IndexError:
        raise BoomError("a record runs past the end of its block") from None
    if at != len(data):
        raise BoomError("a block's records do not fill it")
    return columns


def _check_room(columns: Columns, count: int) -> None:
    if len(columns.messages) + count > MAX_BLOCK_LINES:
        raise BoomError(f"a block has more than {MAX_BLOCK_LINES} lines")


def _read_any(data: bytes, at: int, schema: Resolved, columns: Columns) -> tuple[int, int, int]:
    record, at = schema.read_record(data, at)
    lines = record["logLines"]
    _check_room(columns, len(lines))
    columns.timestamps += [record["second"] * 1000 + line["ms"] for line in lines]
    columns.messages += [line["message"] for line in lines]
    columns.event_ids += [line.get("eventId", 0) for line in lines]
    return record["createTime"], record["blockNumber"], at


def _read_usual(data: bytes, at: int, schema: Resolved, columns: Columns) -> tuple[int, int, int]:
    """Most of a search's time goes here, so numbers of one or two bytes are read without a call."""
    second, at = read_long(data, at)
    create_time, at = read_long(data, at)
    block_number, at = read_long(data, at)
    base, has_event_id = second * 1000, schema.has_event_id
    timestamps, messages = columns.timestamps, columns.messages
    while True:
        count, at = read_count(data, at)
        if not count:
            return create_time, block_number, at
        _check_room(columns, count)
        columns.event_ids += [0] * count
        for _ in range(count):
            ms = data[at]
            if ms < 0x80 and not ms % 2:
                timestamps.append(base + ms // 2)
                at += 1
            elif not ms % 2 and (high := data[at + 1]) < 0x80:
                timestamps.append(base + (ms // 2 + high * 64 - 64))
                at += 2
            else:
                ms, at = read_long(data, at)
                timestamps.append(base + ms)
            if has_event_id:
                if data[at]:
                    columns.event_ids[len(messages)], at = read_long(data, at)
                else:
                    at += 1
            size = data[at]
            if size < 0x80:
                start = at + 1
            elif (high := data[at + 1]) < 0x80:
                size += high * 128 - 128
                start = at + 2
            else:
                size, start = read_long(data, at)
                size = size * 2 if size >= 0 else 1
            if size % 2:
                raise BoomError("a length is negative")
            at = start + size // 2
            messages.append(data[start:at])
