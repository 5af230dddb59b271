"""The audit, from the agent through a broker to `audit verify`."""

import json
import random
import time

import pytest
from confluent_kafka import Producer

from agent.formats.thrift import LoggingAuditHeaders
from tests.installation import append, numbered
from tests.servers.programs import reserve_port
from tests.thrift_structs import decode_struct
from tests.waiting import wait_until

LINE = len(numbered(0, 1)[0]) + 1


class Audited:
    def __init__(self, site, broker):
        self.site, self.broker = site, broker
        self.logs, self.audit = broker.create_topic(partitions=2), broker.create_topic()
        self.configure()

    def configure(self, audit_brokers=None, more=None, **stream):
        sink = {"type": "kafka", "brokers": list(self.broker.brokers), "topic": self.logs}
        reports = sink | {"topic": self.audit, "brokers": audit_brokers or sink["brokers"]}
        streams = {"app": {"paths": [f"{self.site.logs}/*.log"], "sinks": ["out", *(more or ())]} | stream}
        top = {"audit": {"sink": "reports", "interval": "100ms"}}
        self.site.configure({"out": sink, "reports": reports} | (more or {}), streams, top)

    def verify(self, *arguments, status=0):
        done = self.site.tailrace(
            "audit", "verify", "-c", self.site.config, "--json", *arguments, status=status
        )
        return json.loads(done.stdout)

    def entries(self):
        return [json.loads(value) for value in self.broker.values(self.audit)]

    def produce(self, topic, values, partition=0):
        producer = Producer({"bootstrap.servers": self.broker.address})
        for value in values:
            producer.produce(topic, value, partition=partition)
        assert producer.flush(20) == 0

    def replace_entries(self, entries):
        self.audit = self.broker.create_topic()
        self.produce(self.audit, [json.dumps(entry) for entry in entries])
        self.configure()

    def ship_hundreds(self, count):
        for number in range(count):
            append(self.site.log, numbered(number * 100, number * 100 + 100))
            self.site.once()


@pytest.fixture
def audited(site, noida):
    return Audited(site, noida)


def found(report):
    return [(each["kind"], each["start"], each["end"]) for each in report["findings"]]


def test_passes_after_kills_and_rotation(site, audited):
    chance, written = random.Random(6), 0
    for name in "abc":
        append(site.logs / f"{name}.log", b"")
    for turn in range(5):
        daemon, until = site.start(), time.monotonic() + chance.uniform(0.2, 1.2)
        while time.monotonic() < until:
            append(site.logs / f"{chance.choice('abc')}.log", numbered(written, written + 50))
            written += 50
            time.sleep(0.01)
        site.log.rename(f"{site.log}.{turn + 1}")
        append(site.log, b"")
        daemon.kill()
    site.once()
    report = audited.verify()
    assert report["findings"] == []
    assert report["verified"] == report["records"] == written == len(set(audited.broker.values(audited.logs)))


def test_a_range_without_an_entry_is_a_gap(site, audited):
    audited.ship_hundreds(3)
    audited.replace_entries([entry for entry in audited.entries() if entry["start"] != 100 * LINE])
    assert found(audited.verify(status=1)) == [("gap", 100 * LINE, 200 * LINE)]
    text = site.tailrace("audit", "verify", "-c", site.config, status=1).stdout.decode()
    assert str(site.log) in text and f"bytes {100 * LINE}-{200 * LINE}" in text
    elsewhere = site.tailrace("audit", "verify", "-c", site.config, "--host", "elsewhere", status=1)
    assert "nothing was verified" in elsewhere.stderr


@pytest.mark.parametrize("kind", ["missing", "altered"])
def test_a_batch_that_kafka_does_not_hold_is_named(audited, kind):
    audited.ship_hundreds(1)
    [holding] = [holding for entry in audited.entries() for holding in entry.get("batches", ())]
    other = audited.broker.create_topic(partitions=2)
    if kind == "altered":
        audited.produce(other, [*numbered(0, 99), b"line 0000O99"], holding["partition"])
    moved = json.loads(json.dumps(audited.entries()).replace(audited.logs, other))
    audited.replace_entries(moved)
    assert found(audited.verify(status=1)) == [(kind, 0, 100 * LINE)]


def test_declares_starts_filters_dead_letters_and_ends(site, audited):
    append(site.log, numbered(0, 10))
    audited.configure(start="end", drop=["noise"], max_record_bytes=1000)
    daemon = site.start()
    append(site.log, [b"kept", b"noise", b"x" * 2000])
    size = site.log.stat().st_size
    wait_until(lambda: any(entry["end"] == size for entry in audited.entries()))
    site.log.unlink()
    wait_until(lambda: audited.entries()[-1]["kind"] == "end", 30)
    daemon.stop()
    first, *_, last = entries = audited.entries()
    assert (first["kind"], first["start"], last["end"]) == ("start", 10 * LINE, size)
    assert [place for entry in entries for place in entry.get("dead_letters", ())] == [[10 * LINE + 11, 2000]]
    report = audited.verify()
    assert [report[key] for key in ("verified", "filtered", "dead_lettered", "findings")] == [1, 1, 1, []]


def test_a_dead_audit_topic_stalls_nothing_and_its_entries_wait(site, audited):
    with reserve_port() as reserved:
        audited.configure(audit_brokers=[f"127.0.0.1:{reserved.getsockname()[1]}"])
        append(site.log, numbered(0, 100))
        assert "entries are unsent" in site.once().stderr
    assert len(audited.broker.values(audited.logs)) == 100
    audited.configure()
    site.once()
    assert audited.verify()["verified"] == 100


def test_a_rewind_is_a_repeat_and_a_new_lane_starts_late(site, audited):
    append(site.log, numbered(0, 100))
    daemon = site.start()
    wait_until(lambda: any(entry["end"] == 100 * LINE for entry in audited.entries()))
    site.tailrace("rewind", "-c", site.config, site.log)
    wait_until(lambda: sum(entry["kind"] == "range" for entry in audited.entries()) == 2)
    audited.configure(more={"copy": {"type": "file", "path": str(site.out)}})
    site.tailrace("reload", "-c", site.config)
    append(site.log, numbered(100, 150))
    site.expect(numbered(100, 150))
    daemon.stop()
    assert found(audited.verify()) == [("repeat", 0, 100 * LINE)]


def test_declared_loss_fails(site, audited):
    append(site.log, numbered(0, 100))
    append(site.logs / "b.log", b"")
    daemon = site.start()
    wait_until(lambda: any(entry["end"] == 100 * LINE for entry in audited.entries()))
    append(site.log, b"half a line")
    daemon.stop()
    site.log.unlink()
    site.once(status=1)
    assert found(audited.verify(status=1)) == [("lost", 100 * LINE, 100 * LINE + 11)]


def test_singer_events_tell_of_each_acknowledged_record(site, audited):
    events = audited.broker.create_topic()
    sink = {"type": "kafka", "brokers": list(audited.broker.brokers), "topic": audited.logs}
    singer = {"log_name": "app", "logging_audit": {"sink": "events", "cluster": "main"}}
    stream = {"paths": [str(site.log)], "sinks": ["out"], "singer": singer}
    site.configure({"out": sink, "events": sink | {"topic": events}}, {"app": stream})
    append(site.log, numbered(0, 20))
    site.once()
    sent = [decode_struct(value) for value in audited.broker.values(events)]
    assert [LoggingAuditHeaders.decode(event[5]).sequence for event in sent] == list(range(20))
    assert {(event[2], event[3], event[9], event[10]) for event in sent} == {
        (1, True, b"main", audited.logs.encode())
    }


def test_container_logs_with_an_open_record_have_no_false_gap(site, audited):
    audited.configure(format="cri")
    daemon = site.start()
    for number, flag in enumerate("FPPFPF"):
        append(site.log, [f"2026-01-02T03:04:05Z stdout {flag} part{number}".encode()])
        size = site.log.stat().st_size
        wait_until(lambda: flag == "P" or any(entry["end"] == size for entry in audited.entries()))  # noqa: B023
    daemon.stop()
    report = audited.verify()
    assert (report["verified"], report["findings"]) == (3, [])


def test_a_removed_sinks_own_records_are_accounted_for_as_dead_letters(site, audited, dead_address):
    far = {"far": {"type": "beanstalk", "server": dead_address}}
    audited.configure(more=far, sinks="out", chunkers={"odd": {"regex": "[13579]$", "sinks": "far"}})
    append(site.log, numbered(0, 100))
    site.once("--timeout", "200ms", status=1)
    audited.configure()
    append(site.log, numbered(100, 200))
    site.once()
    audited.verify()
    assert sum(entry.get("dead_lettered", 0) for entry in audited.entries()) == 50
