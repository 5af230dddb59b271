import random
import threading
import time

import pytest

from tests.installation import append, numbered
from tests.waiting import wait_until


def to_kafka(site, address, topic, **top):
    site.configure({"events": {"type": "kafka", "brokers": address.split(","), "topic": topic}}, top=top)


def arrived(kafka, topic, count):
    return wait_until(lambda: len(values := kafka.values(topic)) >= count and values, 30, f"{count} records")


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_ship_delivers_line_for_line(site, kafka, codec):
    topic, lines = kafka.create_topic(partitions=3), [*numbered(0, 20_000), b"", b"\xff\xfe raw"]
    append(site.log, lines)
    site.tailrace("ship", site.log, "--to", f"kafka://{kafka.address}/{topic}?compression={codec}")
    assert kafka.values(topic) == lines


@pytest.mark.parametrize("name", ["HDFS", "Hadoop", "Spark", "Zookeeper"])
def test_real_logs_arrive_while_appended_to_and_rotated(site, kafka, shared_data, name):
    content = (shared_data / "loghub" / f"{name}_2k.log").read_bytes().removesuffix(b"\r\n") + b"\r\n"
    topic = kafka.create_topic(partitions=3)
    to_kafka(site, kafka.address, topic)
    daemon = site.start()
    for number, line in enumerate(content.splitlines(keepends=True)):
        append(site.log, line[:40])
        append(site.log, line[40:])
        if number % 300 == 150:  # files written within one tick of the clock have no order
            arrived(kafka, topic, number - 149)
        if number % 300 == 299:
            site.log.rename(f"{site.log}.{number // 300 + 1}")
    assert arrived(kafka, topic, 2000) == content.splitlines()
    daemon.stop()


def test_a_clean_restart_repeats_nothing(site, noida):
    topic, lines = noida.create_topic(), numbered(0, 300_000)
    to_kafka(site, noida.address, topic)
    for start in range(0, len(lines), 100_000):
        append(site.log, lines[start : start + 100_000])
        site.start().stop()  # in mid-flow
    site.once()
    assert noida.values(topic) == lines


def test_nothing_is_missing_after_kills_at_random_moments(site, noida):
    topic, lines, chance = noida.create_topic(), numbered(0, 60_000), random.Random(7)
    to_kafka(site, noida.address, topic)

    def write():
        for number, start in enumerate(range(0, len(lines), 100)):
            append(site.log, lines[start : start + 100])
            if number % 100 == 99:
                site.log.rename(f"{site.log}.{number // 100 + 1}")
            time.sleep(0.005)

    daemon = site.start()
    writer = threading.Thread(target=write)
    writer.start()
    while writer.is_alive():
        writer.join(chance.uniform(0.05, 0.8))
        daemon.kill()
        daemon = site.spawn("run", "-c", site.config)
    daemon.kill()
    site.once()
    assert list(dict.fromkeys(noida.values(topic))) == lines


def test_an_outage_is_logged_once_and_loses_nothing(site, noida):
    topic = noida.create_topic()
    to_kafka(site, noida.address, topic)
    daemon = site.start()
    append(site.log, numbered(0, 1000))
    arrived(noida, topic, 1000)
    noida.stop()
    append(site.log, numbered(1000, 2000))
    daemon.wait_for_log("error: sink events")
    noida.start()
    assert list(dict.fromkeys(arrived(noida, topic, 2000))) == numbered(0, 2000)
    daemon.wait_for_log("working again")
    assert daemon.log.count("error:") == 1


def test_lines_written_during_an_outage_survive_a_kill(site, noida):
    topic = noida.create_topic()
    to_kafka(site, noida.address, topic)
    noida.stop()
    daemon = site.start()
    append(site.log, numbered(0, 1000))
    daemon.wait_for_log("refused")
    daemon.kill()
    noida.start()
    site.once()
    assert noida.values(topic) == numbered(0, 1000)


def test_leader_changes_leave_no_gap_and_no_reordering(site, mock_cluster):
    topic = mock_cluster.create_topic()
    to_kafka(site, mock_cluster.address, topic)
    daemon = site.start()
    for turn in range(6):
        append(site.log, numbered(turn * 1000, turn * 1000 + 500))
        mock_cluster.move_leader(topic, 0, turn % 3 + 1)
        append(site.log, numbered(turn * 1000 + 500, turn * 1000 + 1000))
        assert arrived(mock_cluster, topic, turn * 1000 + 1000) == numbered(0, turn * 1000 + 1000)
    daemon.stop()


def test_shutdown_keeps_its_deadline_when_the_broker_hangs(site, noida):
    topic = noida.create_topic()
    to_kafka(site, noida.address, topic, shutdown_timeout="500ms")
    daemon = site.start()
    append(site.log, numbered(0, 10))
    arrived(noida, topic, 10)
    noida.freeze()
    append(site.log, numbered(10, 200_000))
    daemon.process.terminate()
    assert daemon.process.wait(8) == 0  # the request timeout is 10s
    noida.thaw()
    site.once()
    assert set(noida.values(topic)) == set(numbered(0, 200_000))


def test_an_unreachable_broker_fails_a_single_pass_and_blocks_no_other_sink(site, dead_address):
    append(site.log, numbered(0, 500_000))
    urls = "--to", f"kafka://{dead_address}/logs", "--to", f"file:{site.out}"
    done = site.tailrace("ship", site.log, *urls, "--timeout", "300ms", status=1)
    assert "left unsent" in done.stderr and "refused" in done.stderr
    assert site.shipped() == numbered(0, 500_000)
