import time

import fsspec
import pytest

from agent.config.boom import BoomConfig
from agent.formats.timestamps.leading import LeadingTimes
from agent.model import Batch, Origin, Parcel, Verdict
from agent.sinks.boom.sink import MAX_LINE_BYTES, BoomSink
from tests.avro_archive import archived, rows_of, stamped

NOON = 1_741_003_200_000  # of 2025-03-03
STAMPS = {
    b"2025-03-03T12:00:00.250+00:00 a": (NOON + 250, b"a"),
    b"2025-03-03T12:00:00.250-01:00  b": (NOON + 3_600_250, b" b"),
    b"2025-03-03T12:00:01.123999Z c": (NOON + 1123, b"c"),
    b"2025-03-03 14:00:00,5 d": (NOON + 500, b"d"),
    b"2025-03-03T12:00:00Z": (NOON, b""),
    b"Mar  3 14:00:02 e": (NOON + 2000, b"e"),
    b"2025-02-30T12:00:00.250+00:00 no such day": None,
    b"2025-03-03T12:00:00.250+99:00 no such zone": None,
    b"2025-03-03T12:00:00.250+00:00x": None,
    b"1969-03-03T12:00:00.250+00:00 too early": None,
    b"\xff": None,
    b"": None,
}


@pytest.mark.parametrize("first", STAMPS)
def test_a_time_is_read_alike_whatever_its_neighbours(first):
    lines = [first, *STAMPS]
    found = zip(*LeadingTimes("+02:00").split(lines, NOON / 1000))
    assert [(max(-1, time), text) for time, text in found] == [STAMPS[line] or (-1, line) for line in lines]


def parcel(*lines):
    batch = Batch(Origin("app", "id", "a.log"), 0, 0, list(lines), list, time.time())
    return Parcel(batch, range(len(lines)), batch.records, sum(map(len, lines)))


def test_a_root_that_only_fsspec_reaches(tmp_path, closing, run):
    files, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    sink = closing(BoomSink(BoomConfig(root=root)))
    assert "yet to be made" in run(sink.probe(1))
    run(sink.resume("me", None))
    run(sink.send([parcel(stamped(NOON, b"kept"))]))
    note = run(sink.stage())
    run(sink.send([parcel(stamped(NOON, b"never committed"))]))
    run(sink.stage())
    assert [path[-4:] for path in files.find(root)] == [".tmp"] * 2

    successor = closing(BoomSink(BoomConfig(root=root)))
    run(successor.publish(note))
    run(successor.publish(note))
    run(successor.resume("me", note))
    [path] = files.find(root)
    assert "/1/default/logs/20250303/12/default/data/me-" in path
    assert [row[-1] for row in rows_of(files.open(path))] == [b"kept"]


def test_order_outlasts_a_clock_that_has_gone_back(tmp_path, closing, run):
    sink = closing(BoomSink(BoomConfig(root=str(tmp_path))))
    ahead = int(time.time() * 2000)
    run(sink.resume("me", {"create_time": ahead}))
    run(sink.send([parcel(*[stamped(NOON, b"a")] * 1001)]))
    run(sink.store())
    rows = rows_of(next(tmp_path.rglob("*.bm")).open("rb"))
    assert rows[-2:] == [(NOON, ahead + 1, 1, 1000, b"a"), (NOON, ahead + 1, 2, 1, b"a")]


def test_a_line_too_long_for_a_block_is_refused_alone(tmp_path, closing, run):
    sink = closing(BoomSink(BoomConfig(root=str(tmp_path))))
    [failure] = run(sink.send([parcel(b"x" * (MAX_LINE_BYTES + 1), stamped(NOON, b"a"))]))
    run(sink.store())
    assert (failure.indexes, failure.verdict) == ([0], Verdict.REFUSED)
    assert archived(tmp_path) == [(NOON, b"a")]
