import gzip
import json
import os
import shutil
import socket
import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from functools import partial

import pytest

from agent.archive.omniture import read_feed
from agent.archive.spark import spread_on_spark
from agent.cli.stats import stats
from agent.model import ConfigError, RunError
from tests.boom_files import LOGDRIVER, record, write_boom
from tests.installation import TAILRACE
from tests.servers.spark import TWO_EXECUTORS, require_spark, spark_session
from tests.waiting import wait_until

# One worker runs them all, so that Spark is started once.
pytestmark = [pytest.mark.xdist_group("spark"), pytest.mark.timeout(400)]

NOON = 1344427200


def tailrace(*arguments, **environment):
    command = [TAILRACE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, env=os.environ | environment, timeout=300)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Files whose times interleave. One is large enough to be cut into pieces."""
    root = tmp_path_factory.mktemp("archive")
    for file, padding in enumerate([10, 9000, 10]):
        lines = [f"status={200 + 100 * (n % 4)} file={file} n={n} é{'.' * padding}" for n in range(1000)]
        records = [record(NOON + n, *lines[n::100], number=file, ms=n, eventId=file) for n in range(100)]
        write_boom(root / f"{file}.bm", records, LOGDRIVER, codec="null")
    return root


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with spark_session(tmp_path_factory.mktemp("spark")) as session:
        from agent.archive.spark_sources import register

        register(session)
        yield session


def test_grep_prints_what_the_local_engine_prints(archive, tmp_path):
    require_spark()
    (tmp_path / "damaged.bm").write_bytes(b"not a Boom file")
    question = ["grep", "status=[45]00", archive, tmp_path / "damaged.bm"]
    local = tailrace(*question)
    # With this option Java prints to its standard output, as a site's logging settings may make it do.
    noisy = {"SPARK_SUBMIT_OPTS": "-XX:+PrintCommandLineFlags"}
    spread = tailrace(*question, "--engine", "spark", "--master", TWO_EXECUTORS, **noisy)
    assert local.stdout.count(b"\n") == 1500
    assert spread.stdout.splitlines() == local.stdout.splitlines(), spread.stderr
    assert (spread.returncode, local.returncode) == (1, 1)
    assert b"damaged.bm: at offset 0" in local.stderr
    assert local.stderr in spread.stderr


@pytest.mark.parametrize(
    "options, complaint",
    [(["--master", "yarn"], b"needs --engine spark"), (["--engine", "spark", "--master", "x"], b"spark://")],
)
def test_a_bad_master_is_refused(archive, options, complaint):
    done = tailrace("grep", "a", archive, *options)
    assert done.returncode == 2
    assert complaint in done.stderr


def test_a_master_that_is_down_is_named(archive):
    require_spark()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        done = tailrace("grep", "a", archive, "--engine", "spark", "--master", f"spark://{address}")
    assert done.returncode == 1
    assert f"cannot reach the Spark master at {address}: Connection refused" in done.stderr.decode()


def test_without_pyspark_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    with pytest.raises(ConfigError, match=r"tailrace\[spark\]"):
        list(spread_on_spark(abs, [1], None))


def test_without_java_it_is_named(archive, tmp_path):
    require_spark()
    done = tailrace("grep", "a", archive, "--engine", "spark", JAVA_HOME=str(tmp_path))
    assert done.returncode == 2
    assert b"needs Java 17" in done.stderr


def test_two_executors_work_at_once(spark, tmp_path):
    def meet(piece):
        (tmp_path / piece).touch()
        wait_until(lambda: len(os.listdir(tmp_path)) == 2, 120, "the other executor")
        return os.getppid()

    assert len(set(spread_on_spark(meet, "ab", None))) == 2


def test_results_keep_their_order_across_waves(spark, monkeypatch):
    monkeypatch.setattr("agent.archive.spark._WAVE_PIECES_PER_CORE", 1)
    assert list(spread_on_spark(partial(pow, 2), range(5), None)) == [1, 2, 4, 8, 16]
    assert list(spread_on_spark(abs, [], None)) == []


def test_failures_name_their_cause(spark, tmp_path):
    with pytest.raises(FileNotFoundError):
        list(spread_on_spark(os.stat, [tmp_path / "missing"], None))
    with pytest.raises(RunError, match=r"^Spark failed: ValueError: invalid literal.*'x'$"):
        list(spread_on_spark(int, ["x"], None))


def test_the_boom_source_gives_what_cat_prints(spark, archive):
    until = (NOON + 90) * 1000
    printed = [
        json.loads(line) for line in tailrace("cat", "--json", "--until", until, archive).stdout.splitlines()
    ]
    frame = spark.read.format("boom").option("until", until).load(str(archive))
    order = ["timestamp", "createTime", "blockNumber", "lineNumber"]
    rows = sorted((row.asDict() for row in frame.collect()), key=lambda row: [row[name] for name in order])
    assert len(rows) == 2700
    assert rows == printed


def test_the_boom_source_passes_over_damage_only_if_told(spark, tmp_path):
    paths = [tmp_path / "good.bm", tmp_path / "damaged.bm"]
    write_boom(paths[0], [record(NOON, "good")])
    paths[1].write_bytes(b"not a Boom file")
    reader = spark.read.format("boom")
    with pytest.raises(Exception, match=r"damaged\.bm: at offset 0"):
        reader.load(str(tmp_path)).collect()
    frame = reader.options(skipDamaged=True, binary=True).load(list(map(str, paths)))
    assert [row.message for row in frame.collect()] == [b"good"]


def test_the_omniture_source_keeps_types_and_digits(spark, tmp_path):
    schema = {
        "columnHeaders": "page.name,hits,visid_high,rate,date_time",
        "columnHeaderDelimiter": ",",
        "longColumns": ["hits", "visid_high"],
        "decimalColumns": ["rate"],
        "timestampColumns": ["date_time"],
    }
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    row = b"caf\xe9\\\n\\\tmenu\t-7\t18446744073709551615\t1234567.123456789012\t2012-08-08 12:00:00\n"
    (tmp_path / "a.tsv").write_bytes(row + b"too\tshort\n")
    (tmp_path / "b.tsv.gz").write_bytes(gzip.compress(b"home\t\t\t\t\n"))
    reader = spark.read.format("omniture").option("schema", str(tmp_path / "schema.json"))
    with pytest.raises(Exception, match=rf"a\.tsv, byte {len(row)}: the row has 2 columns"):
        reader.load(f"{tmp_path}/a.tsv").collect()
    frame = reader.options(skipDamaged=True, keepEscapes=True).load(f"{tmp_path}/*.tsv*")
    assert frame.columns == schema["columnHeaders"].split(",")
    assert sorted(map(tuple, frame.collect())) == [
        ("café\n\tmenu", -7, 2**64 - 1, Decimal("1234567.123456789012"), datetime(2012, 8, 8, 12)),
        ("home", None, None, None, None),
    ]


def test_the_omniture_source_reads_a_real_feed(shared_data, spark, tmp_path):
    feed = shutil.copy(shared_data / "omniture" / "hit_data.tsv", tmp_path)
    (tmp_path / "column_headers.tsv").write_text("\t".join(f"c{number}" for number in range(227)))
    frame = spark.read.format("omniture").load(feed)
    batches = read_feed(feed, problems=lambda *problem: pytest.fail(str(problem)))
    rows = list(map(tuple, frame.collect()))
    assert (len(rows), len(frame.columns)) == (120, 227)
    assert rows == [row for batch in batches for row in zip(*batch.values())]


@pytest.fixture(scope="module")
def inputs(archive, tmp_path_factory):
    """Arguments for `stats`, by format. Each gives `status` and `n`, and takes more than one task."""
    root = tmp_path_factory.mktemp("inputs")
    rows = [{"status": 200 + 100 * (n % 4), "n": n, "padding": "." * 3000} for n in range(3000)]
    (root / "events.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (root / "column_headers.tsv").write_text("status\tn\tpadding\n")
    for name, half in ("a", rows[:1500]), ("b", rows[1500:]):
        (root / f"{name}.tsv").write_text("".join("\t".join(map(str, row.values())) + "\n" for row in half))
    return {
        "json": [root / "events.jsonl"],
        "boom": [archive, "--regex", r"status=(?<status>\d+) \S+ n=(?<n>\d+)"],
        "omniture": [root / "a.tsv", root / "b.tsv", "--format", "omniture"],
    }


@pytest.mark.parametrize("format", ["json", "boom", "omniture"])
def test_stats_prints_what_the_local_engine_prints(spark, inputs, format, capfd):
    question = [*map(str, inputs[format]), "--where", "not status=300", "--by", "status", "--output", "json"]
    question += [f"--stat={each}" for each in ("count", "sum:n", "mean:n", "distinct:n", "p95:n")]
    local = tailrace("stats", *question)
    assert local.returncode == 0, local.stderr
    assert [json.loads(line)["statistics"]["count"] for line in local.stdout.splitlines()] == [750] * 3

    spark.sparkContext.setJobGroup(format, "stats")
    # In this process, so that it uses the Spark that is running.
    stats.main([*question, "--engine", "spark", "--master", TWO_EXECUTORS], standalone_mode=False)
    assert capfd.readouterr().out == local.stdout.decode()
    tracker = spark.sparkContext.statusTracker()
    wait_until(lambda: len(tracker.getJobIdsForGroup(format)) > 2, 60, "a job, and a fetch for each task")
