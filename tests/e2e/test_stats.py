import bz2
import csv
import gzip
import io
import json
import os
import sqlite3
from random import Random

import pytest

EVENTS = [
    {"path": "/a", "status": 500, "ms": 10, "user": {"id": "x"}},
    {"path": "/a", "status": "500", "ms": 0.1, "user": {"id": "y"}},
    {"path": "/b", "status": 500, "ms": 30, "user.id": "x"},
    {"path": "/health", "status": 500},
    {"path": "/b", "status": 200, "ms": 7},
]


def as_lines(events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def rows_in(done):
    rows = map(json.loads, done.stdout.splitlines())
    return [(*row["partitions"].values(), *row["statistics"].values()) for row in rows]


def ask(site, *arguments, **options):
    return rows_in(site.tailrace("stats", "--output", "json", *arguments, **options))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress])
def test_a_filtered_count_by(site, pack):
    site.log.write_bytes(pack(as_lines(EVENTS)))
    where = "status=500 and not path~^/health"
    assert ask(site, site.logs, "--where", where, "--by", "path") == [("/a", 2), ("/b", 1)]


def test_nested_fields_from_a_url_and_from_standard_input(site):
    site.log.write_bytes(b"\xef\xbb\xbf" + as_lines(EVENTS))
    question = "--where", "user.id", "--by", "user.id", "--stat", "sum:ms"
    assert ask(site, f"file://{site.log}", *question) == [("x", 40), ("y", 0.1)]
    assert ask(site, "-", *question, input=as_lines(EVENTS)) == [("x", 40), ("y", 0.1)]


def test_a_file_of_several_pieces_agrees_with_sqlite(site):
    random = Random(1)
    events = [(random.choice("abc"), random.randrange(20), random.randrange(999)) for _ in range(30_000)]
    site.log.write_bytes(as_lines({"g": g, "k": k, "n": n, "pad": "." * 300} for g, k, n in events))
    database = sqlite3.connect(":memory:")
    database.execute("create table t (g, k, n)")
    database.executemany("insert into t values (?, ?, ?)", events)
    query = """select cast(k as text), sum(n), min(n), max(n), avg(n), count(distinct n) from t
        where g = 'a' or n >= 500 group by k order by 2 desc limit 5"""
    flags = [f"--stat={name}:n" for name in ("sum", "min", "max", "mean", "distinct")]
    found = ask(site, site.log, "--where", "g=a or n>=500", "--by", "k", "--top", 5, "-j", 2, *flags)
    assert found == database.execute(query).fetchall()
    database.close()


def test_the_top_of_each_group(site):
    site.log.write_bytes(as_lines(EVENTS))
    assert ask(site, site.log, "--per=status", "--by=path", "--top=1") == [("200", "/b", 1), ("500", "/a", 2)]


def test_text_by_a_regex_by_a_stream_and_from_boom(site):
    site.log.write_text("user=ann took 5\n  more\nuser=bob took 7\nuser=ann took 1\n")
    regex, question = r"user=(?<user>\S+) took (?<ms>\d+)", ("--by", "user", "--stat", "sum:ms")
    expected = [("bob", 7), ("ann", 6)]
    assert ask(site, site.log, "--regex", regex, "--where", "user", *question) == expected
    site.configure(chunkers={"login": {"regex": regex, "types": {"ms": "int"}}}, multiline={"start": "^user"})
    assert ask(site, site.log, "-c", site.config, *question) == expected
    site.tailrace("ship", site.log, "--to", f"boom:{site.root}/boom?dc=1&service=web&component=app")
    assert ask(site, "boom", "--regex", regex, "--where", "user and timestamp>0", *question) == expected
    assert ask(site, "boom", "--where", "message~ann") == [(2,)]


def test_an_unpacked_omniture_feed_with_a_bad_row(site):
    (site.logs / "column_headers.tsv").write_text("page\thits\n")
    (site.logs / "country.tsv").write_text("1\tPoland\n")
    (site.logs / "hit_data.tsv").write_text("a\\\tb\t2\nshort\na b\t3\n")
    done = site.tailrace("stats", site.logs, "--by=page", "--stat=sum:hits", "--output=json", status=1)
    assert rows_in(done) == [("a b", 5)]
    assert "1 problem in the input" in done.stderr


def test_bad_records_are_counted_and_their_neighbours_are_kept(site):
    long = b'{"n":"' + b"1" * (3 << 20) + b'"}\n'
    site.log.write_bytes(b'{"n":1}\n[1]\n\n{"n":"x"}\n' + long + b'{"n":1}{"n":1}\n{"n":2,"m":"\xff"}')
    done = site.tailrace("stats", site.log, "--stat=count", "--stat=sum:n", "--output=json", status=1)
    assert rows_in(done) == [(3, 3)]
    for part in "offset 8: the line is not", "offset 23: the record is over", "'x' is not a", "4 problems":
        assert part in done.stderr


def test_a_truncated_archive_is_reported(site):
    site.log.write_bytes(gzip.compress(as_lines(EVENTS))[:-12])
    assert "stops before its end" in site.tailrace("stats", site.log, status=1).stderr


def test_a_misspelt_field_is_pointed_out(site):
    site.log.write_bytes(as_lines(EVENTS))
    done = site.tailrace("stats", site.log, "--where=staus=500", "--output=json")
    assert rows_in(done) == [(0,)]
    assert "no record has the field 'staus'" in done.stderr


def test_log_text_stays_text(site):
    site.log.write_bytes(as_lines([{"k": "=1+1"}, {"k": "\x1b[2J\x9b"}]))
    outputs = {
        name: site.tailrace("stats", site.log, "--by=k", "--output", name).stdout.decode()
        for name in ("table", "csv", "json")
    }
    assert ["'=1+1", "1"] in list(csv.reader(io.StringIO(outputs["csv"])))
    assert all("[2J" in text and not {"\x1b", "\x9b"} & set(text) for text in outputs.values())


def test_classes_of_the_user(site):
    (site.root / "mine.py").write_text(
        "from agent.archive.stats.statistics import Sum\n"
        "class Long:\n"
        "    def __init__(self, key): self.keys = [key]\n"
        "    def test(self, value): return len(value) > 2\n"
        "class Letters:\n"
        "    def ids(self, value): return value[1:3]\n"
        "class Length(Sum):\n"
        "    def read(self, text): return len(text)\n"
    )
    site.log.write_bytes(as_lines(EVENTS))
    question = "--where=mine:Long(path)", "--by=path:mine:Letters", "--stat=mine:Length(path)"
    assert ask(site, site.log, *question, env=os.environ | {"PYTHONPATH": "."}) == [("e", 7), ("h", 7)]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--where=a=1 and", "position 8"),
        ("--where=a~[", "bad regex"),
        ("--stat=sum", "sum:bytes"),
        ("--sort=size", "cannot sort by"),
        ("--by=a:first:x", "whole number"),
        ("--regex=(", "regex"),
    ],
)
def test_a_bad_question(site, flag, message):
    site.log.write_bytes(as_lines(EVENTS))
    assert message in site.tailrace("stats", site.log, flag, status=2).stderr


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--where=mine:Broken(path)", "mine:Broken failed: KeyError: 'oops'"),
        ("--by=path:mine:Broken(path)", "mine:Broken failed: KeyError: 'oops'"),
        ("--stat=mine:Broken(ms)", "mine:Broken failed: TypeError: its result is 'many', not a number"),
    ],
)
def test_a_fault_in_a_users_class_is_one_line(site, flag, message):
    (site.root / "mine.py").write_text(
        "from agent.archive.stats.statistics import Sum\n"
        "class Broken(Sum):\n"
        "    keys = ['path']\n"
        "    def test(self, value): raise KeyError('oops')\n"
        "    ids = test\n"
        "    def result(self, state): return 'many'\n"
    )
    site.log.write_bytes(as_lines(EVENTS))
    done = site.tailrace("stats", site.log, flag, env=os.environ | {"PYTHONPATH": "."}, status=1)
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("format", "content"),
    [
        ("cri", b"2027-01-02T03:04:05Z stdout P user=a\n2027-01-02T03:04:05Z stdout F b\n" * 9000),
        ("docker", b'{"log":"user=ab\\n","stream":"stdout","time":"2027-01-02T03:04:05Z"}\n' * 9000),
        ("omniture", b"user=ab\tx\\\ny\n" * 9000),
    ],
    ids=["cri", "docker", "omniture"],
)
def test_a_stream_of_any_format(site, format, content, pack):
    site.log.write_bytes(pack(content))
    stream = {
        "paths": "x",
        "format": format,
        "chunkers": {"u": {"regex": r"user=(?<user>\w+)"}},
        "sinks": "o",
    }
    (config := site.root / "c.yaml").write_text(
        json.dumps({"sinks": {"o": {"type": "file", "path": "/out"}}, "streams": {"app": stream}})
    )
    assert ask(site, site.log, "-c", config, "--by", "user") == [("ab", 9000)]


def test_a_charset_is_taken_from_the_flag_or_a_byte_order_mark(site):
    for charset, flags in {"latin-1": ["--charset", "latin-1"], "utf-16": []}.items():
        site.log.write_bytes('{"k":"é"}\n{"k":"é"}\n'.encode(charset))
        assert ask(site, site.log, "--by", "k", *flags) == [("é", 2)]
    (site.logs / "hit_data.tsv").write_text("é\n")
    assert ask(site, site.logs / "hit_data.tsv", "--by", "message", "--charset", "utf-8") == [("é", 1)]
