import json
import os
import re
import signal
import subprocess

from tests.waiting import wait_until


def start(site, beanstalkd, tube, **stream):
    jobs = {"beanstalk": {"server": beanstalkd.address, "tube": tube}, "format": "text", "sinks": "out"}
    site.configure(streams={"jobs": jobs | stream})
    return site.start("-w", "2")


def put(site, beanstalkd, tube, line):
    site.tailrace("ship", "-", "--to", f"beanstalk://{beanstalkd.address}/{tube}", input=line + b"\n")


def test_a_pause_reaches_workers_and_those_that_replace_them(site, beanstalkd):
    daemon = start(site, beanstalkd, "paused")
    put(site, beanstalkd, "paused", b"before")
    site.expect([b"before"])
    assert "paused jobs -> out" in site.tailrace("pause", "-c", site.config).stderr
    with beanstalkd.client("paused") as client:
        wait_until(lambda: not client.stats_tube("paused")["current-waiting"])
        put(site, beanstalkd, "paused", b"held")
        os.kill(int(re.search(r"worker 1 is process (\d+)", daemon.log)[1]), signal.SIGKILL)
        wait_until(lambda: daemon.log.count("worker 1 is process") == 2)
        for _ in range(2):  # each returns once the new worker has answered too
            site.tailrace("pause", "jobs", "-c", site.config)
        assert client.stats_tube("paused")["current-jobs-ready"] == 1
    site.tailrace("resume", "-c", site.config)
    site.expect([b"before", b"held"])
    daemon.stop()


def test_a_tap_shows_the_redacted_events_of_workers(site, beanstalkd):
    daemon = start(site, beanstalkd, "tapped", redact=r"password=\K\w+")
    tap = site.spawn("tap", "jobs", "-c", site.config, "-n", "2", stdout=subprocess.PIPE)
    tap.wait_for_log("tapping jobs")
    for line in b"password=secret", "\u00e9".encode():
        put(site, beanstalkd, "tapped", line)
    events = tap.process.communicate(timeout=15)[0].splitlines()
    assert sorted(json.loads(event)["message"] for event in events) == ["password=[REDACTED]", "\u00e9"]
    put(site, beanstalkd, "tapped", b"unseen")
    wait_until(lambda: b"unseen" in site.shipped())
    daemon.stop()


def test_a_tap_of_events_that_swell_when_a_worker_reports_them(site, beanstalkd):
    daemon = start(site, beanstalkd, "swelling")
    site.tailrace("pause", "-c", site.config)
    put(site, beanstalkd, "swelling", b"\n".join([b"\x7f" * 60_000] * 200))  # six bytes each, once escaped
    tap = site.spawn("tap", "jobs", "-c", site.config, "-n", "1", stdout=subprocess.DEVNULL)
    tap.wait_for_log("tapping jobs")
    site.tailrace("resume", "-c", site.config)
    assert tap.process.wait(15) == 0
    wait_until(lambda: len(site.shipped()) >= 200)
    daemon.stop()
