"""The state directory: damage, a full disk, and dead letters."""

import resource
import sqlite3
from contextlib import closing

import pytest

from tests.installation import append, lines_of, numbered
from tests.waiting import wait_until

DAMAGE = {
    "emptied": lambda data: b"",
    "halved": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "one digit changed": lambda data: data.replace(b'"out":[13,13]', b'"out":[26,26]'),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_f31_damaged_state_is_set_aside_and_everything_is_read_again(site, damage):
    site.configure(start="end")
    append(site.log, numbered(0, 1))
    site.once()
    append(site.log, numbered(1, 3))
    database = site.state / "watermarks.db"
    database.write_bytes(DAMAGE[damage](database.read_bytes()))
    assert "is damaged" in site.once().stderr
    assert site.shipped() == numbered(0, 3)
    assert len(list(site.state.glob("watermarks.db.damaged-*"))) == 1
    assert "damaged" not in site.once().stderr
    assert site.shipped() == numbered(0, 3)


def test_state_of_a_newer_release_is_refused_and_left_alone(site):
    site.once()
    with closing(sqlite3.connect(site.state / "watermarks.db")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "needs a newer Tailrace" in site.once(status=1).stderr
    assert not list(site.state.glob("*damaged*"))


def test_f32_a_full_disk_pauses_the_sink_and_keeps_the_state(site):
    append(site.log, numbered(0, 10))
    daemon = site.start()
    site.expect(numbered(0, 10))
    # A limit on file size makes writes come up short and then fail, as a full disk does.
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1000, unlimited))
    append(site.log, numbered(10, 5000))
    daemon.wait_for_log("error: sink out")
    daemon.wait_for_log("error: saving watermarks")
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    site.expect(numbered(0, 5000))
    daemon.stop()
    site.once()
    assert site.shipped() == numbered(0, 5000)


def test_dead_letters_are_listed_and_replayed_to_their_own_sink_only(site):
    other = site.root / "other"
    sinks = {
        name: {"type": "file", "path": str(path)} for name, path in [("out", site.out), ("other", other)]
    }
    site.configure(sinks, max_record_bytes=10)
    append(site.log, [b"short", b"rather too long", b"short too"])
    site.once()
    letters = site.dead_letters()
    assert sorted(letter["sink"] for letter in letters) == ["other", "out"]
    assert all("max_record_bytes" in letter["reason"] and letter["offset"] == 6 for letter in letters)

    replay = "dead-letters", "replay", "-c", site.config, "--sink", "out"
    assert "over max_record_bytes" in site.tailrace(*replay, status=1).stderr
    site.configure(sinks)
    site.tailrace(*replay)
    assert site.shipped() == [b"short", b"short too", b"rather too long"]
    assert lines_of(other) == [b"short", b"short too"]
    assert [letter["sink"] for letter in site.dead_letters()] == ["other"]

    site.tailrace("dead-letters", "drop", "-c", site.config, status=2)
    site.tailrace("dead-letters", "drop", "-c", site.config, "--all")
    assert site.dead_letters() == []


def test_at_their_cap_the_lane_waits_until_some_are_dropped(site):
    site.configure(max_record_bytes=10, top={"max_dead_letter_bytes": "5KiB"})
    daemon = site.start()
    append(site.log, [b"first that is too long", b"one"])
    site.expect([b"one"])
    append(site.log, [b"second that is too long", b"two"])
    daemon.wait_for_log("max_dead_letter_bytes is reached")
    assert site.shipped() == [b"one"]
    site.tailrace("dead-letters", "drop", "-c", site.config, site.dead_letters()[0]["id"])
    site.expect([b"one", b"two"])
    assert [letter["bytes"] for letter in site.dead_letters()] == [len(b"second that is too long")]


def test_f36_a_record_too_large_for_kafka_is_a_dead_letter_alone(site, kafka):
    topic = kafka.create_topic()
    site.configure(
        {"k": {"type": "kafka", "brokers": kafka.address.split(","), "topic": topic}}, max_record_bytes="4MiB"
    )
    append(site.log, [b"before", b"x" * 2_000_000, b"after"])
    site.once()
    assert kafka.values(topic) == [b"before", b"after"]
    assert [(letter["offset"], letter["bytes"]) for letter in site.dead_letters()] == [(7, 2_000_000)]


def test_f37_a_missing_topic_stalls_no_other_and_its_backlog_ships_later(site, mock_cluster):
    topics = mock_cluster.create_topic(), mock_cluster.create_topic()
    brokers = mock_cluster.address.split(",")
    site.configure({topic: {"type": "kafka", "brokers": brokers, "topic": topic} for topic in topics})
    mock_cluster.set_topic_error(topics[0], 3)
    daemon = site.start()
    lines = numbered(0, 200_000)
    append(site.log, lines)
    wait_until(lambda: mock_cluster.values(topics[1]) == lines)
    daemon.wait_for_log(f"topic {topics[0]}")
    mock_cluster.set_topic_error(topics[0], 0)
    wait_until(lambda: mock_cluster.values(topics[0]) == lines, 30)
    assert daemon.log.count("error:") == 1


def test_a_new_sink_starts_at_the_furthest_watermark_and_rewinds_nothing(site):
    append(site.log, [b"one"])
    site.once()
    other = site.root / "other"
    sinks = {
        name: {"type": "file", "path": str(path)} for name, path in [("out", site.out), ("other", other)]
    }
    site.configure(sinks, max_record_bytes="2MiB")
    append(site.log, [b"two"])
    site.once()
    assert (site.shipped(), lines_of(other)) == ([b"one", b"two"], [b"two"])


def test_each_sink_gets_the_whole_of_a_large_dead_letter(site):
    site.configure({name: {"type": "file", "path": str(site.root / name)} for name in "abc"})
    append(site.log, [b"x" * 20_000_000, b"after"])
    site.once()
    assert [letter["bytes"] for letter in site.dead_letters()] == [20_000_000] * 3
