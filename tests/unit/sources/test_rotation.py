import os
import shutil
import tracemalloc

import pytest

from agent.sources.files import identity
from tests.installation import append, numbered
from tests.rig import COMPRESSORS, rotate, text, write

each_compression = pytest.mark.parametrize("extension", COMPRESSORS)
each_glob = pytest.mark.parametrize("glob", ["*.log", "a.log*"])


@each_glob
def test_f01_generations_of_fast_rotation_arrive_oldest_first(make_rig, glob):
    rig = make_rig(glob)
    rig.log.touch()
    rig.start().settle()
    for start in 0, 100, 200:
        append(rig.log, numbered(start, start + 100))
        rotate(rig.log)
    append(rig.log, numbered(300, 305))
    assert rig.settle().records == numbered(0, 305)


@each_glob
def test_f02_rotation_while_stopped_repeats_nothing(make_rig, glob):
    rig = make_rig(glob)
    append(rig.log, numbered(0, 100))
    rig.start().settle().stop()
    append(rig.log, numbered(100, 110))
    rotate(rig.log)
    append(rig.log, numbered(110, 115))
    assert rig.start().settle().records == numbered(0, 115)


@pytest.mark.parametrize("call", ["lstat", "open"])
def test_f03_files_that_vanish_during_the_start_do_not_hold_up_the_rest(make_rig, monkeypatch, call):
    rig = make_rig("a.log*")
    for number in range(1, 61):
        write(rig.logs / f"a.log.{number}", [b"file %d" % number], age=number)
    doomed, real = {f"a.log.{number}" for number in range(3, 61, 3)}, getattr(os, call)

    def vanishing(path, *arguments, **options):
        if (name := os.path.basename(path)) in doomed:
            doomed.remove(name)
            (rig.logs / name).unlink()
        return real(path, *arguments, **options)

    monkeypatch.setattr(os, call, vanishing)
    assert rig.start().settle().records == [b"file %d" % n for n in range(60, 0, -1) if n % 3]
    assert not rig.stream.problems()


@each_glob
@each_compression
@pytest.mark.parametrize("half_written", [False, True])
def test_f04_only_the_unsent_end_of_a_compressed_generation_ships(make_rig, glob, extension, half_written):
    rig = make_rig(glob)
    append(rig.log, numbered(0, 900))
    rig.start().settle().stop()
    packed, archive = COMPRESSORS[extension](text(numbered(0, 1000))), rig.logs / f"a.log.1{extension}"
    cut = len(packed) // 2 if half_written else len(packed)
    append(archive, packed[:cut])
    rig.log.unlink()
    rig.start().settle()
    append(archive, packed[cut:])
    assert rig.settle().restart().settle().records == numbered(0, 1000)
    assert not rig.stream.problems()


@each_compression
def test_lanes_far_apart_each_resume_in_a_large_archive(make_rig, extension):
    rig, lines = make_rig(lanes=("out", "other")), [line + b"x" * 990 for line in numbered(0, 7000)]
    append(rig.log, lines[:6000])
    rig.stall().start().settle().stop()
    append(rig.logs / f"a.log.1{extension}", COMPRESSORS[extension](text(lines[:-1])))
    rig.log.write_bytes(text(lines[-1:]))
    rig.start().release()
    assert rig.records == lines
    assert rig.lanes["other"].records == lines


@each_compression
def test_every_member_of_an_archive_ships(make_rig, extension):
    rig, whole = make_rig("*"), text(numbered(0, 300))
    members = whole[:1000], b"", whole[1000:]
    append(rig.logs / f"a{extension}", b"".join(map(COMPRESSORS[extension], members)))
    assert rig.start().settle().records == numbered(0, 300)
    assert not rig.stream.problems()


@each_compression
@pytest.mark.parametrize(("stopped", "count"), [(False, 10), (True, 10), (False, 2200)])
def test_a_member_added_to_an_archive_ships(make_rig, extension, stopped, count):
    rig, lines = make_rig("*"), [line + b"x" * 990 for line in numbered(0, count + 5)]
    append(rig.logs / f"a{extension}", COMPRESSORS[extension](text(lines[:count])))
    rig.start().settle()
    if stopped:
        rig.stop()
    append(rig.logs / f"a{extension}", COMPRESSORS[extension](text(lines[count:])))
    assert (rig.start() if stopped else rig).settle().records == lines


@each_compression
def test_a_truncated_archive_ships_its_whole_lines_and_is_reported(make_rig, extension):
    rig, compress = make_rig("*"), COMPRESSORS[extension]
    append(rig.logs / f"a{extension}", compress(text(numbered(0, 50)) + b"torn") + compress(b"rest\n")[:11])
    assert rig.start().settle().settle(60).records == numbered(0, 50)
    (problem,) = rig.stream.problems()
    assert "stops before its end" in problem


@each_glob
def test_f05_the_copy_of_copytruncate_is_not_sent_again(make_rig, glob):
    rig = make_rig(glob)
    append(rig.log, numbered(0, 100))
    rig.start().settle()
    append(rig.log, numbered(100, 110))
    shutil.copyfile(rig.log, f"{rig.log}.1")
    rig.log.write_bytes(text(numbered(110, 115)))
    assert rig.settle().records == numbered(0, 115)


@each_glob
@pytest.mark.parametrize("after", [0, 5, 200])
def test_nor_when_the_truncation_comes_in_the_middle_of_a_scan(make_rig, monkeypatch, glob, after):
    rig = make_rig(glob)
    append(rig.log, numbered(0, 100))
    rig.start().settle()
    shutil.copyfile(rig.log, f"{rig.log}.1")

    def truncating(*arguments):
        monkeypatch.undo()
        rig.log.write_bytes(text(numbered(100, 100 + after)))
        return identity.is_prefix(*arguments)

    monkeypatch.setattr(identity, "is_prefix", truncating)
    rig.settle()
    assert identity.is_prefix is not truncating
    assert rig.settle().records == numbered(0, 100 + after)
    assert rig.lost == {}


def test_f06_a_truncated_file_ships_from_its_start_whatever_its_new_size(rig):
    rig.start()
    for lines in numbered(0, 800), numbered(800, 880), numbered(880, 2500):
        rig.log.write_bytes(text(lines))
        rig.settle()
    assert rig.records == numbered(0, 2500)
    assert rig.lost == {}


def test_truncation_with_no_copy_counts_what_was_unread(rig):
    append(rig.log, [b"first"])
    rig.stall().start().settle()
    append(rig.log, numbered(0, 100))
    rig.settle()
    rig.log.write_bytes(b"after\n")
    assert rig.settle().release().records == [b"first", b"after"]
    assert rig.lost == {"truncated": 1300}


def test_f07_the_hole_after_copytruncate_is_skipped_in_constant_memory(rig):
    with open(rig.log, "wb", buffering=0) as writer:
        writer.write(b"before\n")
        rig.start().settle()
        writer.seek(1 << 30)
        os.truncate(rig.log, 0)
        writer.write(b"after\n")
    tracemalloc.start()
    rig.settle()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rig.restart().settle().records == [b"before", b"after"]
    assert peak < 8 << 20


def test_f19_trailing_zeros_are_read_again_when_they_are_filled(rig):
    append(rig.log, [b"one"])
    rig.start().settle()
    os.truncate(rig.log, 4100)
    assert rig.settle().settle(60).records == [b"one"]
    with open(rig.log, "r+b") as file:
        file.seek(4)
        file.write(text(numbered(0, 100)))
    rig.stream.notice([str(rig.log)])
    assert rig.settle().records == [b"one", *numbered(0, 100)]


@pytest.mark.parametrize("name", ["a.log.1", "a.old", "../elsewhere"])
def test_a_writer_that_goes_on_in_the_renamed_file_is_followed(rig, name):
    with open(rig.log, "ab", buffering=0) as writer:
        writer.write(b"one\n")
        rig.start().settle()
        rig.log.rename(rig.logs / name)
        append(rig.log, [b"two"])
        rig.settle().settle(3600)
        writer.write(b"three\n")
        rig.settle().stop()
        writer.write(b"four\n")
    assert rig.start().settle().records == [b"one", b"two", b"three", b"four"]
