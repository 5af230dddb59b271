import errno
import gzip
import os

import pytest

from agent.sources.files.tracked import TrackedFile
from tests.installation import append, numbered
from tests.rig import rotate, text, write

LINES = numbered(0, 60_000)  # three reads


def delete_unsent(rig, stalled_seconds=0.0):
    append(rig.log, LINES)
    rig.stall(stalled_seconds).start().settle()
    rig.log.unlink()
    return rig.settle()


@pytest.mark.parametrize("end", ["stop", "crash"])
def test_the_unsent_part_of_a_deleted_file_survives_a_restart(rig, end):
    getattr(delete_unsent(rig), end)()
    append(rig.log, [b"successor"])
    assert rig.start().release().records == [*LINES, b"successor"]
    assert (rig.spool_files, rig.spool.used, rig.lost) == ([], 0, {})


def test_a_deleted_archive_is_spooled(make_rig):
    rig = make_rig("*.gz")
    append(rig.logs / "a.gz", gzip.compress(text(LINES)))
    rig.stall().start().settle()
    (rig.logs / "a.gz").unlink()
    assert rig.settle().restart().release().records == LINES
    assert rig.spool_files == []


def test_a_writer_that_goes_on_in_a_deleted_file_is_followed_until_it_closes(rig):
    with open(rig.log, "ab", buffering=0) as writer:
        writer.write(b"one\n")
        rig.start().settle()
        rig.log.unlink()
        rig.settle().settle(3600)
        writer.write(b"two\nthree")
    assert rig.settle(1).settle(1).records == [b"one", b"two", b"three"]
    assert list(rig.stream.roster) == []


def test_f14_deleted_files_past_the_spools_cap_are_closed_and_counted(make_rig, caplog):
    rig = make_rig(spool_bytes=1_000_000).stall(60).start()
    for label in "aaaa", "bbbb", "cccc":
        append(rig.log, numbered(0, 60_000, label))
        rig.settle()
        rig.log.unlink()
        rig.settle()
    assert rig.spool.used == 1_000_000
    assert [file.descriptor for file in rig.stream.roster] == [None] * 3
    kept = (1_000_000 - 780_000) // 13
    assert rig.release().records == numbered(0, 60_000, "aaaa") + numbered(0, kept, "bbbb")
    assert rig.lost == {"spool_full": (120_000 - kept) * 13}
    assert [entry.levelname for entry in caplog.records if "LOST" in entry.message] == ["ERROR"] * 2
    assert (list(rig.stream.roster), rig.spool_files) == ([], [])


def test_a_slow_sink_loses_nothing_to_a_full_spool(make_rig):
    rig = delete_unsent(make_rig(spool_bytes=1000), stalled_seconds=1)
    assert rig.release().records == LINES
    assert rig.lost == {}


def test_a_file_deleted_while_stopped_is_counted(rig):
    append(rig.log, numbered(0, 100))
    rig.stall().start().settle().stop()
    rig.log.unlink()
    assert rig.start().release().lost == {"deleted": 1300}


def test_a_passing_read_error_does_not_strand_a_deleted_file(rig, monkeypatch):
    delete_unsent(rig)
    append(rig.log, [b"successor"])

    def fail_once(*_):
        monkeypatch.undo()
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(TrackedFile, "read", fail_once)
    assert rig.release().settle(1).records == [*LINES, b"successor"]


def test_a_spool_file_that_is_removed_is_counted_and_holds_up_nothing(rig):
    delete_unsent(rig).restart()
    rig.spool_files[0].unlink()
    append(rig.log, [b"successor"])
    assert rig.release().settle(1).records == [b"successor"]
    assert sum(rig.lost.values()) == len(text(LINES))  # a reused inode makes the cause "truncated"


def test_a_deleted_file_that_gives_up_its_descriptor_is_forgotten(rig):
    append(rig.log, [b"one"])
    append(rig.logs / "b.log", b"")
    rig.start().settle()
    rig.log.unlink()
    rig.stream.scan(rig.now)
    rig.turn()
    rig.stream.roster.by_path[str(rig.log)].close()
    assert [file.record.path for file in rig.settle().stream.roster] == [f"{rig.logs}/b.log"]


def test_a_spooled_file_that_gives_up_its_descriptor_before_its_writer_does_is_forgotten(rig):
    with open(rig.log, "ab"):
        delete_unsent(rig).stream.roster.by_path[str(rig.log)].close()
    assert rig.release().records == LINES
    assert (list(rig.stream.roster), rig.spool_files) == ([], [])


def test_delete_after_waits_for_every_sink_and_for_the_age(make_rig):
    rig = make_rig("a.log*", lanes=("out", "other"), delete_after="1h")
    write(rig.logs / "a.log.2", [b"old"], age=7200)
    write(rig.logs / "a.log.1", [b"recent"], age=60)
    write(rig.log, [b"live"], age=7200)
    rig.stall().start().settle().settle()
    assert sorted(os.listdir(rig.logs)) == ["a.log", "a.log.1", "a.log.2"]
    assert rig.release().restart().settle().records == [b"old", b"recent", b"live"]
    assert sorted(os.listdir(rig.logs)) == ["a.log", "a.log.1"]
    assert rig.lost == {}


def test_delete_after_spares_what_was_not_shipped(make_rig):
    rig = make_rig(delete_after="1s")
    write(rig.logs / "a.log.5", [b"before the first start"], age=7200)
    write(rig.log, b"one\nhalf", age=7200)
    rig.start().settle()
    rotate(rig.log, keep=2)
    assert rig.settle().settle().records == [b"one"]
    assert sorted(os.listdir(rig.logs)) == ["a.log", "a.log.1", "a.log.5"]
    assert rig.settle(60).settle().records == [b"one", b"half"]
    assert sorted(os.listdir(rig.logs)) == ["a.log", "a.log.5"]


def test_delete_after_spares_a_damaged_archive(make_rig):
    rig = make_rig("a.log*", delete_after="1s")
    write(rig.logs / "a.log.1.gz", gzip.compress(b"one\n")[:-4], age=7200)
    append(rig.log, [b"live"])
    rig.start().settle().settle().restart().settle().settle()
    assert sorted(os.listdir(rig.logs)) == ["a.log", "a.log.1.gz"]


def test_a_deleted_file_that_its_writer_truncates_holds_up_nothing(rig):
    with open(rig.log, "ab", buffering=0) as writer:
        delete_unsent(rig)
        writer.truncate(0)
        append(rig.log, [b"successor"])
        rig.settle(1).settle(1)
        assert rig.release().records == [*LINES, b"successor"]


def test_a_file_that_is_rotated_twice_and_deleted_between_two_scans_ships(rig):
    append(rig.log, [b"one"])
    rig.start().settle()
    for line in b"two", b"three":
        append(rig.log, [line])
        rotate(rig.log, keep=1)
    assert rig.settle().records == [b"one", b"two", b"three"]
