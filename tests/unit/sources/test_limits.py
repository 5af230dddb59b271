import asyncio
import errno
import os
from pathlib import Path
from unittest.mock import Mock

import pytest

from agent.sources.files.descriptors import Descriptors
from agent.sources.files.wakeups import InotifyWatcher
from agent.state.records import FileRecord
from agent.state.store import decode_rows, read_rows
from tests.installation import append, numbered
from tests.rig import rotate


@pytest.fixture
def watcher():
    watcher = InotifyWatcher()
    yield watcher
    asyncio.run(watcher.close())


def test_f15_files_without_a_descriptor_are_followed_through_rotation(make_rig):
    rig = make_rig(descriptors=4)
    logs = [rig.logs / f"{letter}.log" for letter in "abcdefghijklmnopqrst"]
    rig.start()
    for number in range(3):
        for log in logs:
            append(log, numbered(number, number + 1, log.stem))
            rotate(log)
        rig.settle()
        assert sum(file.descriptor is not None for file in rig.stream.roster) <= 4
    by_log = sorted(rig.records, key=lambda record: record[:1])
    assert by_log == [line for log in logs for line in numbered(0, 3, log.stem)]


def test_f16_a_small_file_does_not_wait_behind_a_backlog(rig):
    append(rig.log, numbered(0, 200_000))
    rig.stall().start().settle()
    append(rig.logs / "b.log", numbered(0, 12, "small"))
    rig.settle().lanes["out"].stalled = False
    for _ in range(4):
        rig.turn()
    assert [record for record in rig.records if record.startswith(b"small")] == numbered(0, 12, "small")
    assert len(rig.records) < 100_000


def test_f18_exhausted_watches_mean_polling_and_one_message(watcher, tmp_path, monkeypatch, caplog):
    def exhausted(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("inotify_simple.INotify.add_watch", exhausted)
    for _ in range(3):
        assert not watcher.watch([str(tmp_path)])
    assert not watcher.complete
    assert caplog.messages == ["inotify: out of watches (see fs.inotify.max_user_watches), so polling"]
    monkeypatch.undo()
    assert watcher.watch([str(tmp_path)])
    assert watcher.complete


def test_state_does_not_grow_with_rotations(rig):
    rig.start()
    for number in range(100):
        append(rig.log, numbered(number, number + 1))
        rotate(rig.log, keep=2)
        rig.settle(1)
    assert rig.settle(1).restart().settle().records == numbered(0, 100)
    rig.stop()
    rows = read_rows(str(rig.state / "watermarks.db"))
    assert len(list(decode_rows(rows, FileRecord))) == 3
    assert rig.spool_files == []


def test_a_fifo_a_device_a_directory_and_a_loop_are_passed_over(rig):
    os.mkfifo(rig.logs / "fifo.log")
    (rig.logs / "device.log").symlink_to("/dev/zero")
    (rig.logs / "directory.log").mkdir()
    (rig.logs / "loop.log").symlink_to("loop.log")
    append(rig.log, [b"one"])
    assert rig.start().settle().records == [b"one"]
    assert {Path(path).stem: reason for path, reason in rig.stream.passed_over.items()} == {
        "fifo": "is not a regular file",
        "device": "is not a regular file",
        "directory": "is a directory",
    }


def test_a_directory_too_deep_for_the_glob_is_reported(make_rig):
    rig = make_rig("**/*.log")
    deepest = rig.logs.joinpath(*"d" * 64)
    (deepest / "beyond").mkdir(parents=True)
    append(deepest / "a.log", [b"within reach"])
    append(deepest / "beyond" / "a.log", [b"out of reach"])
    assert rig.start().settle().records == [b"within reach"]
    (problem,) = rig.stream.problems()
    assert "beyond: is not searched, as ** goes only 64 directories deep" in problem


@pytest.mark.parametrize(
    ("states", "closed"),
    [
        (["deleted", "unsent", "sent", "sent"], [2]),
        (["deleted", "unsent", "unsent", "deleted"], [1]),
        (["deleted"] * 8, []),
        (["deleted"] * 9, [0]),
    ],
)
def test_the_descriptor_that_is_least_needed_is_closed(states, closed):
    descriptors = Descriptors(min(len(states), 8))
    holders = [
        Mock(finished=state == "sent", **{"has_name.return_value": state != "deleted"}) for state in states
    ]
    for holder in *holders, Mock():
        descriptors.add(holder)
    assert [number for number, holder in enumerate(holders) if holder.close.called] == closed
