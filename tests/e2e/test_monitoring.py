import json
import os
import re
import signal
import socket
import time
from pathlib import Path

import pytest

from agent.config.values import split_address
from agent.telemetry.http import MOST_CONNECTIONS, REQUEST_BYTES
from tests.installation import append, numbered
from tests.servers.beanstalkd import Beanstalkd
from tests.servers.programs import reserve_port
from tests.servers.prometheus import Prometheus, get, promtool
from tests.waiting import wait_until

ETC = Path(__file__).parents[2] / "etc"


@pytest.fixture
def http():
    with reserve_port() as holder:
        yield f"127.0.0.1:{holder.getsockname()[1]}"


def status(site):
    return json.loads(site.tailrace("status", "-c", site.config, "--json").stdout)


def shown(site, *arguments):
    return site.tailrace(*arguments, "-c", site.config).stdout.decode()


def flow(site, sink="out", stream="app"):
    return status(site)["streams"][stream]["flows"][sink]


def with_a_dead_sink(site, address):
    return {"out": {"type": "file", "path": str(site.out)}, "far": {"type": "beanstalk", "server": address}}


def test_what_prometheus_scrapes_equals_what_the_sinks_hold(site, http, tmp_path):
    with Beanstalkd(max_job_bytes=200) as queue, Prometheus(tmp_path, http) as prometheus:
        sinks = {
            "out": {"type": "file", "path": str(site.out), "encoding": "raw"},
            "queue": {"type": "beanstalk", "server": queue.address, "tube": "syslog", "encoding": "raw"},
        }
        site.configure(sinks, top={"http": http}, drop="^noise", max_record_bytes=1000)
        append(site.log, [*numbered(0, 500), b"y" * 300, *numbered(0, 70, "noise"), b"x" * 2000, b"end"])
        site.start()
        wait_until(lambda: prometheus.query("tailrace_read_records_total") == [573, 573], 60, interval=0.2)

        def books(unit, sink):
            entries = "read", "delivered", "filtered", "dead_lettered"
            return [prometheus.query(f'tailrace_{name}_{unit}_total{{sink="{sink}"}}')[0] for name in entries]

        jobs, size = queue.take(), site.log.stat().st_size
        assert books("records", "out") == [573, len(site.shipped()), 70, 1]
        assert books("records", "queue") == [573, len(jobs), 70, 2]
        assert books("bytes", "out") == [size, site.out.stat().st_size, 70 * 14, 2001]
        assert books("bytes", "queue") == [size, sum(len(job) + 1 for job in jobs), 70 * 14, 2302]
        assert prometheus.query("tailrace_lag_bytes") == [0, 0]
        assert prometheus.query("tailrace_dead_letter_disk_bytes")[0] > 4300

        metrics = get(http, "/metrics")[1]
        assert promtool("check", "metrics", input=metrics) == ""
        assert "a.log" not in metrics
        dashboard = (ETC / "grafana/tailrace.json").read_text()
        used = set(re.findall(r"tailrace_\w+", dashboard + (ETC / "prometheus/alerts.yaml").read_text()))
        assert used <= set(re.findall(r"tailrace_\w+", metrics))
        for panel in json.loads(dashboard)["panels"]:
            for target in panel["targets"]:
                prometheus.query(target["expr"].replace("$instance", ".*").replace("$__rate_interval", "1m"))


def test_alert_rules():
    assert "SUCCESS" in promtool("test", "rules", "alerts_test.yaml", cwd=ETC / "prometheus")


def test_an_outage_is_explained_and_is_not_ill_health(site, http, dead_address):
    site.configure(
        with_a_dead_sink(site, dead_address), top={"http": http}, chunkers={"odd": {"regex": "[13579]$"}}
    )
    append(site.log, numbered(0, 100))
    os.utime(site.log, (time.time() - 600,) * 2)
    daemon = site.start()
    daemon.wait_for_log("sink far")
    wait_until(lambda: flow(site)["records"]["delivered"] == 100 and flow(site, "far")["lag_bytes"] == 1300)
    assert status(site)["streams"]["app"]["chunker_hits"] == {"odd": 50}
    append(site.log, numbered(100, 200))
    wait_until(lambda: flow(site, "far")["lag_bytes"] == 2600 and not flow(site)["lag_bytes"])
    assert flow(site, "far")["lag_seconds"] >= 600
    text = shown(site, "status")
    assert "No data lost" in text
    assert re.search(r"sink far, failing for \w+: .*refused", text)
    assert re.search(r"app -> far +failing +2.5 KiB +1\dm", text)
    assert re.search(r"out: up to date.*far: 2.5 KiB.*because: .*refused", shown(site, "why", site.log), re.S)
    assert get(http, "/healthz")[0] == get(http, "/readyz")[0] == 200


def test_lost_bytes_come_first(site):
    daemon = site.start()
    site.tailrace("pause", "-c", site.config)
    append(site.log, numbered(0, 100))
    wait_until(lambda: flow(site)["lag_bytes"] == 1300)
    assert "because: paused" in shown(site, "why", site.log)
    daemon.stop()
    site.log.write_bytes(b"other\n")
    assert "MAY HAVE LOST 1.3 KiB of stream app" in shown(site, "status")
    site.start().wait_for_log("LOST")
    assert shown(site, "status").splitlines()[1].startswith("LOST 1.3 KiB of stream app")


def test_status_of_a_stopped_agent_changes_nothing(site):
    append(site.log, numbered(0, 100))
    assert flow(site)["lag_bytes"] == 1300
    assert not site.state.exists()
    site.once()
    append(site.log, numbered(100, 110))
    site.log.rename(site.logs / "a.log.1")
    append(site.log, numbered(110, 111))
    before = {path: path.stat().st_mtime_ns for path in (site.state, *site.state.rglob("*"))}
    assert flow(site)["lag_bytes"] == 11 * 13
    assert "NOT RUNNING" in shown(site, "status")
    assert "at byte 1,300" in shown(site, "why", site.logs / "a.log.1")
    assert {path: path.stat().st_mtime_ns for path in (site.state, *site.state.rglob("*"))} == before


@pytest.mark.parametrize("running", [True, False])
def test_why_a_path_is_not_read(site, running):
    site.configure({"out": {"type": "file", "path": str(site.logs / "own.log")}}, exclude="secret*")
    for name in "a.log.1", "a.log", "secret.log", "own.log", "notes.txt":
        append(site.logs / name, [name.encode()])
    (site.logs / "link.log").symlink_to("nowhere")
    daemon = site.start()
    if not running:
        daemon.stop()
    for name, reason in {
        "a.log": "Stream app takes it",
        "a.log.1": "old generation",
        "secret.log": "excluded",
        "own.log": "written by this agent",
        "notes.txt": "no glob matches",
        "link.log": "broken symbolic link",
        "\x1b[2J.log": "no such file",
    }.items():
        text = shown(site, "why", site.logs / name)
        assert reason in text
        assert "\x1b" not in text


def test_totals_survive_a_worker_and_a_reload(site):
    with Beanstalkd() as queue:
        jobs = {"beanstalk": {"server": queue.address}, "format": "text", "sinks": ["out"]}
        site.configure(streams={"app": jobs})
        daemon = site.start("-w", "2")
        queue.put(numbered(0, 300))
        wait_until(lambda: flow(site)["records"]["delivered"] == 300 and not queue.count())
        for pid in re.findall(r"worker \d+ is process (\d+)", daemon.log):
            os.kill(int(pid), signal.SIGKILL)
        queue.put(numbered(300, 400))
        wait_until(lambda: flow(site)["records"]["delivered"] == 400)
        site.configure(streams={"app": jobs | {"drop": "noise"}})
        site.tailrace("reload", "-c", site.config)
        wait_until(lambda: daemon.log.count("is process") >= 6)
        queue.put([b"noise", b"last"])
        wait_until(lambda: flow(site)["records"]["read"] == 402)
        assert flow(site)["records"]["delivered"] == len(site.shipped()) == 401
        daemon.stop()


def test_http_refuses_what_it_does_not_serve(site, http):
    site.configure(top={"http": http})
    daemon = site.start()
    idle = [socket.create_connection(split_address(http), 15) for _ in range(MOST_CONNECTIONS + 1)]
    assert idle[0].recv(1) == b""
    for request, code in (
        (b"GET /healthz HTTP/1.1", b"200"),
        (b"POST /metrics HTTP/1.1", b"405"),
        (b"GET /other HTTP/1.1", b"404"),
        (b"nonsense", b"400"),
        (b"GET /" + b"a" * REQUEST_BYTES + b" HTTP/1.1", b"431"),
    ):
        with socket.create_connection(split_address(http), 15) as connection:
            connection.sendall(request + b"\r\n\r\n")
            assert connection.recv(100).split()[1] == code
    second = site.tailrace("run", "-c", site.config, "--state-dir", site.root / "other", status=1)
    assert f"cannot serve HTTP on {http}: Address already in use" in second.stderr
    daemon.stop()
    for connection in idle:
        connection.close()
