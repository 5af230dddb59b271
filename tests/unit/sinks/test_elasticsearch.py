import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.config.elasticsearch import ElasticsearchConfig
from agent.config.load import build_config
from agent.model import Batch, ConfigError, Origin, Parcel, SinkError, Verdict
from agent.sinks.elasticsearch.bulk import cut_requests, encode
from agent.sinks.elasticsearch.cluster import Cluster
from agent.sinks.elasticsearch.replies import failed_items
from tests.servers.gateway import make_certificate
from tests.unit.sinks.parcels import parcel

NOW = datetime(2021, 1, 3, 12, tzinfo=UTC)  # a Sunday in the last week of 2020
DAY = 86400
BUSY = "es_rejected_execution_exception"


def make(events, origin="file", read_at=None, first_seen=()):
    payloads = [json.dumps(event, separators=(",", ":")).encode() for event in events]
    offsets = range(0, 100 * len(events), 100)
    read_at = read_at or NOW.timestamp()
    batch = Batch(Origin("app", origin, "a.log"), 0, 0, payloads, lambda: offsets, read_at, (), first_seen)
    fields = {name: [event.get(name) for event in events] for name in ("timestamp", "@timestamp")}
    return Parcel(batch, range(len(events)), payloads, sum(map(len, payloads)), fields)


def unique_keys(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def written(parcel, **options):
    """Each action with its document."""
    body, _ = encode(ElasticsearchConfig(servers=("http://a:1",), **options), parcel, None)
    lines = [json.loads(line, object_pairs_hook=unique_keys) for line in body.splitlines()]
    return [(action["create"], document) for action, document in zip(lines[::2], lines[1::2], strict=True)]


def indexes(parcel, **options):
    return [action["_index"] for action, _ in written(parcel, **options)]


@pytest.mark.parametrize(
    ("rotation", "standard", "logchunk"),
    [
        ("daily", "logs-2021.01.02", "logs-2021-1-3"),
        ("weekly", "logs-2020.w53", "logs-wstart-28-12-2020"),
        ("monthly", "logs-2021.01", "logs-2021-1"),
        ("yearly", "logs-2021", "logs-2021"),
        ("none", "logs", "logs"),
    ],
)
def test_index_names(rotation, standard, logchunk):
    local_noon = time.mktime((2021, 1, 3, 12, 0, 0, 0, 0, -1))
    events = make([{"timestamp": "2021-01-03T01:00:00+02:00"}], read_at=local_noon)
    assert indexes(events, index_rotation=rotation) == [standard]
    assert indexes(events, index_rotation=rotation, index_style="logchunk", index_prefix="Logs") == [logchunk]


@pytest.mark.parametrize("stamp", [1609459200, 1609459200000, "2021-01-01 00:00:00", "2021-01-01T00:00Z"])
def test_other_forms_of_time_are_written_as_rfc3339(stamp):
    [(action, document)] = written(make([{"timestamp": stamp}]))
    assert (action["_index"], document["@timestamp"]) == ("logs-2021.01.01", "2021-01-01T00:00:00.000Z")


@pytest.mark.parametrize(
    "stamp",
    [None, 0, True, 10**400, [1], {"a": 1}, "../x", "0001-01-01T00:00:00Z", "2021-01-09T00:00:00Z"],
    ids=lambda stamp: str(stamp)[:20],
)
def test_without_a_usable_time_a_later_replay_finds_the_same_index(stamp):
    seen = [(0, NOW.timestamp() - DAY), (100, NOW.timestamp())]
    for days_later in 0, 30:
        events = make([{"timestamp": stamp}] * 2, read_at=NOW.timestamp() + days_later * DAY, first_seen=seen)
        assert indexes(events) == ["logs-2021.01.02", "logs-2021.01.03"]


ZONES = st.sampled_from([UTC, timezone(timedelta(hours=9)), timezone(timedelta(hours=-11))])
MOMENTS = st.builds(
    lambda hours, zone: (NOW + timedelta(hours=hours)).astimezone(zone), st.integers(-40, 40), ZONES
)
TIMES = st.none() | MOMENTS.map(datetime.isoformat) | st.just("2021-01-03T12:61:00+00:00")
EVENTS = st.fixed_dictionaries({}, optional={"timestamp": TIMES, "@timestamp": TIMES, "%s": st.text()})


@given(st.lists(EVENTS, min_size=1, max_size=4))
def test_a_document_does_not_depend_on_its_neighbours(events):
    whole = make(events)
    together = written(whole, index_prefix="a%d")
    assert together == [written(whole.pick([row]), index_prefix="a%d")[0] for row in range(len(events))]
    for event, (_, document) in zip(events, together):
        assert document == event | {"@timestamp": event.get("@timestamp") or document["@timestamp"]}
        assert document["@timestamp"]
    assert [document for _, document in written(whole, add_timestamp=False)] == events


def test_ids_differ_by_origin_offset_and_bytes():
    parcels = make([{"a": 1}, {"a": 1}]), make([{"a": 2}]), make([{"a": 1}], origin='"other\n')
    assert len({action["_id"] for each in parcels for action, _ in written(each)}) == 4


@pytest.mark.parametrize("payload", [b"{ }", b'{ "@timestamp" : null }'])
def test_white_space_does_not_hide_an_empty_event_or_time(payload):
    events = make([{}])
    events.payloads[0] = payload
    assert written(events)[0][1] == {"@timestamp": "2021-01-03T12:00:00.000Z"}


def test_a_line_end_in_a_payload_starts_no_action():
    events = make([{"a": 1}])
    events.payloads[0] = b'{"a":\n1}'
    assert [document["a"] for _, document in written(events)] == [1]


@given(
    st.lists(st.lists(st.binary(max_size=30), max_size=8), max_size=4), st.integers(1, 60), st.integers(1, 9)
)
def test_requests_hold_each_record_once_within_the_limits(groups, max_bytes, max_records):
    named = []
    for request in cut_requests([parcel(group) for group in groups], max_bytes, max_records):
        payloads = [payload for piece in request for payload in piece.parcel.payloads]
        assert 0 < len(payloads) <= max_records
        assert len(payloads) == 1 or sum(map(len, payloads)) <= max_bytes
        named += [(p.number, *each) for p in request for each in enumerate(p.parcel.payloads, p.start)]
    assert named == [(number, *each) for number, group in enumerate(groups) for each in enumerate(group)]


@pytest.mark.parametrize(
    ("status", "kind", "reason", "verdict"),
    [
        (400, "document_parsing_exception", "failed to parse \x1b[2J", Verdict.REFUSED),
        (400, "illegal_argument_exception", "Document contains at least one immense term", Verdict.REFUSED),
        (400, "illegal_argument_exception", "no write index is defined for alias [a]", Verdict.RETRY),
        (400, "validation_exception", "this action would add [2] total shards", Verdict.RETRY),
        (403, "security_exception", "action is unauthorized", Verdict.RETRY),
        (429, "cluster_block_exception", "disk usage exceeded flood-stage watermark", Verdict.RETRY),
        (
            403,
            "cluster_block_exception",
            "index [a] blocked by: [FORBIDDEN/12/index read-only",
            Verdict.RETRY,
        ),
        (403, "cluster_block_exception", "index [a] blocked by: [FORBIDDEN/8/index write", Verdict.REFUSED),
        (429, BUSY, "primary_operation_bytes=9, max_primary_bytes=10]", Verdict.RETRY),
        (429, BUSY, "primary_operation_bytes=11, max_primary_bytes=10]", Verdict.TOO_LARGE),
        (429, BUSY, "size [11] bytes, which exceeds the maximum allowed limit of [10]", Verdict.TOO_LARGE),
        (500, "fail_processor_exception", "not wanted", Verdict.REFUSED),
        (503, "unavailable_shards_exception", "primary shard is not active", Verdict.RETRY),
    ],
)
def test_only_a_fault_of_the_document_is_final(status, kind, reason, verdict):
    items = [{"status": 201}, {"status": 409}, {"status": status, "error": {"type": kind, "reason": reason}}]
    reply = json.dumps({"errors": True, "items": [{"create": item} for item in items]}).encode()
    [(position, item)] = failed_items(reply, 3)
    assert (position, item.verdict(index_is_current=False)) == (2, verdict)
    assert kind in item.reason and item.reason.isprintable()
    with pytest.raises(SinkError):
        list(failed_items(reply, 4))


def test_sinks_that_connect_alike_share_their_connections(run):
    def join(**options):
        return Cluster.join(ElasticsearchConfig(servers=("http://127.0.0.1:1",), **options))

    first, second, other = join(), join(index_prefix="b"), join(api_key="key")
    assert first is second and first is not other
    for cluster in first, second, other:
        run(cluster.leave())


def test_the_systems_certificates_are_loaded_only_for_our_own_context(tmp_path):
    script = """
from agent.sinks.elasticsearch.cluster import Tls
from aiohttp.connector import _SSL_CONTEXT_VERIFIED as unused
print(len(unused.get_ca_certs()), len(Tls(None, None, None).context.get_ca_certs()))
"""
    environment = os.environ | {"SSL_CERT_FILE": make_certificate(tmp_path, "system")[0]}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"0 1\n"


def load(**options):
    sink = {"type": "elasticsearch", "servers": ["localhost"]} | options
    return build_config({"sinks": {"s": sink}, "streams": {"a": {"paths": ["-"], "sinks": ["s"]}}}).sinks["s"]


def test_servers_are_completed():
    servers = load(servers=["a", "a:1", "https://[::1]/es/"]).servers
    assert servers == ("http://a:9200", "http://a:1", "https://[::1]:443/es")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"servers": []}, "servers"),
        ({"servers": ["http://ann:hunter2@a"]}, "must not hold a login"),
        ({"servers": ["ftp://a"]}, "must be a URL"),
        ({"index_prefix": "Logs"}, "lower case"),
        ({"index_prefix": 'a"b'}, "cannot name an index"),
        ({"index_prefix": "_all"}, "cannot name an index"),
        ({"password": "hunter2"}, "go together"),
        ({"api_key": "hunter2\n"}, "api_key"),
        ({"ca_file": "ca.pem"}, "https"),
        ({"requests_in_flight": "0"}, "1 or more"),
        ({"data_stream": "true", "add_timestamp": "false"}, "needs add_timestamp"),
    ],
)
def test_bad_settings_name_their_cause(options, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        load(**options)
    assert "hunter2" not in str(caught.value)
