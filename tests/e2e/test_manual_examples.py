"""Every fenced block of the manual is run here, or by the test that `ELSEWHERE` names.

A command runs as it is printed, but for its addresses and system paths, which become the test's own.
"""

# ruff: noqa: B008 - a default is evaluated on import, so an example is claimed whichever tests are run

import csv
import gzip
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from tests.boom_files import record, write_boom
from tests.installation import TAILRACE, append, lines_of
from tests.servers.spark import require_spark
from tests.singer_directory import TEXT_READER, singer_directory
from tests.waiting import wait_until

ROOT = Path(__file__).parents[2]
BIN = Path(TAILRACE).parent
BLOCKS = [
    (page.stem, language, text)
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for _, language, text in re.findall(r"^ *(```|~~~)(\w*)\n(.*?)^ *\1$", page.read_text(), re.S | re.M)
]
SHELL = "sh", ""


def commands_of(text):
    lines = (re.sub(r"(^|\s+)#.*", "", line) for line in text.replace("\\\n", "").splitlines())
    return [" ".join(line.split()) for line in lines if line]


# An example is one command of a shell block, or the whole of any other block.
EXAMPLES = [
    (page, example)
    for page, language, text in BLOCKS
    if language != "yaml"  # test_manual.py compiles each of these
    for example in (commands_of(text) if language in SHELL else [text])
]

# By page and a regex for the example's start: the file that covers it, and a name in that file.
ELSEWHERE = {
    ("README", r"make test$"): (".ci/run", "make test"),
    ("README", r"python3 -m venv |\. \S+/activate$|pipx? install \.$"): (
        "tests/e2e/test_install.py",
        "test_an_installed_copy_ships_a_file",
    ),
    ("spark", r"pip install "): (".ci/run", "install-spark"),
    ("deployment", r"python3 -m venv |\S+/pip install |ln -s "): (
        "tests/e2e/test_install.py",
        "test_an_installed_copy_ships_a_file",
    ),
    ("deployment", r"systemd-sysusers$|systemctl enable "): (
        "tests/e2e/test_deployment.py",
        "test_the_unit_is_valid",
    ),
    ("deployment", r"docker (build|run) "): ("tests/e2e/test_image.py", "test_the_image_ships_a_file"),
    ("kubernetes", r"kubectl apply -k etc/kubernetes/(daemonset|sidecar)$"): (
        "tests/e2e/test_kubernetes.py",
        "test_manifests_pass_a_dry_run",
    ),
    ("extending", r"\[project.entry-points|import asyncio|from agent.formats|class LastPartition"): (
        "tests/e2e/test_extending.py",
        "test_the_examples_work",
    ),
}
DIAGRAMS = [("architecture", "sources -> "), ("beanstalk", "rsyslog -> ")]
REPORTS = "benchmarks", "soak"  # of their examples, only those for the benchmark runner are checked
RUN_HERE = []


def matching(page, start):
    return [text for its_page, text in EXAMPLES if its_page == page and re.match(start, text)]


def example(page, start):
    """Claim the one example that starts so."""
    found = matching(page, re.escape(start))
    RUN_HERE.extend((page, text) for text in found[:1])
    return found[0] if found else f"echo {shlex.quote(f'{page} no longer has: {start}')} >&2; exit 9"


def examples(page, start):
    """Claim every example that the regex fits."""
    found = matching(page, start)
    RUN_HERE.extend((page, text) for text in found)
    return found


class Reader:
    """Someone who types the examples, with `/` and `s3://` under their own directory."""

    def __init__(self, site):
        self.root = site.root
        self._site = site
        self.changes = {}
        self.environment = {name: value for name, value in os.environ.items() if "TAILRACE" not in name} | {
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(self.root),
            "TMPDIR": str(self.root),
        }

    def path(self, name):
        path = self.root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name, content):
        self.path(name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def configure(self, name, **config):
        self.write(name, yaml.safe_dump({"state_dir": str(self.root / "state")} | config))

    def use(self, kafka):
        """Returns the topic that stands in for any that an example names."""
        topic = kafka.create_topic()
        self.changes[r"kafka://localhost(:9092)?/\w+"] = f"kafka://{kafka.brokers[0]}/{topic}"
        return topic

    def localised(self, text):
        text = re.sub(r"""(?<![^\s'":=])/(?=(?:etc|var|srv|service|data|feeds)\b)""", f"{self.root}/", text)
        text = text.replace("s3://", f"file://{self.root}/s3/")
        for theirs, ours in self.changes.items():
            text = re.sub(theirs, ours, text)
        rest = re.sub(rf"(file://)?{re.escape(str(self.root))}|\w+://127\.0\.0\.1:\d+", "ours", text)
        assert not re.search(r"""://|localhost|(?<![^\s'":=])/\w""", rest), f"it reaches outside: {text}"
        return text

    def run(self, command):
        return self._run(["bash", "-c", self.localised(command)])

    def python(self, code):
        return self._run([sys.executable, "-c", self.localised(code)])

    def _run(self, command):
        done = subprocess.run(
            command, cwd=self.root, env=self.environment, capture_output=True, text=True, timeout=150
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    def events(self, command):
        return [json.loads(line) for line in self.run(command)]

    def serve(self, command, has_worked):
        """For a command that runs until it is stopped."""
        program, *arguments = shlex.split(self.localised(command))
        assert program == "tailrace", command
        daemon = self._site.spawn(*arguments, env=self.environment)
        wait_until(lambda: daemon.process.poll() is not None or has_worked(), 30, command, 0.1)
        assert daemon.process.poll() is None, daemon.log
        daemon.stop()


@pytest.fixture
def reader(site):
    return Reader(site)


LINES = [b"user=ann took 5", b"user=bob took 7"]
TEXT = b"".join(line + b"\n" for line in LINES)
MAY_DAY = 1714564800  # 2024-05-01 at noon
HITS = b"7\t1.50\t2015-02-10 01:02:03\thome\n"
SCHEMA = example("omniture", '{"columnHeaders"')


def archive(reader, service, second, *messages):
    hour = datetime.fromtimestamp(second, UTC).strftime("%Y%m%d/%H")
    write_boom(reader.path(f"{service}/logs/{hour}/app/data/{second}.bm"), [record(second, *messages)])


def json_lines(*objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def visits(*paths, **more):
    return json_lines(*({"path": path, "timestamp": "2024-05-01T12:00:00Z"} | more for path in paths))


def words(lines):
    return [line.split() for line in lines]


def test_every_example_is_run_somewhere():
    known = [
        *RUN_HERE,
        *((page, text) for page, start in [*ELSEWHERE, *DIAGRAMS] for text in matching(page, start)),
    ]
    assert [each for each in EXAMPLES if each not in known and each[0] not in REPORTS] == []
    for path, name in ELSEWHERE.values():
        assert name in (ROOT / path).read_text()


@pytest.mark.parametrize("command", ["tailrace ship /opt/a.log", "tailrace ship a --to es+http://es1/logs"])
def test_an_example_that_reaches_outside_is_not_run(reader, command):
    with pytest.raises(AssertionError, match="reaches outside"):
        reader.localised(command)


def test_the_demo(reader, command=example("README", "make demo")):
    shutil.copy(ROOT / "Makefile", reader.root)
    shutil.copytree(ROOT / "etc/demo", reader.path("etc/demo"))
    reader.environment["MAKEFLAGS"] = f"BIN={BIN} INSTALLED="  # the tests' environment, and not a new one
    events = [json.loads(line) for line in reader.run(command) if line.startswith("{")]
    assert [event["message"].encode() for event in events] == lines_of(ROOT / "etc/demo/access.log")


def test_the_readme_prints_fields(reader, command=example("README", "tailrace ship etc/demo")):
    shutil.copytree(ROOT / "etc/demo", reader.path("etc/demo"))
    assert reader.events(command)[0]["method"] == "GET"


def test_the_readme_follows_files(reader, kafka, command=example("README", "tailrace ship '/var/log/app/")):
    topic = reader.use(kafka)
    reader.write("/var/log/app/a.log", TEXT)
    reader.serve(command, lambda: kafka.values(topic) == LINES)


def test_the_readme_runs_the_starting_configuration(
    reader, command=example("README", "tailrace run -c /etc")
):
    config = yaml.safe_load((ROOT / "etc/tailrace.yaml").read_text())
    del config["http"]
    reader.write("/etc/tailrace/tailrace.yaml", reader.localised(yaml.safe_dump(config)))
    reader.write("/var/log/app/a.log", TEXT)
    output = reader.path("/var/log/tailrace/events.jsonl")
    reader.serve(command, lambda: [json.loads(line)["ms"] for line in lines_of(output)] == [5, 7])


def test_the_files_for_systemd_are_installed(reader, commands=examples("deployment", "install ")):
    for directory in "systemd", "etc":
        shutil.copytree(ROOT / directory, reader.root / "clone" / directory)
    reader.path("/etc/systemd/system/-"), reader.path("/etc/logrotate.d/-")
    reader.changes["-g tailrace"] = f"-g {os.getgid()}"
    reader.run(" && ".join(["cd clone", *commands]))
    assert reader.path("/etc/systemd/system/tailrace.service").exists()
    assert reader.path("/etc/tailrace/tailrace.yaml").stat().st_mode & 0o777 == 0o640


def test_ship(reader, kafka, command=example("commands", "tailrace ship app.log app.log.1.gz")):
    topic = reader.use(kafka)
    reader.write("app.log", TEXT)
    reader.write("app.log.1.gz", gzip.compress(b"older\n"))
    reader.run(command)
    assert sorted(kafka.values(topic)) == [b"older", *LINES]


def test_audit(reader, site, kafka, command=example("audit", "tailrace audit verify")):
    sinks = {"events": {"type": "kafka", "brokers": kafka.brokers[0], "topic": kafka.create_topic()}}
    site.configure(sinks, top={"audit": {"sink": "events", "topic": kafka.create_topic()}})
    append(site.log, LINES)
    site.once()
    reader.changes |= {"CONFIG": str(site.config), "NAME": os.uname().nodename, r"[\[\]]": ""}
    assert "gap" not in "".join(reader.run(command))


def test_workers(reader, beanstalkd, command=example("beanstalk", "tailrace run -c tailrace.yaml -w")):
    stream = {"beanstalk": {"server": beanstalkd.address}, "sinks": "out"}
    reader.configure(
        "tailrace.yaml", sinks={"out": {"type": "file", "path": "out.jsonl"}}, streams={"s": stream}
    )
    beanstalkd.put([b'{"message": "hello"}'])
    reader.serve(command, lambda: beanstalkd.count() == 0)
    assert json.loads(reader.path("out.jsonl").read_text())["message"] == "hello"


def test_from_logchunk(
    reader,
    beanstalkd,
    check=example("migrating-from-logchunk", "tailrace check"),
    run=example("migrating-from-logchunk", "tailrace run"),
    convert=example("migrating-from-logchunk", "tailrace convert-config"),
):
    config = {
        "beanstalk_server": beanstalkd.address,
        "default_output": "file",
        "outputs": {"file": {"file": str(reader.path("out.jsonl"))}},
        "chunkers": {"login": {"regex": r"user=(?<user>\w+)"}},
    }
    reader.write("/etc/logchunks.conf", yaml.safe_dump(config))
    beanstalkd.put([b'{"message": "user=ann"}'])
    assert "logchunk" in "".join(reader.run(check))
    reader.serve(f"{run} --state-dir state", lambda: beanstalkd.count() == 0)
    assert json.loads(reader.path("out.jsonl").read_text())["user"] == "ann"
    converted = reader.path("/etc/tailrace/tailrace.yaml")
    reader.run(convert)
    assert list(yaml.safe_load(converted.read_text())["streams"]) == ["logchunk"]


def test_from_singer(
    reader,
    kafka,
    check=example("migrating-from-singer", "tailrace check"),
    run=example("migrating-from-singer", "tailrace run"),
    convert=example("migrating-from-singer", "tailrace convert-config"),
):
    log = TEXT_READER | {
        "logDir": reader.path("/var/log/app"),
        "writer.kafka.topic": (topic := kafka.create_topic()),
        "writer.kafka.producerConfig.bootstrap.servers": kafka.brokers[0],
    }
    singer_directory(reader.path("/etc"), log, {"tailrace.stateDir": reader.root / "state"})
    reader.write("/var/log/app/app.log", TEXT)
    assert topic in "".join(reader.run(check))
    reader.serve(run, lambda: LINES[-1] in b"".join(kafka.values(topic)))
    converted = reader.path("/etc/tailrace/tailrace.yaml")
    reader.run(convert)
    assert list(yaml.safe_load(converted.read_text())["streams"]) == ["team.app"]


def test_the_client(reader, code=example("client", "import logging")):
    reader.python(code)
    assert sorted(
        event["message"]
        for event in reader.events("tailrace ship '/var/log/shop/*' --format thrift --regex .")
    ) == [
        "any bytes",
        "out of stock",
    ]


def test_the_field_of_a_pod(reader, site, shown=example("kubernetes", '"kubernetes": {')):
    expected = json.loads("{" + shown + "}")["kubernetes"]
    del expected["labels"]  # they need an API server, as test_kubernetes.py has
    reader.write("pods/shop_cart-0_0f3c/main/0.log", "2027-01-02T03:04:05Z stdout F hello\n")
    pods = {"root": str(reader.path("pods")), "watch": False, "node": "node-1"}
    site.configure(paths=f"{pods['root']}/*/*/*.log", format="cri", kubernetes=pods)
    site.once()
    assert site.events()[0]["kubernetes"] == expected | {"pod_uid": "0f3c"}


def test_writing_an_archive(reader, command=example("boom", "tailrace ship")):
    reader.write("app.log", "2024-05-01T12:00:00Z hello\n")
    reader.run(command)
    [written] = reader.run("tailrace cat /srv/archive/1/web/logs/20240501/12/app/data")
    assert written.endswith(" hello")


def test_replaying_an_archive(reader, kafka, command=example("formats", "tailrace ship '/service")):
    topic = reader.use(kafka)
    archive(reader, "/service/1/web", int(datetime(2027, 1, 2, tzinfo=UTC).timestamp()), "hello")
    reader.run(command)
    assert [b"hello" in value for value in kafka.values(topic)] == [True]


def test_reading_archives(
    reader,
    cat=example("archives", "tailrace cat"),
    grep=example("archives", "tailrace grep"),
    code=example("archives", "from agent.archive.reading"),
):
    for service in "/service/1/web", "s3/logs/1/web":
        archive(reader, service, MAY_DAY - 86400, "timed out before")
        archive(reader, service, MAY_DAY, "Timeout", "fine")
    assert reader.python(code) == [f"{MAY_DAY}000 b'Timeout'", f"{MAY_DAY}000 b'fine'"]
    assert reader.run(grep) == ["2024-05-01T12:00:00.000+00:00 Timeout"]
    archive(reader, "/service/1/web", int(time.time()), "recent")
    assert [message for _, message in words(reader.run(cat))] == ["recent"]


def test_stats(
    reader,
    of_events=example("stats", "tailrace stats events.jsonl"),
    of_text=example("stats", "tailrace stats 'logs/*.gz'"),
    of_days=example("stats", "tailrace stats s3://"),
):
    reader.write("events.jsonl", visits("/a", "/b", "/a", "/health", status=500) + visits("/b", status=200))
    assert words(reader.run(of_events))[1:] == [["/a", "2"], ["/b", "1"]]
    reader.write("logs/a.gz", gzip.compress(TEXT))
    assert words(reader.run(of_text))[1:] == [["bob", "7", "1"], ["ann", "5", "1"]]
    reader.write("s3/logs/web/a.jsonl", visits(*"aaaabbbccd"))
    assert [row[1:] for row in csv.reader(reader.run(of_days)[1:])] == [["a", "4"], ["b", "3"], ["c", "2"]]


def test_classes_for_stats(reader, code=example("stats", "from agent.archive.stats")):
    reader.write("mine.py", code)
    reader.write("events.jsonl", visits("a" * 21, "ab" * 11, "a"))
    flags = re.findall(r"`(--\w+ '[^']*mine:[^']*')`", (ROOT / "docs/stats.md").read_text())
    assert words(reader.run(f"tailrace stats events.jsonl {' '.join(flags)}"))[1:] == [
        ["a", "43"],
        ["b", "22"],
    ]


@pytest.mark.parametrize("command", examples("migrating-from-coansys", "tailrace stats"))
def test_from_coansys(reader, command, job=example("migrating-from-coansys", "base=")):
    reader.write("job.properties", reader.localised(job))
    views = json_lines({"bookId": "b1", "date": "2014-04-30T12:00:00Z"}, {"date": "2014-04-30T12:00:00Z"})
    reader.write("logs/a.jsonl" if "logs/" in command else "/data/views/in/a.jsonl", views)
    assert sum("b1" in line for line in reader.run(command)) == 3  # in 7 days, in 30, and in all
    assert reader.path("/data/views/top/_SUCCESS").exists()


def test_omniture(
    reader,
    kafka,
    delivery=example("omniture", "tailrace ship --format omniture suite"),
    typed=example("omniture", "tailrace ship --format omniture --schema"),
):
    topic = reader.use(kafka)
    reader.write("01-suite_2015-02-10.tsv.gz", packed := gzip.compress(HITS))
    reader.write("column_headers.tsv", "visid_high\tcurr_rate\tdate_time\tpagename\n")
    reader.write(
        "suite_2015-02-10.txt",
        "Datafeed-Manifest-Version: 1.0\nLookup-Files: 0\nData-Files: 1\nTotal-Records: 1\n\n"
        f"Data-File: 01-suite_2015-02-10.tsv.gz\nMD5-Digest: {hashlib.md5(packed).hexdigest()}\n"
        f"File-Size: {len(packed)}\nRecord-Count: 1\n",
    )
    reader.run(delivery)
    assert [json.loads(value)["pagename"] for value in kafka.values(topic)] == ["home"]
    reader.write("schema.json", SCHEMA)
    reader.write("hit_data.tsv", HITS)
    [event] = reader.events(typed)
    assert (event["visid_high"], event["curr_rate"], event["date_time"]) == (7, 1.5, "2015-02-10T01:02:03")


@pytest.fixture
def spark_reader(reader):
    require_spark()
    reader.changes[r"--master \S+"] = "--master 'local[1]'"
    reader.environment |= {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # starts faster
    }
    return reader


def test_grep_on_spark(spark_reader, command=example("spark", "tailrace grep")):
    archive(spark_reader, "s3/logs/1/web", MAY_DAY, "timed out", "fine")
    assert spark_reader.run(command) == ["2024-05-01T12:00:00.000+00:00 timed out"]


def test_stats_on_spark(spark_reader, command=example("spark", "tailrace stats")):
    spark_reader.write("s3/logs/events/a.jsonl", visits(*"aba"))
    assert words(spark_reader.run(command))[1:] == [["a", "2"], ["b", "1"]]


def test_sparks_data_sources(spark_reader, code=example("spark", "from agent.archive.spark_sources")):
    archive(spark_reader, "/service/1/web", MAY_DAY - 86400, "before")
    archive(spark_reader, "/service/1/web", MAY_DAY, "hello")
    spark_reader.write("/feeds/schema.json", SCHEMA)
    spark_reader.write("/feeds/a.tsv.gz", gzip.compress(HITS))
    session = (
        "from pyspark.sql import SparkSession\n"
        "spark = SparkSession.builder.master('local[1]').config('spark.ui.enabled', 'false').getOrCreate()\n"
    )
    shown = "print(*(row.message for row in lines.collect()), hits.first().visid_high)"
    assert spark_reader.python(session + code + shown) == ["hello 7"]


def test_the_benchmarks_arguments_are_understood(monkeypatch):
    """Each takes minutes and wants the machine to itself, so only the next test runs one."""
    from bench.__main__ import SHIPPERS, parse_arguments

    for name in SHIPPERS:  # as if each were installed
        monkeypatch.setitem(SHIPPERS, name, SHIPPERS["tailrace"])
    runner = r"(?:make bench|python3? -m bench)(?!\S)([^|>;&]*)"
    commands = [match for _, text in EXAMPLES for match in re.findall(runner, text)]
    assert commands
    for arguments in commands:
        monkeypatch.setattr(sys, "argv", ["bench", *re.sub(r"""ARGS=|["']""", "", arguments).split()])
        parse_arguments()  # exits if it does not understand


@pytest.mark.parametrize("entry", examples("benchmarks", r'"[\w-]+": Workload\('))
def test_a_new_workload_runs(reader, entry):
    name = entry.split('"')[1]
    reader.environment["PYTHONPATH"] = str(ROOT)
    table = reader.python(
        f"import sys\nfrom bench.workloads import *\nWORKLOADS.update({{{entry}}})\n"
        "from bench.__main__ import main\n"
        f"sys.argv[1:] = '{name} --records 5000 --runs 1 --shippers tailrace'.split()\nsys.exit(main())"
    )
    assert any(line.startswith("| tailrace") for line in table)
