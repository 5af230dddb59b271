import json
import os
import socket
import subprocess
from datetime import UTC, datetime

import pytest

from tests.installation import TAILRACE, append, numbered


def test_ship_prints_records_without_bom_or_cr_and_ends_with_the_half_line(site):
    append(site.log, b"\xef\xbb\xbfone\r\n\ntwo \xff\nthree")
    assert site.tailrace("ship", site.log).stdout == b"one\n\ntwo \xff\nthree\n"


def test_ship_reads_standard_input(site):
    content = b"\n".join(numbered(0, 200_000))
    assert site.tailrace("ship", "-", input=content).stdout == content + b"\n"


def test_chunkers_make_events(site):
    append(site.log, [b"user=ann took 5", b"took 7 \xe1", b"other"])
    regexes = "--regex", r"(?:user=(?<user>\S+) )?took (?<ms>\d+)", "--regex", "(?<never>took)"
    done = site.tailrace("ship", site.log, *regexes)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    for event in events:
        assert abs(datetime.fromisoformat(event.pop("timestamp")) - datetime.now(UTC)).total_seconds() < 100
        assert (event.pop("source_host"), event.pop("file")) == (socket.gethostname(), str(site.log))
    assert events == [
        {"message": "user=ann took 5", "user": "ann", "ms": "5", "chunker": "regex1"},
        {"message": "took 7 \ufffd", "ms": "7", "chunker": "regex1"},
        {"message": "other"},
    ]
    assert done.stderr.count("charset") == 1


def test_ship_with_a_state_directory_resumes(site):
    append(site.log, [b"one"])
    site.tailrace("ship", site.log, "--state-dir", site.state)
    append(site.log, [b"two"])
    assert site.tailrace("ship", site.log, "--state-dir", site.state).stdout == b"two\n"
    assert site.state.stat().st_mode & 0o777 == 0o700


def test_a_closed_pipe_ends_ship_quietly(site):
    append(site.log, numbered(0, 200_000))
    done = subprocess.run(
        f"{TAILRACE} ship {site.log} | head -1", shell=True, capture_output=True, timeout=30
    )
    assert (done.stdout, done.stderr) == (b"line 0000000\n", b"")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["nothing.log"], 1, "nothing.log: no such file"),
        (["logs"], 1, "is a directory"),
        (["logs/a.log", "--to", "kafka://host"], 2, "--to"),
        (["logs/a.log", "--to", "kafka://127.0.0.1:1/t?compresion=zstd"], 2, "did you mean 'compression'"),
        (["logs/a.log", "--regex", "a(b"], 2, "position 3"),
        (["logs/a.log", "--format", "txt"], 2, "did you mean 'text'"),
        (["logs/a.log", "--timeout", "soon"], 2, "--timeout"),
    ],
)
def test_mistakes_are_named(site, arguments, status, message):
    append(site.log, [b"x"])
    assert message in site.tailrace("ship", *arguments, status=status).stderr


def test_check_lists_what_each_glob_matches(site):
    site.configure(paths=[f"{site.logs}/*.log", f"{site.logs}/later/*"], exclude="debug*")
    append(site.log, [b"12345"])
    append(site.logs / "debug.log", [b"x"])
    os.mkfifo(site.logs / "pipe.log")
    report = site.tailrace("check", "-c", site.config).stdout.decode()
    for line in (
        "a.log: 6 B",
        "debug.log: not read, excluded",
        "pipe.log: not read, is not a regular",
        "no files yet",
    ):
        assert line in report
    assert not site.state.exists()


@pytest.mark.parametrize("watcher", ["auto", "watchfiles", "poll"])
def test_files_and_directories_that_appear_later_are_followed_without_a_rescan(site, watcher):
    site.configure(paths=f"{site.root}/later/**/*.log", top={"watcher": watcher, "rescan_interval": "1h"})
    daemon = site.start()
    log = site.root / "later" / "x" / "y" / "b.log"
    log.parent.mkdir(parents=True)
    for count in 1, 2, 3:
        append(log, numbered(count - 1, count))
        site.expect(numbered(0, count))
    daemon.stop()


def test_start_end_passes_over_only_what_was_there_on_the_first_run(site):
    site.configure(start="end")
    append(site.log, b"old\nhal")
    site.start().stop()
    append(site.log, b"f\n")
    site.once()
    append(site.logs / "b.log", [b"new file"])
    site.once()
    assert site.shipped() == [b"half", b"new file"]


def test_a_second_agent_is_refused(site):
    site.start()
    assert "another agent" in site.once(status=1).stderr


def test_a_broken_link_is_reported_and_blocks_nothing(site):
    (site.logs / "b.log").symlink_to(site.root / "nowhere")
    append(site.log, [b"fine"])
    assert "b.log: is a broken symbolic link" in site.once(status=1).stderr
    assert site.shipped() == [b"fine"]
