import json
import os
import time
import urllib.request

from tests.installation import append, lines_of, numbered
from tests.servers.programs import reserve_port
from tests.waiting import wait_until

HOST = os.uname().nodename


def test_a_heartbeat_to_any_sink_tells_counts_lag_and_cause(site, dead_address):
    beats = site.root / "beats"
    sinks = {
        "dead": {"type": "kafka", "brokers": dead_address, "topic": "t"},
        "beats": {"type": "file", "path": str(beats)},
    }
    site.configure(
        sinks,
        {"app": {"paths": str(site.log), "sinks": "dead"}},
        {"heartbeat": {"sink": "beats", "interval": "50ms"}},
    )
    append(site.log, numbered(0, 10))
    site.start()
    beat = wait_until(
        lambda: next((beat for beat in map(json.loads, lines_of(beats)) if beat["problems"]), None)
    )
    assert (beat["host"], beat["version"], len(beat["config_hash"])) == (HOST, "0.1.0", 12)
    assert (beat["streams"]["app"]["delivered"], beat["streams"]["app"]["lag_bytes"]) == (0, 130)
    assert "refused" in beat["problems"][0]


def test_fleet_lists_silent_lagging_and_losing_hosts(site, kafka):
    topic = kafka.create_topic(partitions=2)
    sink = {"type": "kafka", "brokers": kafka.address.split(","), "topic": kafka.create_topic()}
    site.configure({"events": sink}, top={"heartbeat": {"sink": "events", "topic": topic, "interval": "1h"}})
    site.start()
    [own] = map(json.loads, wait_until(lambda: kafka.values(topic)))
    others = [
        own | {"host": "gone", "time": time.time() - 4 * 3600},
        own | {"host": "slow", "streams": {"app": {"lag_seconds": 61}}},
        own | {"host": "leaky", "time": own["time"] - 1},
        own | {"host": "leaky", "streams": {"app": {"lost_bytes": 5}}},
        ["junk"],
    ]
    site.tailrace(
        "ship",
        "-",
        "--to",
        f"kafka://{kafka.address}/{topic}",
        input="\n".join(map(json.dumps, others)).encode(),
    )
    done = site.tailrace("fleet", "-c", site.config, "--json")
    hosts = [(host["host"], host["conditions"]) for host in map(json.loads, done.stdout.splitlines())]
    assert hosts == [("gone", ["silent"]), ("leaky", ["losing"]), ("slow", ["lagging"]), (HOST, [])]
    assert "1 records" in done.stderr and "4 hosts, 3 in trouble" in done.stderr
    assert site.tailrace("fleet", "-c", site.config).stdout.splitlines()[1].split()[:2] == [
        b"gone",
        b"silent",
    ]


def test_singers_heartbeat_and_stats_keep_their_forms(site, kafka):
    topic, logs = kafka.create_topic(), kafka.create_topic()
    with reserve_port() as holder:
        port = holder.getsockname()[1]
    heartbeat = {"sink": "events", "topic": topic, "interval": "100ms", "format": "singer"}
    sink = {"type": "kafka", "brokers": kafka.address.split(","), "topic": logs}
    site.configure(
        {"events": sink}, top={"heartbeat": heartbeat, "http": port}, singer={"log_name": "team.web"}
    )
    append(site.log, numbered(0, 42))
    site.start()
    writes = json.dumps({logs: "42"}, separators=(",", ":"))
    beat = wait_until(
        lambda: next(
            (beat for beat in map(json.loads, kafka.values(topic)) if beat["kafkaWrites"] == writes), None
        )
    )
    assert (
        list(beat) == sorted(beat)
        and len(beat) == 11
        and all(isinstance(value, str) for value in beat.values())
    )
    assert json.loads(beat["skippedBytes"]) == {"team.web": "0"}
    short = HOST.partition(".")[0]
    assert json.loads(site.tailrace("fleet", "-c", site.config, "--json").stdout)["host"] == short

    stats = (
        urllib.request.urlopen(f"http://127.0.0.1:{port}/stats.txt", timeout=10).read().decode().splitlines()
    )
    assert [line for line in stats if not line.startswith("  ")] == [
        "counters:",
        "gauges:",
        "labels:",
        "metrics:",
    ]
    name = "singer.writer.num_kafka_messages_delivery_success"
    assert f"  {name} topic={logs} host={short} logname=team.web drain=false: 42" in stats
