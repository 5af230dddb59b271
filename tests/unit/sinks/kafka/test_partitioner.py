from collections import Counter

import pytest

from agent.config.kafka import KafkaConfig
from agent.model import Origin
from agent.sinks.kafka import hashes, memo, partitioner
from agent.sinks.kafka.partitioner import Sticky, Topic, make_partitioner

PATHS = [f"/var/log/app/{number}.log" for number in range(800)]
ORIGIN = Origin("app", "id", "/a", "/a")


def topic(count=12, available=None, local=None):
    available = tuple(available or range(count))
    return Topic("t", count, available, local or available)


def sticky(path, host="web-1", leaders=range(8)):
    return Sticky(host).assign([None], Origin("app", "id", path, path), topic(8, leaders))


def make(name, **settings):
    made = make_partitioner(KafkaConfig(brokers=("127.0.0.1:1",), topic="t", partitioner=name, **settings))
    return lambda keys, view=None: made.assign(keys, ORIGIN, view or topic())


def test_the_choice_does_not_change_between_runs_or_releases():
    assert [sticky(path) for path in PATHS[:6]] == [0, 1, 2, 4, 2, 1]


def test_paths_and_hosts_both_spread_evenly():
    by_host = Counter(sticky("/var/log/\udcff", f"web-{number}") for number in range(800))
    for counts in Counter(map(sticky, PATHS)), by_host:
        assert min(counts[partition] for partition in range(8)) > 65


def test_only_the_logs_of_a_leaderless_partition_move_and_they_spread():
    moved = [path for path in PATHS if sticky(path) != sticky(path, leaders=range(4))]
    assert moved == [path for path in PATHS if sticky(path) >= 4]
    assert {sticky(path, leaders=range(4)) for path in moved if sticky(path) == 4} == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("name", "expected"), [("crc32", [1, 8, 10, 2]), ("murmur3", [2, 5, 7, 10]), ("md5", [8, 6, 9, 1])]
)
def test_keys_go_where_singer_puts_them(name, expected):
    assert make(name)([b"a", b"user-1", b"hello", b"123456789"]) == expected


def test_murmur3_gives_the_published_values():
    assert hashes.murmur3(b"") == 0
    assert hashes.murmur3(b"The quick brown fox jumps over the lazy dog") == 0x2E4FF723


def test_a_key_moves_only_when_asked_to_or_when_the_topic_grows():
    damaged = topic(available=[0, 2, 3, 4, 5])
    assign = make("crc32")
    assert assign([b"a"]) == assign([b"a"], damaged) == [1]
    assert assign([b"a"], topic(100)) == [390611389 % 100]
    assert make("crc32", skip_leaderless=True)([b"a"], damaged) == [damaged.available[390611389 % 5]]


def test_records_without_a_key_keep_to_their_logs_partition_among_keyed_ones():
    assign = make("default")
    assert assign([None, b"a", None]) == [assign([None]), *assign([b"a"]), assign([None])]


def test_round_robin_counts_on_between_calls():
    assign = make("round_robin")
    assert assign([None] * 10) + assign([b"k"] * 4) == [*range(12), 0, 1]


def test_random_and_fixed_use_as_many_partitions_as_they_should():
    assert set(make("random")([b"k"] * 2000)) == set(range(12))
    fixed = make("fixed", fixed_partitions=3)
    assert len({*fixed([None] * 500), *fixed([None] * 500)}) == 3


def test_only_the_local_single_partition_is_drawn_again(monkeypatch):
    monkeypatch.setattr(partitioner, "REDRAW_SECONDS", 0)
    single, local = make("single"), make("local_single")
    assert len({single([None]) for _ in range(100)}) == 1
    assert {local([None], topic(local=(3, 7))) for _ in range(100)} == {3, 7}


@pytest.mark.parametrize("width", [8, 5000])
def test_the_cache_of_keys_is_bounded_in_number_and_bytes(width):
    cache = memo.KeyMemo(len, -1)
    most = min(memo.MAX_KEYS, memo.MAX_KEY_BYTES // width + 1)
    for start in range(0, 2 * most, 100):
        keys = [b"%*d" % (width, number) for number in range(start, start + 100)]
        assert cache.look_up([None, *keys]) == [-1] + [width] * 100
        assert len(cache) <= most
