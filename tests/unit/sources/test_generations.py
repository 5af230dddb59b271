import errno
import gzip

import pytest

from agent.sources.files import probe, tracked
from tests.installation import append
from tests.rig import rotate, write


def old_generations(rig):
    write(rig.logs / "a.log.2.gz", gzip.compress(b"oldest\n"), age=200)
    write(rig.logs / "a.log.1", [b"old"], age=100)
    append(rig.log, [b"live"])


def test_a_first_start_leaves_old_generations_unread_for_good(rig):
    old_generations(rig)
    rig.start().settle().stop()
    (rig.logs / "a.log.2.gz").rename(rig.logs / "a.log.3.gz")
    append(rig.logs / "a.log.2.gz", gzip.compress(b"old\n"))
    (rig.logs / "a.log.1").unlink()
    rotate(rig.log)
    append(rig.log, [b"new"])
    assert rig.start().settle().restart().settle().records == [b"live", b"new"]


def test_a_first_start_ships_the_generations_that_the_glob_names(make_rig):
    rig = make_rig("a.log*")
    old_generations(rig)
    assert rig.start().settle().records == [b"oldest", b"old", b"live"]


def test_an_unreadable_old_generation_does_not_hold_up_new_ones(rig, monkeypatch):
    real = probe.open_log

    def refusing(path, *beside, **options):
        if any(str(name).endswith("a.log.9") for name in (path, *beside)):
            raise OSError(errno.EACCES, "Permission denied")
        return real(path, *beside, **options)

    for module in probe, tracked:
        monkeypatch.setattr(module, "open_log", refusing)
    write(rig.logs / "a.log.9", [b"old"], age=100)
    append(rig.log, [b"one"])
    rig.start().settle().stop()
    rotate(rig.log, keep=3)
    append(rig.log, [b"two"])
    rotate(rig.log, keep=3)
    assert rig.start().settle().records == [b"one", b"two"]


@pytest.mark.parametrize(
    "pattern",
    ["a.log-2027010{}", "a.log.2027-01-0{}", "a-2027-01-0{}.log", "a.2027010{}T120000.log", "a-{}.log"],
)
@pytest.mark.parametrize("glob", ["a.log", "a*"])
def test_dated_and_numbered_generations_ship_oldest_first(make_rig, pattern, glob):
    rig = make_rig(glob)
    append(rig.log, [b"day 0"])
    rig.start().settle().stop()
    for day in 1, 2, 3:
        write(rig.log, [b"day %d" % day], age=100 - day)
        rig.log.rename(rig.logs / pattern.format(day))
    append(rig.log, [b"day 4"])
    records, expected = rig.start().settle().records, [b"day %d" % day for day in range(5)]
    is_own_log = (pattern, glob) == ("a-{}.log", "a*")  # order holds within a log only
    assert (sorted(records) if is_own_log else records) == expected


@pytest.mark.parametrize("together", [False, True])
def test_a_neighbour_outside_the_glob_stays_unread_through_its_rotations(make_rig, together):
    rig = make_rig("worker.log")
    ours, neighbour = rig.logs / "worker.log", rig.logs / "worker-2.log"
    append(ours, [b"one"])
    rig.start().settle()
    for number in range(3):
        append(neighbour, [b"neighbour %d" % number])
        rig.settle()
        rotate(neighbour)
        append(neighbour, [b"neighbour again %d" % number])
        if together:
            rotate(ours)
        append(ours, [b"ours %d" % number])
        rig.settle()
    assert rig.records == [b"one", b"ours 0", b"ours 1", b"ours 2"]


def test_a_neighbour_in_the_glob_is_a_log_of_its_own(make_rig):
    rig = make_rig(delete_after="1s")
    append(rig.logs / "worker.log", [b"same"])
    rig.start().settle()
    write(rig.logs / "worker-2.log", [b"same"], age=100)
    assert rig.settle().settle().records == [b"same"] * 2
    assert (rig.logs / "worker-2.log").exists()


def test_generations_of_a_log_that_was_not_begun_again_ship(rig):
    rig.start().stop()
    write(rig.logs / "a.log.2.gz", gzip.compress(b"one\n"), age=200)
    write(rig.logs / "a.log.1", [b"two"], age=100)
    assert rig.start().settle().records == [b"one", b"two"]


def test_a_generation_that_could_not_be_opened_at_first_ships_later(make_rig, monkeypatch):
    rig = make_rig("a.log")
    append(rig.log, [b"one"])
    rig.start().settle().stop()
    rig.log.rename(rig.logs / "a-2.log")
    append(rig.logs / "a-1.log", [b"two"])
    real = probe.open_log

    def exhausted(path, *beside, **options):
        if any(name.endswith("a-1.log") for name in (path, *beside)):
            raise OSError(errno.EMFILE, "Too many open files")
        return real(path, *beside, **options)

    monkeypatch.setattr(probe, "open_log", exhausted)
    rig.start().settle()
    monkeypatch.undo()
    assert rig.settle().records == [b"one", b"two"]
