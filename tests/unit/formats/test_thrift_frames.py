import json
from base64 import b64decode
from random import Random
from zlib import crc32

import pytest

from agent.formats.framing import Ending
from agent.formats.thrift import BINARY, I64, LoggingAuditHeaders, encode_frame, encode_struct
from agent.formats.thrift_frames import ThriftFrames

HEADERS = LoggingAuditHeaders("host", "log", 1, 2, 3, 4, True)
NAMES = "_key", "_nanos", "_checksum", "_audit_headers"


def read(data, cuts=(), limit=1 << 20, **options):
    """Each record with its columns and end, and each reject, from reads that stop at `cuts`."""
    framer, at, rows, rejects = ThriftFrames(limit, **options), 0, [], []
    for end, ending in [*((cut, Ending.OPEN) for cut in sorted(cuts)), (len(data), Ending.FINAL)]:
        frames = framer.frame(data[at:end], ending)
        columns = [frames.columns.get(name, [None] * len(frames.records)) for name in NAMES]
        rows += zip(frames.records, *columns, [at + end for end in frames.columns["_end"]], strict=True)
        rejects += [(at + start, at + end) for start, end, _ in frames.rejects]
        at += frames.consumed
    return rows, rejects


@pytest.mark.parametrize("name", ["plain", "audited", "rotated"])
def test_singers_logs_give_their_expected_records(shared_data, name):
    root = shared_data / "singer"
    expected = [json.loads(line) for line in (root / f"{name}.expected.jsonl").read_text().splitlines()]
    assert len(expected) == 200
    for file in {row["file"] for row in expected}:
        rows = [row for row in expected if row["file"] == file]
        data = next(root.rglob(file)).read_bytes()
        assert read(data, ships_bad_checksums=True)[0] == [
            (
                b64decode(row["message_b64"]),
                None if row["key_b64"] is None else b64decode(row["key_b64"]),
                row["timestampInNanos"],
                row["checksum"],
                row["loggingAuditHeaders_b64"] and b64decode(row["loggingAuditHeaders_b64"]),
                row["next_offset"],
            )
            for row in rows
        ]
        assert read(data)[1] == [(r["offset"], r["next_offset"]) for r in rows if r["checksum_ok"] is False]


def test_columns_that_no_record_has_are_left_out():
    frames = ThriftFrames(100).frame(
        bytes.fromhex("000000120b0001000000016b0b000200000002686900"), Ending.OPEN
    )
    assert (frames.records, frames.columns) == ([b"hi"], {"_key": [b"k"], "_end": [22]})


def test_audit_headers_survive_encoding():
    assert LoggingAuditHeaders.decode(HEADERS.encode()) == HEADERS


@pytest.mark.parametrize("length", [0, 5, 40, 5000, 1 << 24, (1 << 31) - 1, (1 << 32) - 1])
@pytest.mark.parametrize("place", [0, 7])
def test_a_wrong_length_holds_up_nothing(length, place):
    bad = bytearray(encode_frame(b"bad"))
    bad[place : place + 4] = length.to_bytes(4)
    frames = ThriftFrames(1 << 20).frame(bytes(bad) + encode_frame(b"good"), Ending.OPEN)
    assert (frames.records, [reject[:2] for reject in frames.rejects]) == ([b"good"], [(0, len(bad))])


def framed(body):
    return len(body).to_bytes(4) + body


def test_frames_of_mixed_shapes_keep_their_own_fields():
    random, data, expected = Random(1), b"", []
    for number in range(500):
        message = b"%d" % number
        values = b"k" + message, number, crc32(message), HEADERS._replace(sequence=number).encode()
        key, nanos, checksum, headers = values = [random.choice([value, None]) for value in values]
        unknown = random.choice([(9, BINARY, b"u" * random.randrange(7)), (8, I64, number), (9, I64, None)])
        data += framed(encode_frame(message, *values)[4:-1] + encode_struct([unknown]))
        expected.append((message, key, nanos, checksum, headers, len(data)))
    assert read(data) == (expected, [])


@pytest.mark.parametrize(
    "field",
    [
        b"\x0c\0\x09" * 10_000 + b"\0" * 10_000,
        b"\x0f\0\x09" + b"\x0f\0\0\0\1" * 10_000 + b"\3\0\0\0\0",
        b"\x0f\0\x09\x0c\x7f\xff\xff\xff",
        b"\x0d\0\x09\3\3\xff\xff\xff\xff",
    ],
    ids=["deep structs", "deep lists", "long list", "long map"],
)
def test_a_frame_past_the_limits_is_damage(field):
    good, bad = encode_frame(b"good"), framed(encode_frame(b"bad")[4:-1] + field + b"\0")
    rows, rejects = read(good * 5 + bad + good)
    assert [row[0] for row in rows] == [b"good"] * 6
    assert rejects == [(len(good) * 5, len(good) * 5 + len(bad))]


@pytest.mark.parametrize("seed", range(20))
def test_damaged_logs_give_one_answer_that_accounts_for_every_byte(seed):
    random = Random(seed)
    for _ in range(40):
        frames, is_mixed, shape = [], random.random() < 0.5, random.choices((0, 1), k=4)
        for number in range(30):
            message = random.randbytes(random.randrange(60))
            values = b"k%d" % number, number, crc32(message), HEADERS._replace(sequence=number).encode()
            shape = random.choices((0, 1), k=4) if is_mixed else shape
            frames.append(encode_frame(message, *(v if has else None for v, has in zip(values, shape))))
        data, harms = bytearray(b"".join(frames)), random.randrange(4)
        for _ in range(harms):
            at = random.randrange(len(data))
            junk = random.choice(
                [random.randbytes(1), random.randbytes(9), b"", bytes(random.choice([3, 70_000]))]
            )
            data[at : at + random.choice([0, 1, 4])] = junk
        data = bytes(data)
        rows, rejects = read(data)
        assert (rows, rejects) == read(data, random.choices(range(len(data)), k=25))
        assert len(rows) >= 30 - 2 * harms
        spans = sorted(rejects + [(row[-1] - len(encode_frame(*row[:-1])), row[-1]) for row in rows])
        ends = [0, *(end for _, end in spans)]
        assert ends[-1] == len(data)
        # A damaged field id makes an unknown field, which a record does not account for.
        assert all(start >= end for (start, _), end in zip(spans, ends))
        assert sum(start != end for (start, _), end in zip(spans, ends)) <= harms
