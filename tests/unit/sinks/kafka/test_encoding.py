import random

import pytest
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from agent.model import Verdict
from agent.sinks.kafka.backlog import Backlog
from agent.sinks.kafka.compression import load_codec
from agent.sinks.kafka.encoding import MAX_RECORDS, Stamp, encode_values, frame_batch, size_alone
from tests.unit.sinks.parcels import lines, verdicts

NOW = 1_790_000_000_123
STAMP = Stamp(2**40 + 7, 3, 123_456)
# Around each point where a varint grows: the value's length, or the record's a few bytes earlier.
EDGES = [length for edge in (64, 8192, 1 << 20) for length in range(edge - 12, edge + 2)]
CODECS = ["gzip", "snappy", "lz4", "zstd"]


def ours(values, codec="none"):
    return b"".join(frame_batch(encode_values(values), len(values), NOW, STAMP, load_codec(codec)))


def aiokafkas(values):
    builder = DefaultRecordBatchBuilder(2, 0, 0, *STAMP, 1 << 30)
    for offset, value in enumerate(values):
        builder.append(offset, NOW, None, value, [])
    return bytes(builder.build())


@pytest.mark.parametrize("count", [1, 2, 63, 64, 65, 66, 1024, 1025, 8191, 8192, 8193, 8194, MAX_RECORDS])
def test_a_batch_equals_aiokafkas_byte_for_byte(count):
    chance = random.Random(count)
    for _ in range(5):
        values = [chance.randbytes(chance.randrange(chance.choice([2, 80, 400]))) for _ in range(count)]
        for _ in range(6):
            values[chance.randrange(count)] = chance.randbytes(chance.choice(EDGES))
        assert ours(values) == aiokafkas(values)


@pytest.mark.parametrize("offset", [0, 64, 8192])
def test_every_edge_of_length_at_every_width_of_offset(offset):
    values = [b""] * offset + [bytes(length) for length in EDGES]
    assert ours(values) == aiokafkas(values)


def test_more_distinct_lengths_than_are_remembered():
    values = [bytes(length) for length in range(8000)]
    assert ours(values) == aiokafkas(values)


def test_size_alone_is_exact():
    for length in 0, 1, *EDGES:
        assert size_alone(length) == len(aiokafkas([bytes(length)]))


@pytest.mark.parametrize("codec", CODECS)
def test_a_compressed_batch_is_smaller_and_decodes(codec):
    values = lines(3000, width=100)
    encoded = ours(values, codec)
    batch = DefaultRecordBatch(encoded)
    assert batch.validate_crc()
    assert batch.compression_type == CODECS.index(codec) + 1
    assert [record.value for record in batch] == values
    assert len(encoded) < len(ours(values)) / 3


@pytest.mark.parametrize("codec", CODECS)
def test_what_does_not_compress_goes_as_it_is(codec):
    values = [random.Random(1).randbytes(500)]
    assert ours(values, codec) == aiokafkas(values)


@pytest.mark.parametrize("seed", range(40))
def test_cutting_keeps_the_order_and_the_limit_and_refuses_only_what_cannot_fit(seed):
    chance = random.Random(seed)
    limit = chance.choice([50, 70, 300, 5000, 1_000_000])
    longest = chance.choice([1, 100, 600, 9000])
    groups = [
        [chance.randbytes(chance.randrange(longest)) for _ in range(chance.choice([0, 1, 5, 300]))]
        for _ in range(6)
    ]
    backlog = Backlog(("t", 0))
    for index, group in enumerate(groups):
        backlog.add((index, range(len(group))), group, sum(map(len, group)))
    sent = []
    while backlog:
        if values := backlog.next_batch(limit, None):
            assert len(ours(values)) <= limit
            backlog.accept(len(values))
            sent += values
    places = {(p, i): value for p, group in enumerate(groups) for i, value in enumerate(group)}
    refused = {place: Verdict.REFUSED for place, value in places.items() if len(aiokafkas([value])) > limit}
    assert verdicts(backlog.failures) == refused
    assert sent == [value for place, value in places.items() if place not in refused]
