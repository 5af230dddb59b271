import os
import re
import select
import signal
import subprocess
from pathlib import Path

import pytest

from agent.sources.beanstalk import BATCH_JOBS, WINDOW_BATCHES
from tests.installation import append, lines_of, numbered
from tests.servers.beanstalkd import Beanstalkd
from tests.waiting import wait_until


@pytest.fixture
def queue(tmp_path):
    with Beanstalkd(tmp_path / "binlog") as server:
        yield server


def consume(site, queue, sinks=None, top=None, **stream):
    sinks = sinks or {"out": {"type": "file", "path": str(site.out)}}
    jobs = {"beanstalk": {"server": queue.address}, "format": "text", "sinks": list(sinks)} | stream
    site.configure(sinks, {"jobs": jobs}, top)


def with_a_dead_sink(site, address):
    return {"out": {"type": "file", "path": str(site.out)}, "far": {"type": "beanstalk", "server": address}}


def worker_ids(daemon, count):
    def found():
        return [int(pid) for pid in re.findall(r"worker \d+ is process (\d+)", daemon.log)]

    wait_until(lambda: len(found()) >= count, what=f"{count} workers")
    return found()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_jobs_carry_priority_delay_and_ttr(site, queue):
    site.tailrace(
        "ship", "-", "--to", f"beanstalk://{queue.address}/t?priority=7&delay=1h&ttr=5s", input=b"a\n"
    )
    with queue.client("t") as client:
        job = client.peek_delayed()
        stats = client.stats_job(job)
    assert (job.body, stats["pri"], stats["delay"], stats["ttr"]) == (b"a", 7, 3600, 5)


def test_oversize_jobs_are_dead_letters_and_their_neighbours_ship(site, queue):
    fitting = [*numbered(0, 3000), b"", b"x" * queue.max_job_bytes, b"\xff delete 1"]
    append(site.log, [*fitting[:1500], b"y" * (queue.max_job_bytes + 1), *fitting[1500:]])
    site.configure({"queue": {"type": "beanstalk", "server": queue.address}})
    site.once()
    assert queue.take() == fitting
    assert ["max-job-size" in letter["reason"] for letter in site.dead_letters()] == [True]


@pytest.mark.parametrize(
    "setting", [{"tube": "a\r\ndelete 1"}, {"tube": "-a"}, {"priority": -1}, {"ttr": "1500ms"}], ids=str
)
def test_bad_settings_are_named(site, dead_address, setting):
    site.configure({"queue": {"type": "beanstalk", "server": dead_address} | setting})
    assert next(iter(setting)) in site.once(status=2).stderr


@pytest.mark.parametrize("workers", [(), ("-w", 1)])
def test_once_empties_the_tube_in_order(site, queue, workers):
    lines = numbered(0, 3 * BATCH_JOBS * WINDOW_BATCHES)
    queue.put(line + b"\n" * (number % 2) for number, line in enumerate(lines))
    consume(site, queue)
    site.once(*workers)
    assert site.shipped() == lines
    assert queue.count() == 0


def test_charset_and_size_limit_apply_to_jobs(site, queue):
    _, large = queue.put(["café".encode("latin-1"), b"x" * 101])
    consume(site, queue, charset="latin-1", max_record_bytes=100)
    site.once("-w", 2)
    assert site.shipped() == ["café".encode()]
    assert [letter["offset"] for letter in site.dead_letters()] == [large]
    assert queue.count() == 0


def test_a_job_that_is_not_json_is_a_dead_letter(site, queue):
    queue.put([b'{"message":"a"}', b"{nonsense", b'{"message":"b"}'])
    consume(site, queue, format="json")
    site.once()
    assert [(event["message"], "file" in event) for event in site.events()] == [("a", False), ("b", False)]
    assert len(site.dead_letters()) == 1
    assert queue.count() == 0


@pytest.mark.parametrize("workers", [(), ("-w", 2)])
def test_once_fails_when_the_server_is_down(site, queue, workers):
    consume(site, queue)
    queue.stop()
    assert "Connection refused" in site.once("--timeout", "0.2", *workers, status=1).stderr.splitlines()[-1]


def test_once_leaves_the_jobs_when_a_sink_is_down(site, queue, dead_address):
    queue.put(numbered(0, 10))
    consume(site, queue, with_a_dead_sink(site, dead_address))
    assert "left unsent" in site.once("--timeout", "0.5", "-w", 1, status=1).stderr
    assert queue.count() == 10


def test_jobs_outwait_their_ttr_until_the_slowest_sink_has_them(site, queue):
    lines = numbered(0, 20)
    queue.put(lines, ttr=2)
    with Beanstalkd() as far:
        far.stop()
        consume(site, queue, with_a_dead_sink(site, far.address))
        daemon = site.start()
        wait_until(lambda: queue.stats()["cmd-touch"] >= 5 * len(lines), what="more than a TTR of touches")
        assert queue.count(states=["reserved"]) == len(lines)
        far.start()
        wait_until(lambda: not queue.count(), what="the deletes")
        assert far.take() == site.shipped() == lines
    assert queue.stats()["job-timeouts"] == 0
    daemon.stop()


def test_a_dead_sink_bounds_the_window_and_a_stop_returns_it(site, queue, dead_address):
    window = BATCH_JOBS * WINDOW_BATCHES
    queue.put(numbered(0, window + 500))
    consume(site, queue, with_a_dead_sink(site, dead_address))
    daemon = site.start()
    wait_until(lambda: queue.stats()["cmd-touch"] >= window, what="a full window to wait")
    assert queue.count(states=["ready"]) == 500
    daemon.stop()
    wait_until(lambda: queue.count(states=["ready"]) == window + 500, what="the jobs to return")


def test_a_clean_stop_repeats_nothing(site, queue):
    lines = numbered(0, 10_000)
    queue.put(lines)
    consume(site, queue)
    daemon = site.start("-w", 2)
    wait_until(site.shipped, interval=0.001)
    daemon.stop()
    assert sorted(site.shipped() + queue.take()) == lines


def test_the_source_outlives_a_restart_of_the_server(site, queue):
    consume(site, queue)
    daemon = site.start()
    queue.put([b"before"])
    wait_until(lambda: not queue.count(), what="the delete")
    queue.stop()
    daemon.wait_for_log(f"beanstalk {queue.address}")
    queue.start()
    queue.put([b"after"])
    site.expect([b"before", b"after"])
    daemon.stop()


def test_workers_and_parent_append_whole_lines_to_one_file(site, queue):
    jobs = [line.ljust(5000, b"j") for line in numbered(0, 3000, "job")]
    lines = [line.ljust(5000, b"l") for line in numbered(0, 1000)]
    jobs_stream = {"beanstalk": {"server": queue.address}, "format": "text", "sinks": "out"}
    site.configure(streams={"jobs": jobs_stream, "app": {"paths": str(site.log), "sinks": "out"}})
    daemon = site.start("-w", 2)
    wait_until(lambda: queue.stats()["current-workers"] == 2, what="both workers")
    for start in range(10):
        queue.put(jobs[start::10])
        append(site.log, lines[start::10])
    wait_until(lambda: len(site.shipped()) >= len(jobs + lines), interval=0.1)
    daemon.stop()
    assert sorted(site.shipped()) == jobs + lines
    assert daemon.log.count(" started") == 1


def test_a_killed_worker_is_replaced_and_its_jobs_are_not_lost(site, queue):
    lines = numbered(0, 100)
    queue.put(lines)
    with Beanstalkd() as far:
        far.stop()
        consume(site, queue, {"far": {"type": "beanstalk", "server": far.address}})
        daemon = site.start("-w", 1)
        wait_until(lambda: queue.count(states=["reserved"]) == len(lines), what="the worker to hold them")
        os.kill(worker_ids(daemon, 1)[0], signal.SIGKILL)
        far.start()
        wait_until(lambda: not queue.count(), what="the next worker to finish")
        assert sorted(far.take()) == lines
    daemon.stop()


def test_workers_die_with_their_parent(site, queue):
    consume(site, queue)
    daemon = site.start("-w", 2)
    workers = worker_ids(daemon, 2)
    wait_until(lambda: queue.stats()["current-workers"] == 2, what="both workers")
    daemon.kill()
    wait_until(lambda: not any(map(is_running, workers)), what="the workers to go")


def test_a_stuck_worker_does_not_hold_up_the_stop(site, queue):
    consume(site, queue, top={"shutdown_timeout": "100ms"})
    daemon = site.start("-w", 1)
    (worker,) = worker_ids(daemon, 1)
    os.kill(worker, signal.SIGSTOP)
    daemon.stop()
    assert not is_running(worker)


def test_confirm_answers_a_line_only_once_it_is_stored(site, queue):
    url = f"beanstalk://{queue.address}/syslog"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    process = site.spawn("ship", "-", "--confirm", "--to", url, **pipes).process

    def answer(size):
        assert select.select([process.stdout], [], [], 15)[0]
        return process.stdout.read(size)

    with process.stdin, process.stdout:
        assert answer(3) == b"OK\n"
        queue.stop()
        process.stdin.write(b"one\n")
        assert answer(1) == b"."
        queue.start()
        while (first := answer(1)) == b".":
            pass
        assert first + answer(2) == b"OK\n"
        assert queue.take() == [b"one"]


def test_confirm_answers_empty_and_oversize_lines_too(site):
    text = b"a\n\n" + b"x" * (3 << 20) + b"\nlast"
    done = site.tailrace(
        "ship", "-", "--confirm", "--to", f"file:{site.out}", "--state-dir", site.state, input=text
    )
    assert done.stdout.replace(b".", b"") == b"OK\n" * 5
    assert lines_of(site.out) == [b"a", b"", b"last"]


@pytest.mark.parametrize(
    "arguments", [["-"], ["a.log", "--to", "file:x"], ["-", "--to", "file:x", "--multiline", "a"]]
)
def test_confirm_refuses_what_it_cannot_answer(site, arguments):
    assert "--confirm" in site.tailrace("ship", "--confirm", *arguments, status=2, input=b"").stderr
