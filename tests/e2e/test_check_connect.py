"""`check --connect` names the step that fails, and leaves no trace."""

import os
import socket
import threading
from contextlib import ExitStack

from confluent_kafka import KafkaError
from confluent_kafka.admin import AdminClient

from agent.config.load import load_config
from agent.daemon.connections import try_connections
from agent.daemon.plan import Plan
from tests.servers.beanstalkd import Beanstalkd
from tests.servers.gateway import Gateway, make_certificate
from tests.servers.kafka import NO_LEADER


def check(site, sinks, *options, status=1, **settings):
    """Each line by its subject, as `ok: detail` or `FAILED: detail`."""
    site.configure(sinks, **settings)
    done = site.tailrace("check", "--connect", "-c", site.config, *options, status=status)
    assert len(done.stderr.splitlines()) == 1 + status, done.stderr
    found = {}
    for line in done.stdout.decode().splitlines():
        if line.startswith(("ok ", "FAILED ")):
            verdict, _, name, detail = line.split(maxsplit=3)
            found[name.rstrip(":")] = f"{verdict}: {detail}"
    return found


def kafka_sink(address, topic="logs"):
    return {"type": "kafka", "brokers": address.split(","), "topic": topic}


def search_sink(url, prefix="logs", **options):
    return {
        "type": "elasticsearch",
        "servers": url,
        "index_prefix": prefix,
        "index_rotation": "none",
    } | options


def every_kind(address):
    queue = {"type": "beanstalk", "server": address}
    return {"events": kafka_sink(address), "search": search_sink(f"http://{address}"), "queue": queue}


def test_a_refused_connection(site, dead_address):
    found = check(site, every_kind(dead_address))
    assert [line.endswith(f"{dead_address}: Connection refused") for line in found.values()] == [True] * 3


def test_a_silent_server(site):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        found = check(site, every_kind(f"127.0.0.1:{silent.getsockname()[1]}"), "--timeout", "2s")
    assert [line.startswith("FAILED") and "no answer in" in line for line in found.values()] == [True] * 3


def test_an_unknown_name(site, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    site.configure(every_kind("nowhere.invalid:9"))
    findings = try_connections(Plan(load_config(str(site.config))), 30)
    cause = "nowhere.invalid:9: DNS lookup failed: Name or service not known"
    assert [not finding.is_ok and finding.detail.endswith(cause) for finding in findings] == [True] * 3


def test_a_lookup_that_hangs_does_not_outlast_the_deadline(site, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: released.wait() and [])
    site.configure(every_kind("nowhere.invalid:9"))
    try:
        findings = try_connections(Plan(load_config(str(site.config))), 0.5)
    finally:
        released.set()
    assert ["timed out" in finding.detail for finding in findings] == [True] * 3


def test_a_missing_topic_is_not_created(site, noida):
    topic = noida.create_topic(partitions=2)
    found = check(site, {"a": kafka_sink(noida.address, topic), "b": kafka_sink(noida.address, "missing")})
    assert found["a"] == f"ok: topic {topic}, partitions: 2, brokers: 1"
    assert found["b"].startswith("FAILED: topic missing: it does not exist")
    assert "missing" not in AdminClient({"bootstrap.servers": noida.address}).list_topics(timeout=15).topics
    assert noida.values(topic) == []


def test_topic_and_broker_problems(site, mock_cluster, dead_address):
    topics = {name: mock_cluster.create_topic(name, 2) for name in ("forbidden", "leaderless")}
    mock_cluster.set_topic_error("forbidden", KafkaError.TOPIC_AUTHORIZATION_FAILED)
    mock_cluster.move_leader("leaderless", 1, NO_LEADER)
    mock_cluster.advertise(3, int(dead_address.split(":")[1]))
    found = check(site, {name: kafka_sink(mock_cluster.brokers[0], name) for name in topics})
    assert "not authorized" in found["forbidden"]
    assert "no leader for 1 of 2 partitions" in found["leaderless"]
    assert f"advertised broker {dead_address}: Connection refused" in found["leaderless"]


def test_a_draining_queue_fails_as_a_sink_but_not_as_a_source(site):
    with Beanstalkd() as server:
        server.put([b"job"])
        sinks = {"queue": {"type": "beanstalk", "server": server.address, "tube": "out"}}
        streams = {"jobs": {"beanstalk": {"server": server.address}, "sinks": "queue"}}
        assert list(check(site, sinks, streams=streams, status=0)) == ["queue", "jobs"]
        server.refuse_jobs()
        found = check(site, sinks, streams=streams)
        assert "draining" in found["queue"] and found["jobs"].startswith("ok")
        assert (server.stats()["cmd-put"], server.take()) == (1, [b"job"])


def test_files_are_not_created(site):
    paths = {"new": site.out, "directory": site.logs, "under_a_file": site.config / "out"}
    found = check(site, {name: {"type": "file", "path": str(path)} for name, path in paths.items()})
    assert found["new"] == f"ok: {site.out} is writable"
    assert found["directory"].endswith("Is a directory") and found["under_a_file"].endswith("Not a directory")
    assert not site.out.parent.exists() and not site.state.exists()


def test_a_directory_that_may_not_be_written(site):
    site.configure({"out": {"type": "file", "path": "/usr/tailrace-test/out"}})
    plan, user = Plan(load_config(str(site.config))), os.geteuid()
    try_connections(plan, 30)  # its imports may be out of another user's reach
    os.seteuid(user or 65534)
    try:
        [finding] = try_connections(plan, 30)
    finally:
        os.seteuid(user)
    assert not finding.is_ok and "cannot write to /usr: " in finding.detail


def test_index_problems(site, opensearch):
    names = {name: opensearch.new_prefix() for name in ("open", "closed", "blocked", "new", "banned")}
    for name in "open", "closed", "blocked":
        opensearch.request("PUT", f"/{names[name]}", {"settings": {"index.blocks.write": name == "blocked"}})
    opensearch.request("POST", f"/{names['closed']}/_close")
    with ExitStack() as stack:
        rule = "action.auto_create_index"
        stack.callback(opensearch.request, "PUT", "/_cluster/settings", {"transient": {rule: None}})
        opensearch.request("PUT", "/_cluster/settings", {"transient": {rule: f"-{names['banned']},+*"}})
        found = check(site, {name: search_sink(opensearch.url, index) for name, index in names.items()})
    assert found["open"] == f"ok: index {names['open']}: open"
    assert found["new"] == f"ok: index {names['new']}: not there yet"
    assert found["closed"] == f"FAILED: index {names['closed']}: it is closed"
    assert "writes are blocked" in found["blocked"] and rule in found["banned"]
    assert opensearch.indexes(f"{names['new']}*") == [] and opensearch.count(names["open"]) == 0


def test_tls_and_credentials(site, opensearch, tmp_path):
    certificate = make_certificate(tmp_path, "server")
    with Gateway(opensearch, certificate) as gateway, Gateway(opensearch) as plain:
        gateway.authorization = "ApiKey right-key"
        plain.intercept = lambda: (200, b"<html>")
        sinks = {
            "good": search_sink(gateway.url, ca_file=certificate[0], api_key="right-key"),
            "login": search_sink(gateway.url, ca_file=certificate[0], api_key="wrong-key"),
            "untrusted": search_sink(gateway.url),
            "no_tls": search_sink(plain.url.replace("http:", "https:")),
            "other": search_sink(plain.url),
        }
        found = check(site, sinks)
    assert found["good"].startswith("ok")
    assert "HTTP 401: credentials refused" in found["login"] and "wrong-key" not in found["login"]
    assert "TLS failed: certificate verify failed" in found["untrusted"]
    assert "TLS failed" in found["no_tls"]
    assert "is this Elasticsearch?" in found["other"]
