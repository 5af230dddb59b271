import json
import os
from io import BytesIO
from uuid import UUID

import pytest

from agent.archive.stats.coansys import java_double
from agent.formats.sequencefile import read_values, write_records
from tests.coansys_peers import entry, pairs, parse, read_with_hadoop

PHASES = "unfilteredInput=in\nfilteredInput=out/1\nallStatistics=out/2\naggregatedStatistics=out/3\n"


def store(site, records):
    """Returns the messages."""
    messages = [entry(f"label{n}", fields).SerializeToString() for n, fields in enumerate(records)]
    (site.root / "in").mkdir()
    (site.root / "in/part-0").write_bytes(b"".join(write_records((("", m) for m in messages), bytes(16))))
    (site.root / "in/_SUCCESS").touch()
    (site.root / "in/.part-0.crc").write_bytes(b"crc\0\0\0\2\0")
    return messages


def run(site, job, *arguments, **options):
    (site.root / "job.properties").write_text(job)
    return site.tailrace("stats", "--job", "job.properties", *arguments, **options)


def counts(done):
    rows = map(json.loads, done.stdout.splitlines())
    return {tuple(row["partitions"].values()): row["statistics"]["COUNT"] for row in rows}


@pytest.mark.parametrize("source", ["own", "upstream"])
def test_the_workflows_defaults_give_twenty_groups_of_one(site, request, source):
    if source == "own":
        store(site, [[(f"key{k}", f"value{n + k}") for k in range(3)] for n in range(20)])
        path = "in"
    else:
        path = request.getfixturevalue("shared_data") / "coansys/sequencefile.sq"
    output = run(site, f"unfilteredInput={path}", "--output", "sequencefile").stdout
    groups = [parse("SelectedStatistics", value) for value in read_values(BytesIO(output).read)]
    assert [(group.selected_stat, group.sort_order, group.limit) for group in groups] == [
        ("COUNT", "DESC", 3)
    ] * 20
    assert [
        (pairs(row.partitions), pairs(row.statistics)) for group in groups for row in group.stats
    ] == sorted(([("key0", f"value{n}"), ("key1", f"value{n + 1}")], [("COUNT", "1.0")]) for n in range(20))


@pytest.mark.parametrize(
    ("formula", "passes"),
    [
        ("book", True),
        ("book and book26", True),
        ("not book or not book27", True),
        ("(book27 and book26) or book", True),
        ("not book or (auth1411 and elbook)", True),
        ("book and book27", False),
    ],
)
def test_formulas(site, formula, passes):
    book = "book-03426"
    store(site, [[("bookId", book), ("elId", book), ("authorId", "author-571411"), ("bookId", "book-03427")]])
    job = f"""
        input_filter_names=book;book26;book27;auth1411;elbook
        input_filter_classes=NONEMPTYFILTER;EQFILTER;EQFILTER;CONTAINSFILTER;TWOFIELDSEQFILTER
        input_filter_classes_args=bookId;bookId#book-03426;bookId#book-03427;authorId#1411;elId#bookId
        input_filter_formula={formula}
        partitions_names=bookId"""
    assert counts(run(site, job, "in", "--output", "json")) == ({(book,): 1} if passes else {})


@pytest.mark.parametrize("family", ["partitions", "partition"])
def test_date_boundaries(site, family):
    expected = {
        "2014-04-25T00:00:00": ["7 days", "30 days", "all"],
        "2014-04-24T22:00:00Z": ["7 days", "30 days", "all"],
        "2015-01-01": ["7 days", "30 days", "all"],
        "2014-04-24T23:59:59": ["30 days", "all"],
        "2014-04-02": ["30 days", "all"],
        "2014-04-01T23:59:59": ["all"],
    }
    store(site, [[("text", date), ("date", date)] for date in expected])
    job = f"""
        end=2014-05-01
        partitions_names=text;date
        {family}_classes=EQUALS;DATERANGES
        {family}_classes_args=;30#7#timezone=Europe/Warsaw#logsEnd=${{end}}
        aggregate_statistics=false"""
    found = counts(run(site, job, "in", "--output", "json"))
    assert found == {(date, span): 1 for date, spans in expected.items() for span in spans}


def test_hadoop_and_protobuf_read_the_three_phases(site):
    long = "ż" * 150
    cells = [(long, "a")] * 400 + [(long, "b")] * 2 + [("x", "b"), ("x", "żle")]
    messages = store(site, [[("key0", one), ("key1", other), ("unused", "kept")] for one, other in cells])
    filters = "input_filter_names=f\ninput_filter_classes=EQFILTER\ninput_filter_classes_args=key1#żle\n"
    run(site, PHASES + filters + "input_filter_formula=not f\nlimit=1")
    filtered, rows, groups = read_with_hadoop(*(site.root / f"out/{n}/part-r-00000" for n in "123"))
    assert [value for _, value in filtered] == messages[:-1]
    assert len({key for key, _ in rows if UUID(key).version == 3}) == 3
    assert [parse("Statistics", value).statistics[0].value for _, value in rows] == ["1.0", "400.0", "2.0"]
    tops = {
        key: [pairs(r.partitions) for r in parse("SelectedStatistics", value).stats] for key, value in groups
    }
    assert tops == {
        "key0=x": [[("key0", "x"), ("key1", "b")]],
        f"key0={long}": [[("key0", long), ("key1", "a")]],
    }
    assert {file.name for file in site.root.glob("out/3/*")} == {"_SUCCESS", "part-r-00000"}


def test_json_lines_and_urls(site):
    site.log.write_text('{"key0": "a", "key1": 5, "other": 1}\n{"key0": "a"}\n')
    (site.root / "job").write_text(
        f"unfilteredInput=file://{site.log}\nfilteredInput=file://{site.root}/kept"
    )
    site.tailrace("stats", "--job", f"file://{site.root}/job")
    with open(site.root / "kept/part-r-00000", "rb") as file:
        entries = [dict(pairs(parse("InputEntry", value).field)) for value in read_values(file.read)]
    assert entries == [{"key0": "a", "key1": "5"}, {"key0": "a"}]


def test_own_operations_by_label(site):
    store(site, [[("key0", "a")], [("key0", "A")]])
    (site.root / "mine.py").write_text("class Upper:\n    def ids(self, value): return [value.upper()]\n")
    job = (
        "user_operations=UP\nuser_operation_classes=mine:Upper\npartitions_names=key0\npartitions_classes=UP"
    )
    done = run(site, job, "in", "--output", "json", env=os.environ | {"PYTHONPATH": str(site.root)})
    assert counts(done) == {("A",): 2}


def test_earlier_results_are_left_alone(site):
    store(site, [[("key0", "a")]])
    (site.root / "out/3").mkdir(parents=True)
    (site.root / "out/3/mine").write_text("precious")
    assert "aggregatedStatistics: out/3 exists" in run(site, PHASES, status=2).stderr
    assert [path.name for path in site.root.glob("out/**/*")] == ["3", "mine"]


def test_a_cut_file_is_reported_and_is_no_success(site):
    store(site, [[("key0", "a")]] * 3)
    part = site.root / "in/part-0"
    part.write_bytes(part.read_bytes()[:-1])
    done = run(site, PHASES, "--output", "json", status=1)
    assert "part-0: the SequenceFile is cut short" in done.stderr
    assert counts(done) == {("a",): 2}
    assert not list(site.root.glob("out/*/_SUCCESS"))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("limit=-1", "job.properties:2: limit is a whole number"),
        ("sort_order=desc", "ASC or DESC"),
        ("partitions_classes=EQUALS", "has 1 items"),
        ("partitions_classes=EQUALS;EQUALS\npartition_classes=EQUALS;REGEX", "contradicts"),
        ("group_key=a", "did you mean group_keys"),
        ("group_keys=${nowhere}", "${nowhere} is not set"),
        ("user_operations=COUNT\nuser_operations_classes=org.example.Count", "Java class"),
        ("allStatistics=in/results", "overlaps the input"),
        ("allStatistics=out\naggregatedStatistics=out/", "overlaps allStatistics"),
    ],
)
def test_mistakes_are_named(site, lines, message):
    store(site, [[("key0", "a")]])
    assert message in run(site, "unfilteredInput=in\n" + lines, status=2).stderr


def test_numbers_are_written_as_java_writes_them():
    numbers = [0, 3, 9_999_999, 10**7, -12_345_678.5, 0.001, 0.00025]
    assert " ".join(map(java_double, numbers)) == "0.0 3.0 9999999.0 1.0E7 -1.23456785E7 0.001 2.5E-4"
