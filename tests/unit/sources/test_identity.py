import os

import pytest

from agent.state.records import FileRecord
from agent.state.store import Store
from tests.installation import append, numbered
from tests.rig import HandLane, rotate, text

STRANGER = 54321
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


def test_f08_new_content_in_an_old_inode_ships_from_its_start(rig):
    append(rig.log, numbered(0, 100))
    rig.start().settle().stop()
    rig.log.write_bytes(text(numbered(100, 400)))
    assert rig.start().settle().records == numbered(0, 400)


def test_f08_a_shared_banner_does_not_make_two_files_one(rig):
    banner = numbered(0, 200, "banner")
    append(rig.log, banner + numbered(0, 100))
    rig.start().settle().stop()
    rig.log.write_bytes(text(banner + numbered(100, 400)))
    assert rig.start().settle().records == banner + numbered(0, 100) + banner + numbered(100, 400)


def test_f09_a_changed_device_number_repeats_nothing(rig):
    append(rig.log, numbered(0, 100))
    rig.start().settle().stop()
    store = Store(str(rig.state))
    (record,) = store.load(FileRecord)
    record.device += 1
    store.put(record.id, record)
    store.commit()
    store.close()
    append(rig.log, numbered(100, 101))
    assert rig.start().settle().records == numbered(0, 101)


def test_f11_a_tiny_file_ships_at_once_and_not_again_when_it_grows(rig):
    append(rig.log, [b"hello world"])
    assert rig.start().settle().records == [b"hello world"]
    append(rig.log, numbered(0, 400))
    assert rig.settle().restart().settle().records == [b"hello world", *numbered(0, 400)]


def test_files_with_the_same_content_each_ship_and_hard_links_once(rig):
    for name in "a.log", "b.log":
        append(rig.logs / name, [b"same"])
    os.link(rig.log, rig.logs / "c.log")
    assert rig.start().settle().restart().settle().records == [b"same"] * 2


def test_f13_a_broken_link_is_reported_and_resumes_unaided(rig, tmp_path):
    target = tmp_path / "target"
    append(target, [b"one"])
    rig.log.symlink_to(target)
    rig.start().settle()
    target.unlink()
    rig.settle(5).settle(5).settle(5)
    assert rig.stream.problems() == [f"{rig.log}: is a broken symbolic link"]
    append(target, [b"two"])
    assert rig.settle().records == [b"one", b"two"]
    assert not rig.stream.problems()


def test_a_link_that_moves_on_leaves_nothing_behind(rig, tmp_path):
    append(tmp_path / "first", [b"one"])
    rig.log.symlink_to(tmp_path / "first")
    rig.start().settle().stop()
    append(tmp_path / "first", [b"two"])
    append(tmp_path / "second", [b"three"])
    rig.log.unlink()
    rig.log.symlink_to(tmp_path / "second")
    assert rig.start().settle().records == [b"one", b"two", b"three"]


def test_generations_beside_the_target_of_a_link_ship(rig, tmp_path):
    target = tmp_path / "real.txt"
    append(target, [b"one"])
    rig.log.symlink_to(target)
    rig.start().settle().stop()
    for line in b"two", b"three":
        append(target, [line])
        rotate(target)
    assert rig.start().settle().records == [b"one", b"two", b"three"]


@as_root
@pytest.mark.parametrize("first_start", [False, True])
@pytest.mark.parametrize("link", ["file", "directory", "directory without a live file"])
def test_another_users_link_leads_to_no_file_and_no_generation(make_rig, tmp_path, link, first_start):
    rig, private = make_rig("*/a.log"), tmp_path / "private"
    private.mkdir()
    append(private / "a.log.1", [b"old secret"])
    if link != "directory without a live file":
        append(private / "a.log", [b"secret"])
    if not first_start:
        rig.start()
    name, target = rig.logs / "user", private
    if link == "file":
        name.mkdir()
        name, target = name / "a.log", private / "a.log"
    name.symlink_to(target)
    os.lchown(name, STRANGER, STRANGER)
    (rig.start() if first_start else rig).settle()
    assert any(f"link of user {STRANGER}" in problem for problem in rig.stream.problems())
    name.unlink()
    append(private / "a.log.2", [b"older secret"])
    assert rig.settle().records == []


@as_root
def test_a_users_link_to_their_own_file_is_followed(rig, tmp_path):
    append(tmp_path / "theirs", [b"one"])
    rig.log.symlink_to(tmp_path / "theirs")
    for path in rig.log, tmp_path / "theirs":
        os.lchown(path, STRANGER, STRANGER)
    assert rig.start().settle().records == [b"one"]


def test_a_name_that_is_not_utf8_is_remembered_and_spooled(rig):
    log = rig.logs / os.fsdecode(b"caf\xe9.log")
    append(log, [b"one"])
    rig.start().settle().restart().stall()
    append(log, [b"two"])
    rig.settle()
    log.unlink()
    assert rig.settle().restart().release().records == [b"one", b"two"]


def test_adding_a_sink_or_a_path_rewinds_nothing(rig):
    append(rig.log, [b"one"])
    rig.start().settle().stop()
    append(rig.log, [b"two"])
    rig.lanes["new"] = HandLane()
    rig.settings["paths"] = [f"{rig.logs}/a.*", f"{rig.logs}/*.txt"]
    assert rig.start().settle().records == [b"one", b"two"]
    assert rig.lanes["new"].records == [b"two"]
