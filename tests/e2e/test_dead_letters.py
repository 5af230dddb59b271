import io

import pytest

from agent.formats.thrift import encode_frame
from agent.model import Origin, Reject
from agent.state.dead_letters import DeadLetters, letter_files, read_letters, sole_editor
from tests.installation import append
from tests.waiting import wait_until

SECRET = b"hunter2"
REDACT = r"password=\K\w+"


def replay(site, status=0):
    return site.tailrace("dead-letters", "replay", "-c", site.config, status=status)


def test_damaged_letters_stay_and_their_neighbours_are_replayed_once(site):
    site.configure(format="thrift", max_record_bytes=1024)
    large = [b"x" * 2000, b"y" * 2000]
    site.log.write_bytes(encode_frame(large[0]) + b"junk" + encode_frame(large[1]))
    site.once()
    [path] = letter_files(str(site.state))
    site.configure(format="thrift")
    for _ in range(2):
        assert "not a record" in replay(site, status=1).stderr
        assert site.shipped() == large
        assert [body.read(letter.length) for letter, body in read_letters(path)] == [b"junk"]


def test_a_letter_that_is_rejected_again_is_kept(site):
    site.configure(max_record_bytes=1024)
    append(site.log, [b"x" * 2000])
    site.once()
    site.configure(format="omniture")
    (site.logs / "column_headers.tsv").write_text("hit_time_gmt\tpagename\n")
    replay(site, status=1)
    assert not site.shipped()
    assert any("max_record_bytes" not in letter["reason"] for letter in site.dead_letters())


def test_a_damaged_file_hides_no_other(site):
    site.configure(max_record_bytes=1024)
    append(site.log, [b"x" * 2000])
    site.once()
    (site.state / "dead-letters" / "0.letters").write_bytes(b"torn")
    site.configure()
    listing = site.tailrace("dead-letters", "list", "-c", site.config, status=1)
    assert b"2000 bytes" in listing.stdout and "0.letters is damaged" in listing.stderr
    assert "0.letters is damaged" in replay(site, status=1).stderr
    assert site.shipped() == [b"x" * 2000]


def test_one_replay_runs_at_a_time(site):
    (site.state / "dead-letters").mkdir(parents=True)
    with sole_editor(str(site.state)):
        assert "another replay" in replay(site, status=1).stderr


def test_the_cap_counts_headings_too(tmp_path):
    store = DeadLetters(str(tmp_path), 100_000)
    letters = [(Origin("app", "id", "path"), Reject(0, "why", io.BytesIO(b"x")))] * 400
    store.write("lane", letters)
    with pytest.raises(OSError, match="max_dead_letter_bytes"):
        store.write("lane", letters)


def test_an_oversize_record_is_private_and_shown_only_redacted(site):
    site.state.mkdir(mode=0o755)
    site.configure(redact=REDACT, max_record_bytes=1024)
    append(site.log, [b"password=%b %b" % (SECRET, b"x" * 2000)])
    outputs = [site.once(), replay(site, status=1)]
    outputs += [site.tailrace("dead-letters", "list", "-c", site.config, *more) for more in ([], ["--json"])]
    holders = [path for path in site.state.rglob("*") if path.is_file() and SECRET in path.read_bytes()]
    assert [path.stat().st_mode & 0o777 for path in holders] == [0o600]
    site.configure(redact=REDACT)
    outputs.append(replay(site))
    assert site.shipped() == [b"password=[REDACTED] " + b"x" * 2000]
    assert not holders[0].exists()
    assert not any(SECRET in done.stdout + done.stderr.encode() for done in outputs)


def test_a_secret_split_by_a_rotation_is_redacted_whole_and_leaves_no_trace(site):
    site.configure(
        {"out": {"type": "file", "path": str(site.out), "encoding": "raw"}}, format="cri", redact=REDACT
    )
    daemon = site.start()
    append(
        site.log, [b"2027-01-02T03:04:05Z stdout F first", b"2027-01-02T03:04:05Z stdout P password=hunter"]
    )
    wait_until(site.shipped)
    site.log.rename(site.logs / "a.log.1")
    append(site.log, [b"2027-01-02T03:04:06Z stdout F 2 end"])
    site.expect([b"first", b"password=[REDACTED] end"])
    daemon.stop()
    saved = b"".join(path.read_bytes() for path in site.state.iterdir() if path.is_file())
    assert b"cGFzc3dvcmQ9aHVudGVy" not in saved  # the fragment, as the database holds bytes


def test_a_thrift_key_with_a_secret_is_left_out_also_of_a_replay(site, noida):
    topic = noida.create_topic()
    sinks = {"events": {"type": "kafka", "brokers": noida.address, "topic": topic, "key": "record"}}
    key, large = b"password=" + SECRET, b"x" * 2000
    site.log.write_bytes(encode_frame(b"a", b"plain") + encode_frame(b"b", key) + encode_frame(large, key))
    site.configure(sinks, format="thrift", redact=REDACT, max_record_bytes=1024)
    site.once()
    site.configure(sinks, format="thrift", redact=REDACT)
    replay(site)
    keys = {record.value: record.key for record in noida.consume(topic)}
    assert keys == {b"a": b"plain", b"b": None, large: None}
