import random
import struct
import tracemalloc
import zlib
from io import BytesIO

import cramjam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.formats import coansys
from agent.formats.sequencefile import MAX_BYTES, SequenceFileError, read_values, write_records
from tests.coansys_peers import entry, hadoop, pairs, parse

SYNC = bytes(range(16))
PAIRS = st.lists(st.tuples(st.text(), st.text(max_size=200)), max_size=4)
MESSAGES = [entry(f"label{number}", [("path", "/é" * number)]).SerializeToString() for number in range(5)]


def values_of(data):
    return list(read_values(BytesIO(data).read))


def plain(values):
    return b"".join(write_records((("key", value) for value in values), SYNC))


def sized(data):
    return bytes([len(data)]) + data


def header(in_blocks, codec=b"DefaultCodec"):
    start = plain([])[: -len(SYNC) - 6]
    return start + bytes([1, in_blocks]) + sized(b"org.apache.hadoop.io.compress." + codec) + bytes(4) + SYNC


def writable(value):
    return struct.pack(">i", len(value)) + value


def by_record(values):
    packed = [zlib.compress(writable(value)) for value in values]
    return header(False) + b"".join(struct.pack(">iib", len(each) + 1, 1, 0) + each for each in packed)


def by_block(values, count=None):
    wrapped = [writable(value) for value in values]
    parts = b"\1" * len(values), bytes(len(values)), bytes(map(len, wrapped)), b"".join(wrapped)
    body = b"".join(sized(zlib.compress(part)) for part in parts)
    return header(True) + b"\xff" * 4 + SYNC + bytes([count or len(values)]) + body


def test_every_layout_that_hadoop_writes_is_read(tmp_path):
    chance = random.Random(1)
    values = [chance.randbytes(size) for size in [0, 1, 123, 124, 255, 256, 70_000, *range(300)]]
    hadoop("write", tmp_path, stdin="".join(value.hex() + "\n" for value in values))
    files = list(tmp_path.glob("[A-Z]*"))
    assert len(files) == 8
    for file in files:
        assert values_of(file.read_bytes()) == values, file.name


@given(st.text(), PAIRS)
def test_entries_agree_with_protobuf(label, fields):
    theirs = entry(label, fields)
    assert coansys.InputEntry(label, fields).encode() == theirs.SerializeToString()
    for field in theirs.field:
        field.comment, field.language = "skipped", "pl"
    unknown_fields = b"\x18\x81\x01" + b"\x21" + bytes(8) + b"\x2d" + bytes(4) + b"\x32\x01x"
    assert coansys.decode_entry(theirs.SerializeToString() + unknown_fields) == (label, fields)


@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 2**31 - 1), PAIRS, PAIRS)
def test_protobuf_reads_results(timestamp, limit, partitions, statistics):
    row = coansys.Statistics(timestamp, partitions, statistics)
    read = parse(
        "SelectedStatistics", coansys.SelectedStatistics("n", "ASC", limit, partitions, [row]).encode()
    )
    assert (read.selected_stat, read.sort_order, read.limit) == ("n", "ASC", limit)
    assert pairs(read.fixed_partitions) == partitions
    assert [(each.timestamp, pairs(each.partitions), pairs(each.statistics)) for each in read.stats] == [row]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"text\n", "not a SequenceFile"),
        (b"SEQ\x05", "version 5"),
        (plain([]).replace(b"BytesWritable", b"FloatWritable"), "FloatWritable"),
        (header(False, b"LzoCodec"), "LzoCodec"),
        (plain(MESSAGES)[:-1], "cut short"),
        (plain([]) + b"\xff" * 20, "sync marker"),
        (plain([]) + struct.pack(">i", MAX_BYTES + 1), "outside 0 to"),
        (by_record(MESSAGES)[:-1] + b"?", "damaged zlib"),
        (by_block(MESSAGES, count=4), "more records"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(data, cause):
    with pytest.raises(SequenceFileError, match=cause):
        values_of(data)


def test_zstd_records():
    # Hadoop cannot write these without its native library.
    packed = bytes(cramjam.zstd.compress(writable(b"value")))
    record = struct.pack(">iib", len(packed) + 1, 1, 0) + packed
    assert values_of(header(False, b"ZStandardCodec") + record) == [b"value"]


def test_inflation_stops_at_the_limit():
    with pytest.raises(SequenceFileError, match="more than 64 MiB"):
        values_of(by_record([bytes(MAX_BYTES)]))


def test_a_claimed_length_allocates_nothing(tmp_path):
    (tmp_path / "file").write_bytes(plain([]) + struct.pack(">ii", MAX_BYTES, 0))
    tracemalloc.start()
    try:
        with open(tmp_path / "file", "rb") as file, pytest.raises(SequenceFileError, match="cut short"):
            list(read_values(file.read))
        assert tracemalloc.get_traced_memory()[1] < MAX_BYTES // 16
    finally:
        tracemalloc.stop()


def test_too_many_fields_are_refused():
    with pytest.raises(coansys.MessageError, match="more than 100000 fields"):
        coansys.decode_entry(b"\x0a\x00" * (coansys.MAX_FIELDS + 1))


@pytest.mark.parametrize("layout", [plain, by_record, by_block])
def test_mutations_raise_only_our_errors(layout):
    sound, chance, refused = layout(MESSAGES), random.Random(8), 0
    assert values_of(sound) == MESSAGES
    for _ in range(3000):
        data, at = bytearray(sound), chance.randrange(len(sound))
        data[at : at + chance.choice([0, 1, 1, 1, 4, 999])] = chance.randbytes(chance.choice([0, 1, 1, 4]))
        try:
            for value in values_of(data):
                coansys.decode_entry(value)
        except (SequenceFileError, coansys.MessageError):
            refused += 1
    assert refused > 1500
