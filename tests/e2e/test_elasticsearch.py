import json
import shutil
import threading
from base64 import b64encode
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from tests.installation import append, numbered
from tests.servers.beanstalkd import Beanstalkd
from tests.servers.gateway import Gateway, make_certificate
from tests.waiting import wait_until


class Search:
    """A site that ships to indexes of its own."""

    def __init__(self, site, server):
        self._site, self._server = site, server
        self.prefix = server.new_prefix()
        self.pattern = f"{self.prefix}*"

    def configure(self, *servers, format="text", **options):
        sink = {"type": "elasticsearch", "servers": list(servers or [self._server.url])}
        self._site.configure({"search": sink | {"index_prefix": self.prefix} | options}, format=format)

    def expect(self, lines):
        wait_until(lambda: self._server.count(self.pattern) >= len(lines), 60, "the documents", 0.1)
        assert sorted(each["message"].encode() for each in self._server.documents(self.pattern)) == lines


@pytest.fixture
def search(site, opensearch):
    return Search(site, opensearch)


@pytest.fixture
def gateway(opensearch):
    with Gateway(opensearch) as gateway:
        yield gateway


def as_lines(*events):
    return [json.dumps(event).encode() for event in events]


def test_ship_keeps_equal_lines_apart(site, opensearch, search):
    lines = [b'100% "same" %s'] * 500
    for path in site.log, site.logs / "b.log":
        append(path, lines)
    site.tailrace("ship", site.log, site.logs / "b.log", "--to", f"es+{opensearch.url}/{search.prefix}")
    search.expect(lines * 2)
    mappings = opensearch.request("GET", f"/{search.pattern}/_mapping").values()
    assert {each["mappings"]["properties"]["@timestamp"]["type"] for each in mappings} == {"date"}


def test_kills_leave_each_document_written_exactly_once(site, opensearch, search, gateway):
    lines = numbered(0, 12_000)
    search.configure(gateway.url, bulk_records=500)
    for turn in range(3):
        append(site.log, lines[turn * 4000 : turn * 4000 + 4000])
        # One record is never taken, so the watermark stays behind its stored neighbours.
        held = lines[turn * 4000 + 2000].decode()
        gateway.rejects = lambda document, held=held: document["message"] == held
        daemon = site.start()
        daemon.wait_for_log("429", 40)
        daemon.kill()
        site.log.rename(f"{site.log}.{turn + 1}")
    gateway.rejects = lambda document: False
    site.once()
    search.expect(lines)
    sent = Counter(document["message"] for request in gateway.requests for document in request)
    assert sum(count > 1 for count in sent.values()) > 1000
    found = opensearch.request("POST", f"/{search.pattern}/_search", {"size": 10_000, "version": True})
    assert {hit["_version"] for hit in found["hits"]["hits"]} == {1}
    assert site.dead_letters() == []


def test_a_restart_of_the_server_loses_nothing(site, opensearch, search):
    search.configure()
    daemon = site.start()
    append(site.log, numbered(0, 1000))
    search.expect(numbered(0, 1000))
    opensearch.kill()
    append(site.log, numbered(1000, 2000))
    daemon.wait_for_log("error: sink search")
    opensearch.start()
    search.expect(numbered(0, 2000))
    daemon.stop()


@pytest.mark.parametrize("workers", [(), ("-w", 2)])
def test_jobs_that_outlive_a_restart_of_beanstalkd_are_stored_once(site, search, gateway, tmp_path, workers):
    lines = numbered(0, 100)
    gateway.rejects = lambda document: document["message"] == lines[50].decode()  # so that none is deleted
    with Beanstalkd(tmp_path / "binlog") as queue:
        queue.put(lines)
        sink = {"type": "elasticsearch", "servers": [gateway.url], "index_prefix": search.prefix}
        jobs = {"beanstalk": {"server": queue.address}, "format": "text", "sinks": "search"}
        site.configure({"search": sink}, {"jobs": jobs})
        daemon = site.start(*workers)
        daemon.wait_for_log("429", 40)
        queue.restart()
        queue.put([lines[0]])
        gateway.rejects = lambda document: False
        wait_until(lambda: not queue.count(), 40, "the deletes")
        daemon.stop()
    search.expect([lines[0], *lines])


def test_f39_only_rejected_items_are_sent_again(site, search, gateway):
    lines = numbered(0, 100)
    busy = {line.decode() for line in lines[::3]}
    gateway.rejects = lambda document: len(gateway.requests) == 1 and document["message"] in busy
    append(site.log, lines)
    search.configure(gateway.url)
    site.once()
    search.expect(lines)
    assert [[each["message"].encode() for each in sent] for sent in gateway.requests] == [lines, lines[::3]]


def test_f40_a_mapping_error_is_a_dead_letter_with_its_reason(site, search):
    users = {"a": "ann", "b": {"name": "bob"}, "c": "cy"}
    append(site.log, as_lines(*({"message": message, "user": user} for message, user in users.items())))
    search.configure(format="json")
    daemon = site.start()
    search.expect([b"a", b"c"])
    daemon.stop()
    [letter] = site.dead_letters()
    assert "mapper_parsing_exception" in letter["reason"] and "[user]" in letter["reason"]


def test_events_go_to_the_index_of_their_time_unless_it_is_absurd(site, opensearch, search):
    now = datetime.now(UTC)
    earlier = now - timedelta(days=40)
    times = {"a": earlier.isoformat(), "b": "1970-01-01T00:00:00Z", "c": "9999-01-01T00:00:00Z"}
    append(site.log, as_lines(*({"message": message, "timestamp": time} for message, time in times.items())))
    append(site.log, as_lines({"message": "d", "@timestamp": earlier.isoformat()}))
    append(site.log, as_lines({"message": "e", "@timestamp": None}))
    search.configure(format="json")
    site.once()
    hits = {hit["_source"]["message"]: hit for hit in opensearch.hits(search.pattern)}
    today = {f"{search.prefix}-{day:%Y.%m.%d}" for day in (now, datetime.now(UTC))}
    assert {hits[message]["_index"] for message in "ad"} == {f"{search.prefix}-{earlier:%Y.%m.%d}"}
    assert {hits[message]["_index"] for message in "bce"} <= today
    assert datetime.fromisoformat(hits["a"]["_source"]["@timestamp"]) == earlier


def test_a_late_event_for_a_closed_index_holds_up_nothing(site, opensearch, search):
    earlier = datetime.now(UTC) - timedelta(days=40)
    index = f"{search.prefix}-{earlier:%Y.%m.%d}"
    opensearch.request("PUT", f"/{index}")
    opensearch.request("POST", f"/{index}/_close")
    append(site.log, as_lines({"message": "late", "timestamp": earlier.isoformat()}, {"message": "new"}))
    search.configure(format="json")
    daemon = site.start()
    search.expect([b"new"])
    daemon.stop()
    assert ["index_closed_exception" in letter["reason"] for letter in site.dead_letters()] == [True]


def test_a_blocked_current_index_is_waited_for(site, opensearch, search):
    opensearch.request("PUT", f"/{search.prefix}", {"settings": {"index.blocks.write": True}})
    append(site.log, numbered(0, 10))
    search.configure(index_rotation="none")
    site.start().wait_for_log("cluster_block_exception")
    opensearch.request("PUT", f"/{search.prefix}/_settings", {"index.blocks.write": False})
    search.expect(numbered(0, 10))


def test_a_document_that_a_pipeline_fails_holds_up_nothing(site, opensearch, search):
    processor = {"fail": {"if": "ctx.message == 'b'", "message": "not wanted"}}
    opensearch.request("PUT", f"/_ingest/pipeline/{search.prefix}", {"processors": [processor]})
    opensearch.request("PUT", f"/{search.prefix}", {"settings": {"default_pipeline": search.prefix}})
    append(site.log, [b"a", b"b", b"c"])
    search.configure(index_rotation="none")
    daemon = site.start()
    daemon.wait_for_log("not wanted")
    search.expect([b"a", b"c"])
    daemon.stop()
    assert ["not wanted" in letter["reason"] for letter in site.dead_letters()] == [True]


def test_a_shard_without_a_primary_is_named_and_waited_for(site, opensearch, search):
    placement = "index.routing.allocation.require._name"
    opensearch.request("PUT", f"/{search.prefix}?wait_for_active_shards=0", {"settings": {placement: "gone"}})
    append(site.log, numbered(0, 10))
    search.configure(index_rotation="none", request_timeout="4s")
    try:
        site.start().wait_for_log("unavailable_shards_exception")
    finally:
        opensearch.request("PUT", f"/{search.prefix}/_settings", {placement: None})
    search.expect(numbered(0, 10))


def test_a_429_that_no_wait_would_cure_shrinks_the_requests(site, search, gateway):
    def weigh():
        size = 1000 * len(gateway.requests[-1])
        sizes = f"all_bytes=0, coordinating_operation_bytes={size}, max_coordinating_and_primary_bytes=30000"
        error = {"type": "es_rejected_execution_exception", "reason": f"rejected execution [{sizes}]"}
        return (429, json.dumps({"error": error}).encode()) if size > 30000 else None

    gateway.intercept = weigh
    append(site.log, numbered(0, 100))
    search.configure(gateway.url)
    site.once("--timeout", "10")
    search.expect(numbered(0, 100))


def test_a_data_stream(site, opensearch, search):
    template = {"index_patterns": [search.pattern], "data_stream": {}}
    opensearch.request("PUT", f"/_index_template/{search.prefix}", template)
    append(site.log, numbered(0, 10))
    search.configure(data_stream=True)
    site.once()
    search.expect(numbered(0, 10))
    assert {hit["_index"] for hit in opensearch.hits(search.pattern)} == {f".ds-{search.prefix}-000001"}


def test_a_document_type_is_left_out_where_the_server_has_none(site, search):
    append(site.log, numbered(0, 10))
    search.configure(document_type="syslog", bulk_records=1)
    assert site.once().stderr.count("has no document types") == 1
    search.expect(numbered(0, 10))


def test_requests_shrink_to_the_limit_of_the_server(site, search):
    lines = [line + b" pad" * 500 for line in numbered(0, 3000)]
    append(site.log, lines)
    search.configure(bulk_bytes="16MiB")
    site.once()
    search.expect(lines)
    assert site.dead_letters() == []


def test_requests_are_in_flight_together(site, search, gateway):
    meeting = threading.Barrier(3, timeout=20)

    def meet():
        meeting.wait()

    gateway.intercept = meet
    append(site.log, numbered(0, 30))
    search.configure(gateway.url, bulk_records=10, requests_in_flight=3)
    site.once()
    search.expect(numbered(0, 30))
    assert [len(request) for request in gateway.requests] == [10, 10, 10]


def test_servers_share_the_work_and_stand_in_for_each_other(site, opensearch, search, gateway, dead_address):
    append(site.log, numbered(0, 200))
    with Gateway(opensearch) as second, Gateway(opensearch) as sick:
        sick.intercept = lambda: (503, b"")
        search.configure(dead_address, sick.url, gateway.url, second.url, bulk_records=10)
        log = site.once().stderr
    search.expect(numbered(0, 200))
    assert gateway.requests and second.requests and len(sick.requests) <= 2
    assert log.count(f"{dead_address}: Connection refused") == 1


def test_a_silent_server_is_given_up_on(site, search, gateway):
    released = threading.Event()
    gateway.intercept = lambda: None if released.wait(30) else (503, b"")
    append(site.log, numbered(0, 10))
    search.configure(gateway.url, request_timeout="1s")
    site.start().wait_for_log("no answer in 1s")
    released.set()
    search.expect(numbered(0, 10))


def test_a_200_from_something_else_is_not_a_delivery(site, search, gateway):
    gateway.intercept = lambda: (200, b"<html>Welcome</html>")
    append(site.log, numbered(0, 10))
    search.configure(gateway.url)
    site.start().wait_for_log("not a bulk reply")
    gateway.intercept = lambda: None
    search.expect(numbered(0, 10))


@pytest.mark.parametrize(
    ("login", "header"),
    [
        ({"username": "ann", "password": "hunter2"}, "Basic " + b64encode(b"ann:hunter2").decode()),
        ({"api_key": "id:hunter2"}, "ApiKey " + b64encode(b"id:hunter2").decode()),
        ({"api_key": "hunter2="}, "ApiKey hunter2="),
    ],
)
def test_a_refused_login_is_retried_and_never_printed(site, search, gateway, login, header):
    gateway.authorization = "another"
    append(site.log, numbered(0, 10))
    search.configure(gateway.url, **login)
    daemon = site.start()
    daemon.wait_for_log("HTTP 401")
    gateway.authorization = header
    search.expect(numbered(0, 10))
    daemon.stop()
    assert "hunter2" not in daemon.log and header.split()[1] not in daemon.log


def test_tls_trusts_only_what_it_is_told_to(site, opensearch, search, tmp_path):
    server, client = make_certificate(tmp_path, "server"), make_certificate(tmp_path, "client")
    identity = {"cert_file": client[0], "key_file": client[1]}
    append(site.log, numbered(0, 10))
    with Gateway(opensearch, server, client_ca=client[0]) as gateway:
        for url, options, cause in [
            (gateway.url, identity, "certificate verify failed"),
            (gateway.url.replace("127.0.0.1", "localhost"), identity | {"ca_file": server[0]}, "mismatch"),
            (gateway.url, {"ca_file": server[0]}, "error: sink search"),
            (gateway.url, {"ca_file": str(tmp_path / "none")}, "none: No such file"),
        ]:
            search.configure(url, **options)
            daemon = site.start()
            daemon.wait_for_log(cause)
            daemon.stop()
        assert gateway.requests == []
        search.configure(gateway.url, ca_file=server[0], **identity)
        site.once()
        append(site.log, numbered(10, 20))
        search.configure(gateway.url, verify_certificates=False, **identity)
        site.once()
    search.expect(numbered(0, 20))


def test_a_renewed_certificate_is_used(site, opensearch, search, tmp_path):
    server, own, renewed = (make_certificate(tmp_path, name) for name in ("server", "own", "renewed"))
    append(site.log, numbered(0, 10))
    with Gateway(opensearch, server, client_ca=renewed[0]) as gateway:
        search.configure(gateway.url, ca_file=server[0], cert_file=own[0], key_file=own[1])
        site.start().wait_for_log("error: sink search")
        for source, target in zip(renewed, own):
            shutil.copy(source, target)
        search.expect(numbered(0, 10))
