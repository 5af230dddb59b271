"""Singer configuration directories, run as they are and read back by librdkafka."""

import json
import os
import re
import shutil
import socket
import struct
import zlib
from base64 import b64decode
from contextlib import closing
from urllib.request import ProxyHandler, build_opener

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from tests.servers.programs import reserve_port
from tests.singer_directory import TEXT_READER, singer_directory
from tests.waiting import wait_until

HOST = socket.gethostname().split(".")[0].encode()
BROKERS = "writer.kafka.producerConfig.bootstrap.servers"


@pytest.fixture(autouse=True)
def no_fixed_port(monkeypatch):
    monkeypatch.setenv("DISABLE_OSTRICH_METRICS", "1")


def configure(site, kafka, log=None, main=None, partitions=1):
    topic = kafka.create_topic(partitions=partitions)
    log = {"logDir": site.logs, "writer.kafka.topic": topic, BROKERS: kafka.address} | (log or {})
    site.config = singer_directory(site.root, log, {"tailrace.stateDir": site.state} | (main or {}))
    return topic


def write_watermark(log_name, stream, file, offset):
    text = json.dumps({"1": {"rec": {"1": {"i64": file.stat().st_ino}}}, "2": {"i64": offset}})
    (path := file.with_name(f".{log_name}.{stream}")).write_text(text)
    return path, text


def binary(field, value):
    return struct.pack(">bhi", 11, field, len(value)) + value


def frame(key, payload, nanos, audit=b""):
    body = (binary(1, key) if key else b"") + binary(2, payload) + struct.pack(">bhq", 10, 3, nanos)
    if audit:
        body += struct.pack(">bhq", 10, 4, zlib.crc32(payload)) + struct.pack(">bh", 12, 5) + audit
    return struct.pack(">i", len(body) + 1) + body + b"\0"


def singer_headers(file, end, nanos):
    return [("_mid", struct.pack(">qq", file.stat().st_ino, end)), ("_ots", struct.pack(">q", nanos or 0))]


def received(kafka, topic):
    """The key, value and headers of each message, by partition and then offset."""
    known = kafka.consume(topic)
    consumer = Consumer({"bootstrap.servers": kafka.address, "group.id": "unused", "log_level": 0})
    with closing(consumer):
        partitions = {each.partition for each in known}
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partitions])
        messages = sorted(consumer.consume(len(known), 20), key=lambda got: (got.partition(), got.offset()))
        return [(got.key(), got.value(), got.headers()) for got in messages]


def test_a_message_at_singers_size_limit_ships_in_its_wrapper(site, mock_cluster):
    topic = configure(site, mock_cluster, TEXT_READER | {"reader.text.maxMessageSize": 1000})
    (site.logs / "app.log").write_bytes(line := b"x" * 998 + b"\n")
    site.once()
    [(_, value, _)] = received(mock_cluster, topic)
    assert line in value


def test_the_tutorial_resumes_from_singers_watermarks(site, mock_cluster, shared_data):
    tutorial, site.config = shared_data / "singer" / "tutorial", site.root / "singer"
    data = shutil.copytree(tutorial / "sample_data", site.root / "data", copy_function=shutil.copyfile)
    data.chmod(0o755)
    (site.config / "conf.d").mkdir(parents=True)
    for file in (tutorial / "etc" / "singer").rglob("*.properties"):
        text = file.read_text().replace("/tmp/singer_tutorial", str(site.root))
        (site.config / file.relative_to(tutorial / "etc" / "singer")).write_text(text)
    (site.root / "kafka_server.txt").write_text("\n".join(mock_cluster.brokers))
    for topic in "singer_tutorial", "singer_heartbeat":
        mock_cluster.create_topic(topic, 3)
    older, thrift = data / "text_log_sample.log.1", data / "thrift_log_sample.log"
    os.utime(data / "text_log_sample.log", (older.stat().st_mtime + 1,) * 2)
    watermarks = [
        write_watermark("tutorial.text_log", "text_log_sample.log", older, 33),
        write_watermark("tutorial.thrift_log", thrift.name, thrift, 2 * 99),
    ]

    daemon = site.start("--state-dir", site.state)
    wait_until(lambda: len(mock_cluster.values("singer_tutorial")) >= 8, what="the records")
    wait_until(lambda: mock_cluster.consume("singer_heartbeat"), what="a heartbeat")
    daemon.stop()
    site.once("--state-dir", site.state)

    values = mock_cluster.values("singer_tutorial")
    lines = [re.fullmatch(rb"\d{13} (\S+) Singer tutorial text log line (\d)\.\n", each) for each in values]
    assert sorted(line.groups() for line in lines if line) == [(HOST, b"%d" % n) for n in range(2, 7)]
    frames = [thrift.read_bytes()[start : start + 99] for start in range(2 * 99, 5 * 99, 99)]
    payloads = [each[11 : 11 + int.from_bytes(each[7:11])] for each in frames]
    assert sorted(value for value, line in zip(values, lines, strict=True) if not line) == sorted(payloads)
    key, beat, _ = received(mock_cluster, "singer_heartbeat")[0]
    assert (key, json.loads(beat)["hostname"]) == (HOST, HOST.decode())
    assert all(path.read_text() == text for path, text in watermarks)
    assert "singer.restart.daily" in daemon.log


@pytest.mark.parametrize(
    ("sample", "stream"), [("plain", "plain.log"), ("audited", "audited.log"), ("rotated", "events_1.log")]
)
def test_singers_logs_arrive_as_singer_sends_them(site, kafka, shared_data, sample, stream):
    samples = shared_data / "singer"
    records = list(map(json.loads, (samples / f"{sample}.expected.jsonl").read_text().splitlines()))
    for age, name in enumerate(dict.fromkeys(os.path.basename(record["file"]) for record in records)):
        shutil.copyfile(next(samples.rglob(name)), site.logs / name)
        os.utime(site.logs / name, (1000 + age, 1000 + age))
    log = {"logStreamRegex": stream, "enableHeadersInjector": "true", "logRetentionInSeconds": 0}
    topic = configure(site, kafka, log)
    site.once()

    def expected(record):
        file = site.logs / os.path.basename(record["file"])
        headers = singer_headers(file, record["next_offset"], record["timestampInNanos"])
        if record["loggingAuditHeaders"]:
            headers.append(("loggingAuditHeaders", b64decode(record["loggingAuditHeaders_b64"])))
            if record["checksum"] is not None:
                headers.append(("messageCRC", struct.pack(">q", record["checksum"])))
        key = None if record["key_b64"] is None else b64decode(record["key_b64"])
        return key, b64decode(record["message_b64"]), headers

    assert len(records) == 200
    assert received(kafka, topic) == list(map(expected, records))


def test_thrift_logs_resume_with_keys_and_headers_also_when_converted(site, kafka):
    numbers = struct.pack(">bhibhqbhibhq", 8, 3, 7, 10, 4, 1, 8, 5, 0, 10, 6, 2)
    audit = binary(1, b"web-1") + binary(2, b"app") + numbers + b"\0"
    sent, rest, newest = frame(b"a", b"sent", 1), frame(None, b"\0\xff\n", 2), frame(b"k", b"new", 3, audit)
    older, live = site.logs / "app.log.1", site.logs / "app.log"
    older.write_bytes(sent + rest)
    live.write_bytes(newest)
    os.utime(older, (live.stat().st_mtime - 1,) * 2)
    path, text = write_watermark("team.app", "app.log", older, len(sent))
    topic = configure(site, kafka, {"enableHeadersInjector": "true"})
    site.once()
    converted = site.root / "converted.yaml"
    converted.write_bytes(site.tailrace("convert-config", site.config).stdout)
    site.tailrace("run", "-c", converted, "--once")

    injected = [("loggingAuditHeaders", audit), ("messageCRC", struct.pack(">q", zlib.crc32(b"new")))]
    assert received(kafka, topic) == [
        (None, b"\0\xff\n", singer_headers(older, len(sent + rest), 2)),
        (b"k", b"new", singer_headers(live, len(newest), 3) + injected),
    ]
    assert path.read_text() == text


def test_the_file_name_picks_the_topic_and_the_key_the_partition(site, kafka):
    topic = kafka.create_topic(partitions=12)
    partitioner = "com.pinterest.singer.writer.partitioners.Crc32ByteArrayPartitioner"
    log = {"logStreamRegex": r"(.+)_\\d+\\.log", "writer.kafka.topic": r"\\1"}
    configure(site, kafka, log | {"writer.kafka.producerConfig.partitioner.class": partitioner})
    (site.logs / f"{topic}_1.log").write_bytes(b"".join(frame(key, key, 1) for key in (b"a", b"hello")))
    site.once()
    assert [(each.value, each.partition) for each in kafka.consume(topic)] == [(b"a", 1), (b"hello", 10)]


def test_a_pods_text_log_keeps_its_line_ends_and_gets_headers(site, kafka):
    log = site.root / "pods" / "shop_cart-0" / "logs" / "app.log"
    log.parent.mkdir(parents=True)
    log.write_bytes(b"1 one\r\n more\n2 two\n")
    reader = {"messageStartRegex": r"^\\d", "logMessageType": "plain_text", "prependEnvironmentVariables": ""}
    pods = {"podLogDirectory": site.root / "pods", "podMetadataFields": "namespace"}
    pods["podAllowlistMetadataKey"] = "namespace"
    topic = configure(
        site,
        kafka,
        TEXT_READER
        | {"logDir": "/logs", "podAllowlist": "sh"}
        | {f"reader.text.{key}": value for key, value in reader.items()},
        {"singer.kubernetesEnabled": "true"}
        | {f"singer.kubernetes.{key}": value for key, value in pods.items()},
    )
    site.once()
    (key, first, headers), (_, second, _) = received(kafka, topic)
    assert (key, first, second) == (None, b"1 one\r\n more\n", b"2 two\n")
    assert dict(headers) == dict(singer_headers(log, 13, 0)) | {
        "availabilityZone": b"n/a",
        "accountId": b"n/a",
        "hostname": HOST,
        "file": bytes(log),
        "namespace": b"shop",
    }


def test_statistics_are_on_singers_port(site, kafka, monkeypatch):
    monkeypatch.delenv("DISABLE_OSTRICH_METRICS")
    with reserve_port() as holder:
        port = holder.getsockname()[1]
        configure(site, kafka, main={"singer.ostrichPort": port})
        daemon = site.start()
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/stats.txt", timeout=10) as reply:
        assert reply.read().startswith(b"counters:\n")
    daemon.stop()


def test_a_stream_file_that_does_not_parse_stops_the_start(site, kafka):
    configure(site, kafka)
    (site.config / "conf.d" / "team.bad.properties").write_text("\nlogDir=c:\\users\n")
    assert "team.bad.properties:2" in site.tailrace("check", "-c", site.config, status=2).stderr


@pytest.mark.parametrize("name", ["app.log", "other.log"])
def test_parse_prints_all_of_any_file_as_text(site, name):
    site.config = singer_directory(site.root, TEXT_READER | {"logDir": site.logs})
    (log := site.logs / name).write_text("one\ntwo\n")
    log.with_name(f"{name}.1").write_text("older\n")
    write_watermark("team.app", name, log, 4)
    printed = site.tailrace("parse", "-c", site.config, log).stdout
    assert [json.loads(event)["message"] for event in printed.splitlines()] == ["one\n", "two\n"]


def test_a_stream_directory_behind_a_link_is_watched(site, mock_cluster):
    topic = configure(site, mock_cluster, TEXT_READER)
    streams = (site.config / "conf.d").rename(site.root / "streams")
    (site.config / "conf.d").symlink_to(streams)
    (site.logs / "new.log").write_bytes(b"one\n")
    site.start()
    settings = (streams / "team.app.properties").read_text()
    (streams / "team.new.properties").write_text(settings.replace("app.log", "new.log"))
    wait_until(lambda: mock_cluster.values(topic), what="the new stream's record")
