import json
import os
import pty
import subprocess

import pytest

from tests.boom_files import record, write_boom
from tests.installation import TAILRACE

NOON = 1344427200  # 2012-08-08T12:00:00Z


@pytest.fixture
def archive(site):
    write_boom(site.root / "a.bm", [record(NOON + 2, "Error: disk", "a.c"), record(NOON, "first", ms=7)])
    write_boom(site.root / "b.bm", [record(NOON + 1, "error: net", "abc\n")])
    return site


def messages(done):
    return [line.partition(" ")[2] for line in done.stdout.decode().splitlines()]


@pytest.mark.parametrize(
    "arguments, expected",
    [
        ("cat", ["first", "error: net", "abc", "Error: disk", "a.c"]),
        (f"cat --since {NOON}008 --until 2012-08-08T12:00:02", ["error: net", "abc"]),
        ("cat --since 2h", []),
        ("grep -i ERROR", ["error: net", "Error: disk"]),
        ("grep -F a.c", ["a.c"]),
        ("grep -x -e a.c -e net", ["abc", "a.c"]),
        ("grep -v r", ["abc", "a.c"]),
        ("grep --all -f terms", ["Error: disk"]),
    ],
)
def test_selection_and_order(archive, arguments, expected):
    (archive.root / "terms").write_text("rror\n\ndisk\n")
    assert messages(archive.tailrace(*arguments.split(), "*.bm", "a.bm")) == expected


@pytest.mark.parametrize(
    "options, expected",
    [
        ([], "2012-08-08T12:00:00.007+00:00"),
        (["--date-format", "rfc822", "--timezone", "-04:00"], "2012-08-08T08:00:00.007-0400"),
        (["--date-format", "RFC3164"], "Aug 08 12:00:00"),
        (["--date-format", "yyyy/MM/dd 'at' HH:mm:ss,SSS"], "2012/08/08 at 12:00:00,007"),
        (["--date-format", "%H:%M %f %%L"], "12:00 007000 %L"),
    ],
)
def test_times(archive, options, expected):
    assert archive.tailrace("grep", "first", "a.bm", *options).stdout.decode() == f"{expected} first\n"


def test_counts_json_parts_and_exit_statuses(archive):
    assert archive.tailrace("grep", "-c", "rror", f"file://{archive.root}").stdout == b"2\n"
    assert archive.tailrace("grep", "-c", "absent", ".", status=1).stdout == b"0\n"
    assert json.loads(archive.tailrace("grep", "--json", "^a.c", "a.bm").stdout) == {
        "timestamp": NOON * 1000 + 2000,
        "message": "a.c",
        "eventId": 0,
        "createTime": 1,
        "blockNumber": 1,
        "lineNumber": 2,
    }
    archive.tailrace("cat", ".", "--out", "parts")
    assert (archive.root / "parts/part-00000").read_bytes() == archive.tailrace("cat", ".").stdout
    assert "already holds" in archive.tailrace("cat", ".", "--out", "parts", status=2).stderr
    assert "bad pattern" in archive.tailrace("grep", "(", ".", status=2).stderr
    assert "not a time" in archive.tailrace("cat", ".", "--since", "soon", status=2).stderr
    assert "gone.bm: no such file" in archive.tailrace("cat", "gone.bm", status=1).stderr


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_the_layout_is_searched_by_stage_and_pruned_by_hour(site, scheme):
    logs = site.root / "1/web/logs"
    searched = ["archive/a", "data/a.bm", "incoming/host/a.bm", "working/7_1/incoming/host/a.bm"]
    left_out = [
        "failed/a.bm",
        "working/7_1/data/a.bm",
        "data/a.bm.tmp",
        "data/_tmp_a/a.bm",
        "../db/data/a.bm",
    ]
    for name in searched + left_out:
        write_boom(logs / "20120808/12/app" / name, [record(NOON, name)])
    (logs / "20120808/12/app/data/empty.bm").touch()
    for hour in "20120808/11", "20120808/13", "20120807/12":
        (logs / hour / "app/data").mkdir(parents=True)
        (logs / hour / "app/data/a.bm").write_text("reading this would fail")
    selection = ["--root", f"{scheme}{site.root}", "--service", "{web,api}", "--component", "a*"]
    period = ["--since", "2012-08-08T12:00Z", "--until", "2012-08-08T13:00Z"]
    assert messages(site.tailrace("cat", *selection, *period)) == searched


def test_damage_is_named_and_the_rest_printed(site):
    path = site.root / "a.bm"
    offsets = write_boom(path, [record(NOON + number, str(number)) for number in range(4)])
    data = bytearray(path.read_bytes()[:-3])
    data[offsets[1] + 1] = 0x01  # a length of -1
    path.write_bytes(data)
    done = site.tailrace("cat", path, status=1)
    assert messages(done) == ["0", "2"]
    assert f"a.bm: at offset {offsets[1]}:" in done.stderr
    assert f"a.bm: at offset {offsets[3]}: the file ends inside a block" in done.stderr


def test_a_terminal_gets_colour_and_no_escapes_from_the_log(site):
    write_boom(site.root / "a.bm", [record(NOON, "hit \x1b[2J\x9b")])
    ours, theirs = pty.openpty()
    subprocess.run([TAILRACE, "grep", "hit", site.root], stdout=theirs, env={}, check=True)
    shown = os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)
    assert shown.endswith(b" \x1b[1;31mhit\x1b[0m \\x1b[2J\\x9b\r\n")


def test_a_closed_pipe_ends_quietly_and_leaves_nothing(site):
    write_boom(site.root / "a.bm", [record(NOON, *["x" * 1000] * 500)])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([TAILRACE, "cat", site.root], env={"TMPDIR": str(site.logs)}, **pipes) as cat:
        cat.stdout.readline()
        cat.stdout.close()
        assert (cat.stderr.read(), cat.wait()) == (b"", 0)
    assert not list(site.logs.iterdir())


def test_a_line_that_is_filed_under_a_later_hour(site):
    write_boom(site.root / "logs/20120808/12/app/data/a.bm", [record(NOON + 9, "second")])
    write_boom(site.root / "logs/20120808/13/app/data/a.bm", [record(NOON, "first")])
    done = site.tailrace("cat", site.root, status=1)
    assert messages(done) == ["second", "first"]
    assert "use --order strict" in done.stderr
    assert messages(site.tailrace("cat", site.root, "--order", "strict")) == ["first", "second"]
    assert sorted(messages(site.tailrace("cat", site.root, "--order", "none"))) == ["first", "second"]
