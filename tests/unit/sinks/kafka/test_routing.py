"""Keys, headers, topics, zones and placements, as librdkafka sees them."""

import random
import struct

import pytest
from confluent_kafka import KafkaError, Producer
from msgspec.structs import replace

from agent.config.kafka import KafkaConfig
from agent.model import ConfigError, Verdict
from agent.sinks.kafka import seeds
from agent.sinks.kafka.reading import MissingTopic, Reader, fit_checksum
from agent.sinks.kafka.sink import KafkaSink
from tests.servers.kafka import NO_LEADER, MockCluster
from tests.unit.sinks.parcels import lines, parcel, verdicts


def rich(values, fields=None, origin=None, **columns):
    plain = parcel(values)
    batch = replace(plain.batch, columns=columns, origin=replace(plain.batch.origin, **origin or {}))
    return replace(plain, batch=batch, fields=fields or {})


class ByLength:
    def __init__(self, plus=0):
        self.plus = plus

    def assign(self, keys, origin, topic):
        return [len(key) + self.plus for key in keys]


def test_keys_go_where_librdkafkas_murmur2_puts_them(kafka, make_sink, attempt):
    ours, theirs = kafka.create_topic(partitions=12), kafka.create_topic(partitions=12)
    rng = random.Random(1)
    keys, values = [rng.randbytes(number % 70) for number in range(1000)], lines(1000)
    producer = Producer({"bootstrap.servers": kafka.address, "partitioner": "murmur2_random"})
    for key, value in zip(keys, values):
        producer.produce(theirs, value, key)
    assert producer.flush(20) == 0
    assert not attempt(make_sink(kafka.address, ours), rich(values, _key=keys))
    found, expected = ([(m.partition, m.key, m.value) for m in kafka.consume(t)] for t in (ours, theirs))
    assert found == expected and len(found) == 1000


def test_a_key_waits_for_its_leader_while_others_ship(mock_cluster, make_sink, attempt, run):
    topic = mock_cluster.create_topic(partitions=12)
    mock_cluster.move_leader(topic, 1, NO_LEADER)
    sink = make_sink(mock_cluster.address, topic, partitioner="crc32")
    sent = rich(lines(3), _key=[b"a", b"hello", b"a"])
    assert verdicts(run(sink.send([sent]))) == {(0, 0): Verdict.RETRY, (0, 2): Verdict.RETRY}
    mock_cluster.move_leader(topic, 1, 1)
    assert not attempt(sink, sent.pick([0, 2]))
    assert [(m.partition, m.key) for m in mock_cluster.consume(topic)] == [
        (1, b"a"),
        (1, b"a"),
        (10, b"hello"),
    ]


def test_a_key_from_a_field_counts_towards_the_size_limit(kafka, make_sink, run):
    topic = kafka.create_topic()
    sink = make_sink(kafka.address, topic, key_field="k", max_batch_bytes=1000)
    sent = rich(lines(5), {"k": ["é", None, "x" * 1000, 7, {"a": True}]})
    assert verdicts(run(sink.send([sent]))) == {(0, 2): Verdict.REFUSED}
    assert [m.key for m in kafka.consume(topic)] == ["é".encode(), None, b"7", b'{"a":true}']


def test_headers_have_singers_order_and_bytes(kafka, make_sink, attempt):
    topic = kafka.create_topic()
    facts = {"file": "path", "app": "label:app", "ns": "pod:namespace", "unknown": "group:x"}
    settings = {"singer_headers": True, "singer_audit_headers": True, "origin_headers": facts}
    sink = make_sink(kafka.address, topic, headers={"env": "prod"}, **settings)
    origin = {"inode": 9, "fields": {"kubernetes": {"namespace": "shop", "labels": {"app": "web"}}}}
    columns = {"_end": [10, 20, 30], "_nanos": [5, None, -1], "_checksum": [1, None, 2**32 - 1]}
    assert not attempt(sink, rich(lines(3), None, origin, _audit_headers=[None, b"A", b"B"], **columns))
    shared = [("env", b"prod"), ("file", b"/var/log/app.log"), ("app", b"web"), ("ns", b"shop")]

    def common(end, nanos):
        return [("_mid", struct.pack(">qq", 9, end)), ("_ots", struct.pack(">q", nanos)), *shared]

    assert [m.headers for m in kafka.consume(topic)] == [
        common(10, 5),
        [*common(20, 0), ("loggingAuditHeaders", b"A")],
        [*common(30, -1), ("loggingAuditHeaders", b"B"), ("messageCRC", b"\0\0\0\0\xff\xff\xff\xff")],
    ]


def test_derived_topics_are_checked_capped_and_never_created(noida, make_sink, run):
    for name in "abc":
        noida.create_topic(f"web.{name}")
    sink = make_sink(noida.address, "{group:1}.{field:to}", max_topics=2)
    names = ["missing", "a", "../x", None, "b", ["a"], "c", "a", "x" * 300]
    values = lines(len(names))
    failures = run(sink.send([rich(values, {"to": names}, {"groups": {"1": "web"}})]))
    assert verdicts(failures) == {(0, index): Verdict.REFUSED for index in (0, 2, 3, 5, 6, 8)}
    assert [noida.values(f"web.{name}") for name in "abc"] == [[values[1], values[7]], [values[4]], []]


def test_a_derived_topic_in_passing_trouble_is_retried(mock_cluster, make_sink, run):
    for name in "ab":
        mock_cluster.create_topic(name)
    mock_cluster.set_topic_error("a", KafkaError.LEADER_NOT_AVAILABLE)
    failures = run(make_sink(mock_cluster.address, "{field:to}").send([rich(lines(2), {"to": ["a", "b"]})]))
    assert verdicts(failures) == {(0, 0): Verdict.RETRY}
    assert mock_cluster.values("b") == lines(2)[1:]


@pytest.mark.parametrize("name", ["local", "local_random", "local_single"])
def test_no_record_leaves_a_zone_that_has_a_leader(name, mock_cluster, make_sink, attempt, monkeypatch):
    monkeypatch.setenv("TAILRACE_ZONE", "zone-2")
    topic = mock_cluster.create_topic(partitions=6)
    for broker in mock_cluster.broker_ids:
        mock_cluster.set_rack(broker, f"zone-{broker}")
    sink = make_sink(mock_cluster.address, topic, partitioner=name)

    def used(prefix, leaders):
        for partition, broker in enumerate(leaders):
            mock_cluster.move_leader(topic, partition, broker)
        assert not attempt(sink, *(parcel(lines(20, prefix), f"/{number}.log") for number in range(10)))
        found = [m.partition for m in mock_cluster.consume(topic) if m.value.startswith(prefix.encode())]
        assert len(found) == 200
        return set(found)

    assert used("first", [1, 2, 3, 1, 2, 3]) <= {1, 4}
    assert used("moved", [2, 1, 3, 2, 1, 3]) <= {0, 3}
    monkeypatch.setattr(sink._cluster, "_lifetime", 0)
    assert used("none", [1, 1, 3, 3, 1, 3])
    assert used("back", [1, 1, 3, 3, 1, 2]) == {5}


def test_a_plugin_chooses_and_is_checked(kafka, make_sink, attempt):
    topic = kafka.create_topic(partitions=4)
    sink = make_sink(
        kafka.address, topic, partitioner=f"{__name__}:ByLength", partitioner_options={"plus": 1}
    )
    assert "from 0 to 3" in attempt(sink, rich(lines(1), _key=[b"long"]))
    assert "raised TypeError" in attempt(sink, parcel(lines(1)))
    assert not attempt(sink, rich(lines(2), _key=[b"", b"ab"]))
    assert [m.partition for m in kafka.consume(topic)] == [1, 3]
    with pytest.raises(ConfigError, match="no method assign"):
        make_sink(kafka.address, topic, partitioner="builtins:dict")


def test_a_serverset_is_followed_and_a_bad_one_is_outlived(tmp_path, closing, attempt, monkeypatch):
    monkeypatch.setattr(seeds, "REREAD_SECONDS", 0)
    path = tmp_path / "serverset"
    sink = closing(KafkaSink(KafkaConfig(brokers_file=str(path), topic="t")))
    assert "No such file" in attempt(sink, parcel([b"early"]))
    with MockCluster(1) as old, MockCluster(1) as new:
        for text, value in (
            (f"\n{old.address}\n", b"a"),
            ("no such thing", b"b"),
            ("", b"c"),
            (new.address, b"d"),
        ):
            path.write_text(text)
            assert not attempt(sink, parcel([value]))
        assert (old.values("t"), new.values("t")) == ([b"a", b"b", b"c"], [b"d"])


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_each_placement_is_what_the_broker_holds(codec, noida, make_sink, attempt, run):
    topic = noida.create_topic(partitions=2)
    sink = make_sink(noida.address, topic, compression=codec)
    placements = []
    sink.on_placed = placements.append
    assert not attempt(sink, parcel(lines(20_000)), parcel([b""]))
    assert not attempt(sink, rich(lines(20_000), _key=[None, b"", *lines(19_998, "key")]), parcel([b"a"]))
    assert sum(len(indexes) for placed in placements for _, indexes in placed.shares) == 40_002

    async def check():
        async with Reader(KafkaConfig(brokers=noida.brokers, topic=topic)) as reader:
            for placed in placements:
                sent = [owner.payloads[index] for owner, indexes in placed.shares for index in indexes]
                span = placed.first_offset, placed.first_offset + len(sent)
                held = [r async for records in reader.read(topic, placed.partition, *span) for r in records]
                assert [record.value for record in held] == sent
                assert fit_checksum(held, placed.checksum)
                assert not fit_checksum([held[0]._replace(key=b"other"), *held[1:]], placed.checksum)
            with pytest.raises(MissingTopic):
                await reader.offsets("absent")

    run(check())


def test_a_read_skips_what_has_expired_and_stops_at_the_end(mock_cluster, make_sink, attempt, run):
    topic = mock_cluster.create_topic()
    assert not attempt(make_sink(mock_cluster.address, topic), parcel(lines(8000, width=1000)))

    async def read():
        async with Reader(KafkaConfig(brokers=mock_cluster.brokers, topic=topic)) as reader:
            found = [record.offset async for records in reader.read(topic, 0, 0, 9000) for record in records]
            return found, (await reader.offsets(topic))[0]

    found, held = run(read())
    assert found == list(held) and 0 < held.start < held.stop == 8000


@pytest.mark.parametrize(("starts", "ends"), [([0, 3, 6], [6, 9]), ([], [9, 9])])
def test_without_ends_from_the_framing_every_record_still_gets_a_mid(starts, ends, kafka, make_sink, attempt):
    topic = kafka.create_topic()
    sent = parcel([b"aa", b"bb", b"cc"])
    sent.batch.offsets, sent.batch.end = starts.copy, 9
    assert not attempt(make_sink(kafka.address, topic, singer_headers=True), sent.pick([1, 2]))
    assert [dict(m.headers)["_mid"] for m in kafka.consume(topic)] == [struct.pack(">qq", 0, n) for n in ends]
