"""rsyslog, ship, beanstalkd, workers and OpenSearch, set up from the files in etc/rsyslog."""

import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.e2e.test_beanstalk import worker_ids
from tests.installation import TAILRACE
from tests.servers.beanstalkd import Beanstalkd
from tests.servers.programs import require
from tests.waiting import wait_until

EXAMPLES = Path(__file__).parents[2] / "etc" / "rsyslog"
STEP = 400


def example(name, replacements):
    text = (EXAMPLES / name).read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, str(new))
    return text


@pytest.fixture
def queue(tmp_path):
    with Beanstalkd(tmp_path / "binlog") as server:
        yield server


@pytest.fixture
def log_logins(queue, tmp_path_factory):
    """Sends numbered sshd messages to a real rsyslog."""
    directory = tmp_path_factory.mktemp("r")  # a socket's path has to be short
    inlet, config = directory / "s", directory / "rsyslog.conf"
    places = {
        "/usr/local/bin/tailrace": TAILRACE,
        "localhost:11300": queue.address,
        "/var/spool/rsyslog": directory,
    }
    config.write_text(
        f'module(load="imuxsock" SysSock.Use="off")\ninput(type="imuxsock" socket="{inlet}")\n'
        + example("tailrace.conf", places)
    )
    process = subprocess.Popen([require("rsyslogd", "apt-get install rsyslog"), "-n", "-iNONE", "-f", config])

    def log_logins(numbers):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            for number in numbers:
                text = (
                    f'<38>Jan  1 00:00:00 sshd[7]: Accepted password for "zoë\\ from 192.0.2.1 port {number}'
                )
                sender.sendto(text.encode(), str(inlet))

    try:
        wait_until(inlet.exists, what="rsyslog to listen")
        yield log_logins
    finally:
        process.terminate()
        process.wait(30)


def test_the_whole_path_loses_nothing(site, queue, log_logins, opensearch):
    prefix = opensearch.new_prefix()
    places = {
        "localhost:11300": queue.address,
        "http://localhost:9200": opensearch.url,
        "index_prefix: syslog": f"index_prefix: {prefix}",
    }
    site.config.write_text(example("tailrace.yaml", places))
    daemon = site.start("-w", 2, "--state-dir", site.state)

    def logins():
        return [event for event in opensearch.documents(f"{prefix}*") if event["program"] == "sshd"]

    def expect(count):
        wait_until(lambda: {event["port"] for event in logins()} == set(range(count)), 60, "the logins", 0.3)

    log_logins(range(STEP))
    expect(STEP)
    fields = {"user": '"zoë\\', "chunker": "login", "facility": "auth", "severity": "info", "processid": "7"}
    assert logins()[0].items() >= fields.items()

    opensearch.stop()
    log_logins(range(STEP, 2 * STEP))
    wait_until(lambda: queue.count() >= STEP and queue.count(states=["reserved"]), what="jobs to be held")
    for worker in worker_ids(daemon, 2):
        os.kill(worker, signal.SIGKILL)
    worker_ids(daemon, 4)
    wait_until(lambda: queue.count(states=["reserved"]), what="new workers to hold the jobs")

    queue.stop()
    log_logins(range(2 * STEP, 3 * STEP))
    opensearch.start()
    queue.start()
    expect(3 * STEP)
    wait_until(lambda: not queue.count(), 30, "the deletes")
    daemon.stop()
    assert not (site.state / "dead-letters").exists()
