import asyncio
import random
import socket
import subprocess
import sys
import time

import pytest
from confluent_kafka import KafkaError

from agent.model import SinkError, Verdict
from agent.sinks.kafka import cluster, sequences
from tests.servers.kafka import INIT_PRODUCER_ID, NO_LEADER, MockCluster
from tests.unit.sinks.parcels import ROOT, lines, parcel, verdicts
from tests.waiting import wait_until

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
SHORT = 0.5  # a request timeout for tests that wait for it
FOUR_A_BATCH = {"max_batch_bytes": 1000}  # of 200-byte lines


@pytest.fixture
def deliver(attempt):
    """Send until accepted, as a lane would."""
    return lambda sink, values: wait_until(lambda: not attempt(sink, parcel(values)), what="acceptance")


def by_partition(kafka, topic):
    found = {}
    for message in kafka.consume(topic):
        found.setdefault(message.partition, []).append(message.value)
    return found


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("server", ["kafka", "noida"])
def test_records_arrive_unchanged_and_in_order(request, server, codec, make_sink, attempt):
    kafka = request.getfixturevalue(server)
    topic = kafka.create_topic()
    sink = make_sink(kafka.address, topic, compression=codec)
    sends = [
        [b""],
        [b"\0\xff\n"],
        lines(40_000),
        lines(9000, width=180),
        [random.Random(1).randbytes(99_999)],
    ]
    started = time.time()
    for values in sends:
        assert not attempt(sink, parcel(values))
    messages = kafka.consume(topic)
    assert [message.value for message in messages] == [value for values in sends for value in values]
    assert started - 1 < messages[0].timestamp / 1000 <= messages[-1].timestamp / 1000 < time.time()


def test_each_log_stays_on_one_partition_across_restarts(kafka, make_sink, attempt):
    topic = kafka.create_topic(partitions=4)
    logs = {f"/logs/{number}": lines(40, f"/logs/{number}") for number in range(100)}
    for start in 0, 20:
        parcels = [
            parcel(log[at : at + 10], path) for at in (start, start + 10) for path, log in logs.items()
        ]
        assert not attempt(make_sink(kafka.address, topic), *parcels)
    partitions = by_partition(kafka, topic)
    assert len(partitions) == 4
    for path, log in logs.items():
        found = [[v for v in values if v.startswith(f"{path} ".encode())] for values in partitions.values()]
        assert sorted(found) == [[], [], [], log]


def test_a_send_of_many_logs_is_one_request_to_each_broker(mock_cluster, make_sink, attempt):
    topic = mock_cluster.create_topic(partitions=6)
    for partition in range(6):
        mock_cluster.move_leader(topic, partition, 1 + partition % 2)
    sink = make_sink(mock_cluster.address, topic)
    parcels = [parcel(lines(10), f"/logs/{number}") for number in range(100)]
    assert not attempt(sink, *parcels)
    requests = mock_cluster.count_requests()
    assert not attempt(sink, *parcels)
    assert requests() == 2


def test_an_oversized_record_is_refused_and_its_neighbours_ship(kafka, make_sink, run):
    topic = kafka.create_topic()
    parcels = [parcel([b"a"]), parcel([b"b", bytes(2_000_000), b"c"])]
    failures = run(make_sink(kafka.address, topic).send(parcels))
    assert verdicts(failures) == {(1, 1): Verdict.REFUSED}
    assert "max_batch_bytes" in failures[0].reason
    assert kafka.values(topic) == [b"a", b"b", b"c"]


@pytest.mark.parametrize("code", [KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE])
def test_a_size_error_names_its_batch_and_holds_back_the_rest(code, mock_cluster, make_sink, run, attempt):
    topic = mock_cluster.create_topic()
    sink = make_sink(mock_cluster.address, topic, **FOUR_A_BATCH)
    values = lines(10, width=200)
    mock_cluster.inject_errors(0, code)
    failures = run(sink.send([parcel(values[:6]), parcel(values[6:])]))
    too_large = dict.fromkeys([(0, 4), (0, 5), (1, 0), (1, 1)], Verdict.TOO_LARGE)
    assert verdicts(failures) == too_large | dict.fromkeys([(1, 2), (1, 3)], Verdict.RETRY)
    assert not attempt(sink, parcel(values[4:]))
    assert mock_cluster.values(topic) == values


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (KafkaError.TOPIC_AUTHORIZATION_FAILED, "not authorized"),
        (KafkaError.INVALID_RECORD, "compacted"),
        (KafkaError.NOT_ENOUGH_REPLICAS, "NOT_ENOUGH_REPLICAS"),
        (KafkaError.THROTTLING_QUOTA_EXCEEDED, "error 89"),
    ],
)
def test_other_errors_are_retried_and_spare_what_was_acknowledged(code, words, mock_cluster, make_sink, run):
    topic = mock_cluster.create_topic()
    sink = make_sink(mock_cluster.address, topic, **FOUR_A_BATCH)
    values = lines(10, width=200)
    mock_cluster.inject_errors(0, *[code] * 10)
    failures = run(sink.send([parcel(values)]))
    assert verdicts(failures) == {(0, index): Verdict.RETRY for index in range(4, 10)}
    assert words in failures[0].reason and topic in failures[0].reason
    assert mock_cluster.values(topic) == values[:4]


@pytest.mark.parametrize("code", [KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER, KafkaError.UNKNOWN_PRODUCER_ID])
def test_a_broken_sequence_is_given_up_for_a_new_producer_id(code, mock_cluster, make_sink, attempt, deliver):
    topic = mock_cluster.create_topic()
    sink = make_sink(mock_cluster.address, topic)
    deliver(sink, [b"a"])
    mock_cluster.inject_errors(code)
    mock_cluster.inject_errors(*[KafkaError.CLUSTER_AUTHORIZATION_FAILED] * 4, api=INIT_PRODUCER_ID)
    assert attempt(sink, parcel([b"b"]))
    assert "cannot get a producer id: this client is not authorized" in attempt(sink, parcel([b"b"]))
    deliver(sink, [b"b"])
    assert mock_cluster.values(topic) == [b"a", b"b"]


def test_nothing_is_lost_where_the_sequence_would_wrap(noida, make_sink, attempt, monkeypatch):
    monkeypatch.setattr(sequences, "MAX_SEQUENCE", 25)
    topic = noida.create_topic()
    sink = make_sink(noida.address, topic)
    values = lines(100)
    for start in range(0, 100, 10):
        assert not attempt(sink, parcel(values[start : start + 10]))
    assert noida.values(topic) == values


def test_no_broker_at_the_start(mock_cluster, make_sink, attempt, deliver):
    topic = mock_cluster.create_topic()
    mock_cluster.down()
    sink = make_sink(mock_cluster.address, topic)
    assert f"{mock_cluster.brokers[0]}: Connection refused" in attempt(sink, parcel([b"a"]))
    mock_cluster.up()
    deliver(sink, [b"a"])
    assert mock_cluster.values(topic) == [b"a"]


def test_a_dead_address_in_the_list_is_passed_over(kafka, dead_address, make_sink, attempt):
    topic = kafka.create_topic()
    for _ in range(8):
        assert not attempt(make_sink(f"{dead_address},{kafka.brokers[0]}", topic), parcel([b"a"]))


def test_a_server_that_is_not_kafka_is_named_as_such(make_sink, run):
    async def answer_http(reader, writer):
        await reader.read(1000)
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        writer.close()

    async def scenario():
        async with await asyncio.start_server(answer_http, "127.0.0.1", 0) as server:
            await make_sink(f"127.0.0.1:{server.sockets[0].getsockname()[1]}", "t").send([parcel([b"a"])])

    with pytest.raises(SinkError, match="does not answer in Kafka's protocol"):
        run(scenario())


def test_a_missing_topic_is_named_and_retried_without_flooding(mock_cluster, make_sink, attempt, deliver):
    topic = mock_cluster.create_topic()
    mock_cluster.set_topic_error(topic, KafkaError.UNKNOWN_TOPIC_OR_PART)
    sink = make_sink(mock_cluster.address, topic)
    requests = mock_cluster.count_requests()
    assert f"topic {topic}: it does not exist" in attempt(sink, parcel([b"a"]))
    assert requests() < 12
    mock_cluster.set_topic_error(topic, 0)
    deliver(sink, [b"a"])
    assert mock_cluster.values(topic) == [b"a"]


def test_a_leader_change_is_followed_within_the_send(mock_cluster, make_sink, attempt):
    topic = mock_cluster.create_topic()
    sink = make_sink(mock_cluster.address, topic)
    values = lines(6)
    for number, value in enumerate(values):
        mock_cluster.move_leader(topic, 0, 1 + number % 3)
        assert not attempt(sink, parcel([value]))
    assert mock_cluster.values(topic) == values


def test_a_silent_old_leader_costs_one_timeout(mock_cluster, make_sink, attempt):
    topic = mock_cluster.create_topic()
    mock_cluster.move_leader(topic, 0, 1)
    sink = make_sink(mock_cluster.brokers[0], topic, request_timeout=SHORT)
    assert not attempt(sink, parcel([b"a"]))
    mock_cluster.delay(60, broker=1)
    mock_cluster.move_leader(topic, 0, 2)
    assert f"{mock_cluster.brokers[0]}: timed out: no answer in 0.5s" in attempt(sink, parcel([b"b"]))
    started = time.monotonic()
    assert not attempt(sink, parcel([b"b"]))
    assert time.monotonic() - started < SHORT
    mock_cluster.delay(0)
    assert mock_cluster.values(topic) == [b"a", b"b"]


def test_one_dead_broker_fails_only_its_own_partition(mock_cluster, make_sink, run):
    topic = mock_cluster.create_topic(partitions=2)
    mock_cluster.move_leader(topic, 0, 1)
    mock_cluster.move_leader(topic, 1, 2)
    sink = make_sink(mock_cluster.address, topic)
    values = lines(40)
    parcels = [parcel([value], value.decode()) for value in values]
    assert not run(sink.send(parcels))
    mock_cluster.down(2)
    mock_cluster.move_leader(topic, 1, 2)
    failed = [values[index] for index, _ in verdicts(run(sink.send(parcels)))]
    mock_cluster.up(2)
    assert by_partition(mock_cluster, topic) == {0: [v for v in values if v not in failed] * 2, 1: failed}


def test_a_log_leaves_its_partition_only_while_that_has_no_leader(
    mock_cluster, make_sink, deliver, monkeypatch
):
    monkeypatch.setattr(cluster, "REFRESH_SECONDS_WITHOUT_LEADER", 0)
    topic = mock_cluster.create_topic(partitions=2)
    sink = make_sink(mock_cluster.address, topic)
    deliver(sink, [b"before"])
    [own] = by_partition(mock_cluster, topic)
    mock_cluster.move_leader(topic, own, NO_LEADER)
    deliver(sink, [b"during"])
    mock_cluster.move_leader(topic, own, 1)
    deliver(sink, [b"after"])
    assert by_partition(mock_cluster, topic) == {own: [b"before", b"after"], 1 - own: [b"during"]}


def test_all_brokers_move(make_sink, deliver):
    with MockCluster(1) as entrance, MockCluster(1) as old, MockCluster(1) as new:
        topic = entrance.create_topic()
        sink = make_sink(entrance.address, topic)
        for home in old, new:
            home.create_topic(topic)
            entrance.advertise(1, int(home.address.rpartition(":")[2]))
            deliver(sink, [home.address.encode()])
            assert home.values(topic) == [home.address.encode()]
            home.down()


def test_a_broker_restart_loses_and_repeats_nothing(noida, make_sink, attempt, deliver):
    topic = noida.create_topic()
    sink = make_sink(noida.address, topic)
    deliver(sink, [b"a"])
    noida.stop()
    assert "Connection refused" in attempt(sink, parcel([b"b"]))
    noida.start()
    deliver(sink, [b"b"])
    assert noida.values(topic) == [b"a", b"b"]


@pytest.mark.parametrize(
    ("again", "expected"),
    [([b"b", b"c"], [b"a", b"b", b"c"]), ([b"other"], [b"a", b"b", b"other"])],
    ids=["the same records are not repeated", "other records are not taken for a repeat"],
)
@pytest.mark.parametrize("cancelled", [False, True])
def test_after_a_lost_acknowledgement(cancelled, again, expected, noida, make_sink, run, attempt, deliver):
    topic = noida.create_topic()
    sink = make_sink(noida.address, topic, request_timeout=SHORT)
    deliver(sink, [b"a"])
    noida.freeze()
    if cancelled:
        with pytest.raises(TimeoutError):
            run(asyncio.wait_for(sink.send([parcel([b"b"])]), 0.1))
    else:
        assert "no answer" in attempt(sink, parcel([b"b"]))
    noida.thaw()
    wait_until(lambda: noida.values(topic) == [b"a", b"b"], what="the unacknowledged write")
    deliver(sink, again)
    assert noida.values(topic) == expected


def test_cancelling_at_any_step_leaves_the_sink_usable(noida, make_sink, run, deliver):
    topic = noida.create_topic()

    async def cancel_after(steps, sink, value):
        task = asyncio.create_task(sink.send([parcel([value])]))
        for _ in range(steps):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    values = lines(60)
    for steps, value in enumerate(values):
        sink = make_sink(noida.address, topic)
        run(cancel_after(steps * 3, sink, value))
        deliver(sink, [value])
        run(sink.close())
    assert list(dict.fromkeys(noida.values(topic))) == values


def test_silent_brokers_are_reported_before_the_deadline(make_sink, attempt):
    servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(10)]
    address = ",".join(f"127.0.0.1:{server.getsockname()[1]}" for server in servers)
    assert "took more than 0.25s" in attempt(make_sink(address, "t", request_timeout=0.1), parcel([b"a"]))
    for server in servers:
        server.close()


def test_the_process_ends_promptly_and_quietly_with_megabytes_stuck_in_a_socket(noida):
    script = f"""
import asyncio, logging, sys, uvloop
from agent.config.schema import KafkaConfig
from agent.sinks.kafka.sink import KafkaSink
from tests.unit.sinks.parcels import parcel

async def main():
    logging.basicConfig(level=logging.DEBUG)
    config = KafkaConfig(brokers={noida.brokers}, topic={noida.create_topic()!r}, max_batch_bytes=1 << 25)
    sink = KafkaSink(config)
    print(await sink.send([parcel([b"a"])]), flush=True)
    input()
    await asyncio.wait([task := asyncio.create_task(sink.send([parcel([bytes(1 << 24)])]))], timeout=0.2)
    assert task.cancel()
    await sink.close()

uvloop.run(main())
"""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, **pipes) as process:
        assert process.stdout.readline() == b"[]\n"
        noida.freeze()
        assert process.communicate(b"\n", timeout=5) == (b"", b"")
    assert process.returncode == 0
