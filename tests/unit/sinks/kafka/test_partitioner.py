from collections import Counter

from agent.sinks.kafka.cluster import Layout
from agent.sinks.kafka.partitioner import StickyPartitioner

PATHS = [f"/var/log/app/{number}.log" for number in range(800)]


def partitioner(host="web-1", leaders=range(8)):
    return StickyPartitioner(host, Layout(None, 8, dict.fromkeys(leaders, ("127.0.0.1", 1))))


def test_the_choice_does_not_change_between_runs_or_releases():
    assert [partitioner().partition(path) for path in PATHS[:6]] == [0, 1, 2, 4, 2, 1]


def test_paths_and_hosts_both_spread_evenly():
    by_path = Counter(map(partitioner().partition, PATHS))
    by_host = Counter(partitioner(f"web-{number}").partition("/var/log/\udcff") for number in range(800))
    for counts in by_path, by_host:
        assert min(counts[partition] for partition in range(8)) > 65


def test_only_the_logs_of_a_leaderless_partition_move_and_they_spread():
    whole, damaged = partitioner(), partitioner(leaders=range(4))
    moved = [path for path in PATHS if whole.partition(path) != damaged.partition(path)]
    assert moved == [path for path in PATHS if whole.partition(path) >= 4]
    assert {damaged.partition(path) for path in moved if whole.partition(path) == 4} == {0, 1, 2, 3}
