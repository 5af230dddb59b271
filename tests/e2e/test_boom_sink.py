import os
import resource
import sqlite3
import time
from contextlib import closing
from random import Random

import pytest

from tests.avro_archive import archived, stamped
from tests.installation import append
from tests.servers.beanstalkd import Beanstalkd
from tests.waiting import wait_until

NOON = 1_741_003_200_000  # of 2025-03-03
HOUR = 3_600_000


@pytest.fixture
def root(site):
    root = site.root / "archive"
    site.configure({"out": {"type": "boom", "root": str(root), "roll_age": "30ms"}})
    return root


def test_a_file_is_what_logdriver_would_have_written(site, root, shared_data):
    site.tailrace("ship", shared_data / "boom/zookeeper400.input.log", "--to", f"boom:{root}")
    theirs = site.root / "theirs"
    theirs.mkdir()
    original = (shared_data / "boom/zookeeper400.logdriver.bm").read_bytes()
    (theirs / "a.bm").write_bytes(original)
    assert archived(root) == archived(theirs) != []
    schema = original[original.index(b"avro.schema") : original.index(b"}]}}}]}") + 7]
    assert all(schema in path.read_bytes()[:500] for path in root.rglob("*.bm"))


def test_lines_go_by_their_own_hour_and_text_never_names_a_path(site, root):
    append(site.log, [stamped(NOON + 5, b"../../x"), b"\tat frame", b"2025-03-03T15:30:00+02:00 late"])
    site.tailrace("ship", site.log, "--to", f"boom:{root}?dc=east&service=a/b&component=app")
    assert sorted(str(path.parent.relative_to(root)) for path in root.rglob("*") if path.is_file()) == [
        "east/a/b/logs/20250303/12/app/data",
        "east/a/b/logs/20250303/13/app/data",
    ]
    assert archived(root) == [(NOON + 5, b"../../x"), (NOON + 5, b"\tat frame"), (NOON + HOUR * 1.5, b"late")]


def test_a_line_without_a_time_takes_the_previous_one_across_runs_or_else_that_of_reading(site, root):
    began = int(time.time() * 1000)
    append(site.log, [b"first", stamped(NOON, b"second")])
    site.once()
    append(site.log, [b"third"])
    site.once()
    *timed, (read_at, first) = archived(root)
    assert timed == [(NOON, b"second"), (NOON, b"third")]
    assert first == b"first" and began <= read_at <= time.time() * 1000


def test_kills_at_random_moments_lose_repeat_and_move_nothing(site, root):
    random, expected, now = Random(7), [], NOON
    for _ in range(12):
        daemon = site.start()
        until = time.monotonic() + random.uniform(0.02, 0.3)
        while time.monotonic() < until:
            now += random.choice((0, 0, 0, 0, 1, 700, HOUR))
            rows = [(now, b"%d" % random.getrandbits(40)) for _ in range(random.randrange(1, 60))]
            append(site.log, [stamped(*row) for row in rows])
            expected += rows
            time.sleep(0.003)
        daemon.kill()
    assert list(root.rglob("*.bm"))
    site.once()
    assert archived(root) == expected
    assert site.tailrace("cat", root).stdout == site.log.read_bytes()
    assert not list(root.rglob("*.tmp"))


def test_the_next_start_finishes_the_renames_and_clears_only_its_own_leftovers(site, root):
    obstacle = root / "1/default/logs/20250303/13"
    obstacle.parent.mkdir(parents=True)
    obstacle.touch()
    rows = [(NOON + hour * HOUR, b"x") for hour in range(3)]
    append(site.log, [stamped(*row) for row in rows])
    daemon = site.start()
    daemon.wait_for_log("error: sink out")
    daemon.kill()
    assert archived(root) == rows[:1]
    draft = next(root.rglob("*.tmp"))
    draft.with_name(draft.name.replace("-", "-0")).touch()
    foreign = draft.with_name("0123456789abcdef-1-1.bm.tmp")
    foreign.touch()
    obstacle.unlink()
    site.log.unlink()
    site.once()
    assert archived(root) == rows
    assert list(root.rglob("*.tmp")) == [foreign]


def test_nothing_appears_while_the_watermarks_cannot_be_saved(site, root):
    append(site.log, [stamped(NOON, b"a")])
    daemon = site.start()
    wait_until(lambda: archived(root), 15, "the first file")
    with closing(sqlite3.connect(site.state / "watermarks.db")) as database:
        database.execute("CREATE TRIGGER no BEFORE INSERT ON records BEGIN SELECT RAISE(FAIL, 'full'); END")
        append(site.log, [stamped(NOON, b"b")])
        daemon.wait_for_log("cannot be published")
        daemon.kill()
        assert archived(root) == [(NOON, b"a")]
        database.execute("DROP TRIGGER no")
    site.once()
    assert archived(root) == [(NOON, b"a"), (NOON, b"b")]
    assert not list(root.rglob("*.tmp"))


def test_scattered_hours_need_few_descriptors_and_make_one_file_each(site, root):
    rows = [(NOON + number * 7 % 300 * HOUR, b"%d" % number) for number in range(3000)]
    site.tailrace(
        "ship", "-", "--to", f"boom:{root}",
        input=b"".join(stamped(*row) + b"\n" for row in rows),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
    )  # fmt: skip
    assert archived(root) == sorted(rows, key=lambda row: row[0])
    assert len(list(root.rglob("*.bm"))) == 300


def test_files_roll_by_size(site, root):
    rows = [(NOON, Random(number).randbytes(1000).hex().encode()) for number in range(4000)]
    append(site.log, [stamped(*row) for row in rows])
    site.tailrace("ship", site.log, "--to", f"boom:{root}?roll_size=1MiB")
    assert archived(root) == rows
    assert 3 <= len(list(root.rglob("*.bm"))) <= 5


def test_the_archive_is_not_read_back_in(site, root):
    site.configure({"out": {"type": "boom", "root": str(site.logs)}}, paths=[f"{site.logs}/**/*"])
    append(site.log, [stamped(NOON, b"a")])
    site.once()
    site.once()
    assert archived(site.logs) == [(NOON, b"a")]


def test_check_tries_the_root_and_creates_nothing(site, root):
    assert b"is writable" in site.tailrace("check", "-c", site.config, "--connect").stdout
    assert not os.path.exists(root)
    root.touch()
    assert b"Not a directory" in site.tailrace("check", "-c", site.config, "--connect", status=1).stdout


@pytest.mark.parametrize(
    ("url", "words"),
    [("boom:a?service=../x", "cannot name"), ("boom:a?dc=_x", "cannot name"), ("boom:nope://a", "nope")],
)
def test_bad_settings_are_named(site, url, words):
    append(site.log, [b"a"])
    assert words in site.tailrace("ship", site.log, "--to", url, status=2).stderr


@pytest.mark.parametrize("workers", ["0", "2"])
def test_jobs_leave_their_tube_only_for_the_archive(site, root, workers):
    rows = [(NOON + number, b"job") for number in range(3000)]
    with Beanstalkd() as server:
        server.put([stamped(*row) for row in rows])
        stream = {"beanstalk": {"server": server.address}, "format": "text", "sinks": ["out"]}
        site.configure({"out": {"type": "boom", "root": str(root)}}, {"jobs": stream})
        site.once(*["-w", workers] if int(workers) else [])
        assert server.count() == 0
    assert archived(root) == rows
    assert len(list(root.rglob("*.bm"))) < 10


def test_a_reload_publishes_what_is_open_and_repeats_none_of_it(site, root):
    site.configure({"out": {"type": "boom", "root": str(root)}})
    append(site.log, [stamped(NOON, b"a")])
    daemon = site.start()
    wait_until(root.exists, 15, "the first send")
    site.configure({"out": {"type": "boom", "root": str(root / "moved")}})
    daemon.wait_for_log("reloaded")
    append(site.log, [b"b"])
    wait_until((root / "moved").exists, 15, "the second send")
    daemon.stop()
    assert archived(root) == [(NOON, b"a"), (NOON, b"b")]
    assert archived(root / "moved") == [(NOON, b"b")]
