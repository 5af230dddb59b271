import asyncio
import errno
import fcntl
import os
import resource
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager

import pytest

from agent.config.schema import FileConfig
from agent.model import SinkError
from agent.sinks import file
from agent.sinks.file import FileSink
from tests.unit.sinks.parcels import ROOT, lines, parcel

PRELUDE = """
import asyncio, resource, signal, sys
from agent.config.schema import FileConfig
from agent.sinks.file import FileSink
from tests.unit.sinks.parcels import lines, parcel
sink = FileSink(FileConfig(path=sys.argv[1]))
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out.log"


@pytest.fixture
def make_sink(closing):
    return lambda path: closing(FileSink(FileConfig(path=str(path))))


@pytest.fixture
def send(run):
    return lambda sink, *payloads: run(sink.send([parcel(list(payloads))]))


@pytest.fixture
def synced(monkeypatch):
    """The inodes that were synced, in order. Nothing short of a power cut shows that from outside."""
    inodes = []

    def watch(sync):
        return lambda descriptor: inodes.append(os.fstat(descriptor).st_ino) or sync(descriptor)

    monkeypatch.setattr(file, "_sync_data", watch(file._sync_data))
    monkeypatch.setattr(os, "fsync", watch(os.fsync))
    return inodes


@pytest.fixture
def crash(path):
    """Kills a writer in mid-write when the file reaches `size`."""
    try:
        os.setxattr(path.parent, "user.probe", b"")
    except (AttributeError, OSError):
        pytest.skip("needs extended attributes: point TMPDIR at ext4 or XFS")

    def crash(size, width=100):
        script = f"""
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))
asyncio.run(sink.send([parcel(lines(100, width={width}))]))
"""
        assert start(script, path).wait() == -signal.SIGXFSZ
        assert path.stat().st_size == size

    return crash


def start(script, *arguments):
    return subprocess.Popen([sys.executable, "-B", "-c", PRELUDE + script, *arguments], cwd=ROOT)


@contextmanager
def no_room_beyond(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_it_creates_the_file_and_its_directories_and_syncs_them(tmp_path, make_sink, run, synced):
    path = tmp_path / "a" / "b" / "out.log"
    sink = make_sink(path)
    umask = os.umask(0o002)
    assert not run(sink.send([parcel([b"one", b""]), parcel([b"\xff\0"])]))
    os.umask(umask)
    assert path.read_bytes() == b"one\n\n\xff\0\n"
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert not synced
    run(sink.store())
    assert sorted(synced) == sorted(each.stat().st_ino for each in (path, *path.parents[:3]))


def test_syncs_are_grouped_from_the_first_unsynced_write(path, make_sink, send, run, synced):
    sink = make_sink(path)
    send(sink, b"a")
    first = sink.store_in()
    send(sink, b"b")
    assert 0 < sink.store_in() < first <= 0.25
    run(sink.store())
    run(sink.store())
    assert synced.count(path.stat().st_ino) == 1


@pytest.mark.parametrize("replaced", [False, True])
def test_after_rotation_the_old_file_is_synced_and_a_new_one_used(replaced, path, make_sink, send, synced):
    sink = make_sink(path)
    send(sink, b"old")
    rotated = path.rename(path.with_suffix(".1"))
    if replaced:
        path.touch()
    send(sink, b"new")
    assert (rotated.read_bytes(), path.read_bytes()) == (b"old\n", b"new\n")
    assert rotated.stat().st_ino in synced


@pytest.mark.parametrize("remove", [os.unlink, lambda path: os.truncate(path, 0)])
def test_it_starts_again_when_the_file_is_deleted_or_emptied(remove, path, make_sink, send):
    sink = make_sink(path)
    send(sink, b"old")
    remove(path)
    send(sink, b"new")
    assert path.read_bytes() == b"new\n"


def test_a_failed_sync_of_a_rotated_file_fails_the_next_store(path, make_sink, send, run, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    sink = make_sink(path)
    send(sink, b"old")
    path.rename(path.with_suffix(".1"))
    with monkeypatch.context() as patch:
        patch.setattr(file, "_sync_data", fail)
        send(sink, b"new")
    with pytest.raises(SinkError, match="Input/output error"):
        run(sink.store())
    send(sink, b"old")
    run(sink.store())


def test_a_short_write_is_taken_back(path, make_sink, send):
    sink = make_sink(path)
    send(sink, b"kept")
    with no_room_beyond(1000), pytest.raises(SinkError, match=f"{path}: File too large"):
        send(sink, *lines(500))
    assert path.read_bytes() == b"kept\n"
    send(sink, *lines(500))
    assert path.read_bytes().splitlines() == [b"kept", *lines(500)]


@pytest.mark.parametrize(
    ("size", "width", "whole"), [(4096, 100, 40), (4096, 9000, 0), (1 << 18, 150_000, 1)]
)
def test_a_line_torn_by_a_crash_is_removed(size, width, whole, path, crash, make_sink, send):
    path.write_bytes(b"theirs")
    crash(size, width)
    send(make_sink(path), b"after")
    assert path.read_bytes().splitlines() == [b"theirs", *lines(whole, width=width), b"after"]


def test_text_appended_after_a_crash_is_kept(path, crash, make_sink, send):
    crash(4096)
    with path.open("ab") as other:
        other.write(b"theirs")
    send(make_sink(path), b"after")
    assert path.read_bytes().endswith(b"theirs\nafter\n")


def test_text_that_replaced_ours_is_kept(path, crash, make_sink, send):
    crash(4096)
    path.write_bytes(b"x" * 4096)
    send(make_sink(path), b"after")
    assert path.read_bytes() == b"x" * 4096 + b"\nafter\n"


def test_an_unfinished_line_of_somebody_elses_is_ended_and_kept(path, make_sink, send):
    path.write_bytes(b"first")
    sink = make_sink(path)
    send(sink, b"ours")
    with path.open("ab") as other:
        other.write(b"second")
    send(sink, b"ours")
    assert path.read_bytes() == b"first\nours\nsecond\nours\n"


def test_processes_and_sinks_share_a_file(path):
    script = """
async def write(name):
    sink, values = FileSink(FileConfig(path=sys.argv[1])), lines(30_000, name, 90)
    for at in range(0, len(values), 100):
        await sink.send([parcel(values[at : at + 100])])
async def main():
    await asyncio.gather(*map(write, sys.argv[2]))
asyncio.run(main())
"""
    assert [process.wait() for process in [start(script, path, names) for names in ("ab", "cd")]] == [0, 0]
    found = sorted(path.read_bytes().splitlines(), key=lambda line: line[:1])
    assert found == [line for name in "abcd" for line in lines(30_000, name, 90)]


def test_a_send_that_was_cancelled_while_it_waited_is_not_written_twice(path, make_sink, send, run):
    sink = make_sink(path)
    with path.open("ab") as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        for _ in range(2):
            with pytest.raises(TimeoutError):
                run(asyncio.wait_for(sink.send([parcel([b"a"])]), 0.05))
    send(sink, b"a", b"b")
    send(sink, b"a", b"b")
    assert path.read_bytes() == b"a\nb\na\nb\n"


def test_a_fifo_is_retried_without_a_reader_and_waited_for_with_a_slow_one(path, make_sink, send, run):
    os.mkfifo(path)
    sink = make_sink(path)
    values = lines(50_000)
    expected = b"\n".join([*values, b""])
    with pytest.raises(SinkError, match="nothing is reading"):
        send(sink, *values)

    async def read_late(reader):
        task = asyncio.create_task(sink.send([parcel(values)]))
        await asyncio.wait([task], timeout=0.1)
        assert not task.done()
        os.set_blocking(reader.fileno(), True)
        assert await asyncio.to_thread(reader.read, len(expected)) == expected
        await task
        await sink.store()

    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        run(read_late(reader))
    with pytest.raises(SinkError, match="Broken pipe"):
        send(sink, b"a")


def test_dev_null_takes_everything_and_needs_no_sync(make_sink, send, run, synced):
    sink = make_sink(os.devnull)
    assert not send(sink, b"a")
    assert sink.store_in() == 0
    run(sink.store())
    assert not synced


def test_a_directory_is_an_error_that_names_it(tmp_path, make_sink, send):
    with pytest.raises(SinkError, match=f"{tmp_path}: Is a directory"):
        send(make_sink(tmp_path), b"a")
