"""What Apache Kafka does, and the brokers of the other tests do not."""

import pytest
from confluent_kafka import KafkaError
from msgspec.structs import replace

from agent.config.kafka import KafkaConfig
from agent.model import Verdict
from agent.sinks.kafka.reading import Reader
from tests.servers.kafka import FETCH, INIT_PRODUCER_ID, LIST_OFFSETS, METADATA, PRODUCE
from tests.servers.kafka_gate import Gate
from tests.unit.sinks.parcels import lines, parcel, verdicts
from tests.waiting import wait_until


async def read(address, **settings):
    async with Reader(KafkaConfig(brokers=(address,), topic="t", **settings)) as reader:
        return [
            record.value
            for partition, held in (await reader.offsets("t")).items()
            async for records in reader.read("t", partition, held.start, held.stop)
            for record in records
        ]


def test_nothing_needs_a_version_that_kafka_4_dropped(broker, make_sink, attempt, run):
    for api, oldest, newest in (PRODUCE, 3, 7), (FETCH, 4, 11), (LIST_OFFSETS, 1, 5), (METADATA, 4, 9):
        broker.offer_versions(api, oldest, newest)
    assert not attempt(make_sink(broker.address, "t"), parcel([b"a"]))
    assert run(read(broker.address)) == [b"a"]


def test_a_broker_that_is_starting_makes_no_dead_letters(broker, make_sink, attempt):
    broker.create_topic("logs.app")
    with Gate(broker) as gate:
        gate.starting = True
        sink = make_sink(gate.address, "logs.{stream}")
        assert "still starting" in attempt(sink, parcel([b"a"]))
        gate.starting = False
        assert not attempt(sink, parcel([b"a"]))
    assert broker.values("logs.app") == [b"a"]


def test_a_short_throttle_is_waited_out(broker, make_sink, attempt):
    values = lines(8, width=200)
    with Gate(broker) as gate:
        gate.throttle_seconds = 0.3
        assert not attempt(make_sink(gate.address, "t", max_batch_bytes=1000), parcel(values))
    assert broker.values("t") == values


def test_a_long_throttle_is_named_and_obeyed(broker, make_sink, attempt):
    with Gate(broker) as gate:
        gate.throttle_seconds = 2
        sink = make_sink(gate.address, "t", request_timeout=0.5)
        assert not attempt(sink, parcel([b"a"]))
        gate.throttle_seconds = 0
        assert "quota" in attempt(sink, parcel([b"b"]))
        wait_until(lambda: not attempt(sink, parcel([b"b"])), what="the throttle to end")
    assert broker.values("t") == [b"a", b"b"]


def test_a_reader_waits_out_a_throttle(broker, make_sink, attempt, run):
    assert not attempt(make_sink(broker.address, "t"), parcel([b"a"]))
    with Gate(broker) as gate:
        gate.throttle_seconds = 2.5
        assert run(read(gate.address, request_timeout=2)) == [b"a"]


def keyed(*keys):
    return replace(parcel(lines(len(keys))), fields={"user": keys})


def test_a_record_without_a_key_does_not_stall_a_compacted_topic(broker, make_sink, run, attempt):
    sink = make_sink(broker.address, "t", key_field="user")
    assert not attempt(sink, keyed("a"))
    # One new producer id for each such record would fill the broker's memory.
    broker.inject_errors(*[KafkaError.CLUSTER_AUTHORIZATION_FAILED] * 9, api=INIT_PRODUCER_ID)
    broker.inject_errors(KafkaError.INVALID_RECORD)
    failures = run(sink.send([keyed("b", None, ""), keyed(None, "c")]))
    assert verdicts(failures) == {(0, 1): Verdict.REFUSED, (1, 0): Verdict.REFUSED}
    assert "compacted" in failures[0].reason
    assert [message.key for message in broker.consume("t")] == [b"a", b"b", b"", b"c"]


def test_invalid_records_that_have_keys_are_retried(broker, make_sink, run):
    broker.inject_errors(*[KafkaError.INVALID_RECORD] * 9)
    failures = run(make_sink(broker.address, "t", key_field="user").send([keyed("a")]))
    assert verdicts(failures) == {(0, 0): Verdict.RETRY}


@pytest.mark.parametrize(
    ("code", "api", "words"),
    [
        (KafkaError.INVALID_TIMESTAMP, PRODUCE, "clock"),
        (KafkaError.CLUSTER_AUTHORIZATION_FAILED, INIT_PRODUCER_ID, "IdempotentWrite"),
    ],
)
def test_a_refusal_says_what_to_put_right(code, api, words, broker, make_sink, attempt):
    broker.inject_errors(*[code] * 9, api=api)
    assert words in attempt(make_sink(broker.address, "t"), parcel([b"a"]))
