from functools import reduce
from io import BytesIO
from random import Random

import pytest

from agent.archive import scanning
from agent.archive.stats import running
from agent.archive.stats.discovery import find_inputs
from agent.archive.stats.formula import FormulaError, parse_formula
from agent.archive.stats.inputs import Reading
from agent.archive.stats.job import Job, Problems, Records, Row, Step
from agent.archive.stats.lines import JsonLines, blocks_of, frames_of
from agent.archive.stats.partitioners import PARTITIONERS
from agent.archive.stats.question import parse_where
from agent.archive.stats.results import groups_of, leading_rows, rows_of
from agent.archive.stats.tally import Tally, merge, tally_piece
from agent.archive.storage import Entry
from agent.cli.stats_view import as_table

BOOK = {"bookId": "book-03426", "elId": "book-03426", "authorId": "author-571411"}
FILTERS = (
    Step("book", "NONEMPTYFILTER", ("bookId",)),
    Step("book26", "EQFILTER", ("bookId", "book-03426")),
    Step("book27", "EQFILTER", ("bookId", "book-03427")),
    Step("auth1411", "CONTAINSFILTER", ("authorId", "1411")),
    Step("elbook", "TWOFIELDSEQFILTER", ("elId", "bookId")),
    Step("error", "EQFILTER", ("missing", "")),
)
WARSAW = "30", "7", "timezone=Europe/Warsaw", "logsEnd=2014-05-01"


class Listed(list):
    def batches(self, keys, problems):
        yield Records(len(self), {key: [record.get(key) for record in self] for key in keys})


@pytest.mark.parametrize(
    ("formula", "holds"),
    [
        ("", True),
        ("book", True),
        ("book and book26", True),
        ("not book or not book27", True),
        ("(book27 and book26) or book", True),
        ("not book or (auth1411 and elbook)", True),
        ("book and book27", False),
        ("book or book27 and error", True),
        ("not book27 and error", False),
        ("not (not error)", False),
    ],
)
def test_formulas(formula, holds):
    assert tally_piece(Job(FILTERS, formula), Listed([BOOK])).passed == holds


@pytest.mark.parametrize(
    ("formula", "position"),
    [("a or b", 5), ("not not a", 4), ("(a", 2), ("a)", 1), ("a AND a", 2), ("(" * 9999, 51)],
)
def test_a_formula_error_has_its_position(formula, position):
    with pytest.raises(FormulaError) as raised:
        parse_formula(formula, ["a"])
    assert raised.value.position == position


def test_where_takes_quotes_and_brackets_in_values():
    filters, formula = parse_where("not (a~^(x|y)$ or b='1 )') and (c != 2)")
    assert [step.arguments for step in filters] == [("a", "^(x|y)$"), ("b", "1 )"), ("c", "2")]
    assert formula == "not (condition1 or condition2) and condition3"


@pytest.mark.parametrize(
    ("kind", "arguments", "value", "ids"),
    [
        ("DATERANGES", WARSAW, "2014-04-25T00:00:00", {"all", "30 days", "7 days"}),
        ("DATERANGES", WARSAW, "2014-04-24T22:00:00Z", {"all", "30 days", "7 days"}),
        ("DATERANGES", WARSAW, "2015-01-01", {"all", "30 days", "7 days"}),
        ("DATERANGES", WARSAW, "2014-05", {"all", "30 days", "7 days"}),
        ("DATERANGES", WARSAW, "2014-04-24T23:59:59", {"all", "30 days"}),
        ("DATERANGES", WARSAW, "2014-04-02", {"all", "30 days"}),
        ("DATERANGES", WARSAW, "2014-04-01T23:59:59", {"all"}),
        ("DATERANGES", WARSAW, "1396000000", {"all"}),
        ("TIME", ["5m"], "1396000000123", {"2014-03-28T09:45:00Z"}),
        ("TIME", ["1d", "Europe/Warsaw"], "2014-03-30T12:00:00Z", {"2014-03-30T00:00:00+01:00"}),
        ("TIME", ["1h", "Europe/Warsaw"], "2014-10-26T01:30:00Z", {"2014-10-26T02:00:00+01:00"}),
        ("REGEX", [r"a(\d)"], "a1", {"1"}),
        ("REGEX", [r"a(\d)"], "a1b", set()),
        ("REGEX", ["a|ab", "0"], "ab", {"ab"}),
        ("REGEX", ["(a)", "2"], "a", set()),
        ("REGEX", ["(a)?b"], "b", set()),
        ("FIRSTCHARS", ["3"], "ab", {"ab"}),
        ("LASTCHARS", ["2"], "abc", {"bc"}),
    ],
)
def test_partitioners(kind, arguments, value, ids):
    assert set(PARTITIONERS[kind](*arguments).ids(value)) == ids


def test_a_missing_key_is_left_out_and_equal_numbers_of_other_types_stay_apart():
    job = Job(partitions=(Step("k", "EQUALS"),))
    rows = rows_of(job, tally_piece(job, Listed([{"k": 1}, {"k": True}, {"k": "1"}, {}])))
    counts = {row.partition: row.statistics["count"] for row in rows}
    assert counts == {(): 1, (("k", "1"),): 2, (("k", "true"),): 1}


def test_percentiles_are_the_nearest_rank():
    job = Job(statistics=tuple(Step(each, "PERCENTILE", ("n", each)) for each in ("0", "7", "99.5")))
    [row] = rows_of(job, tally_piece(job, Listed({"n": n} for n in range(1, 101))))
    assert row.statistics == {"0": 1, "7": 7, "99.5": 100}


def test_neither_cuts_nor_order_change_the_result():
    random = Random(3)
    steps = [Step(kind, kind, ("n",)) for kind in ("SUM", "MEAN", "MIN", "MAX", "DISTINCT")]
    steps += [Step("p", "PERCENTILE", ("n", "90")), Step("count", "COUNT")]
    job = Job(partitions=(Step("k", "EQUALS"),), statistics=tuple(steps), sort_stat="MAX", limit=3)
    values = [1e40, -1e40, 0.1, 1, 1.0, "x", "y", None]
    records = [{"k": random.randrange(9), "n": random.choice(values)} for _ in range(500)]
    whole = tally_piece(job, Listed(records))
    for size in 1, 7, 200:
        random.shuffle(records)
        parts = [tally_piece(job, Listed(records[at : at + size])) for at in range(0, 500, size)]
        total = reduce(lambda one, other: merge(job, one, other), parts, Tally())
        assert groups_of(job, rows_of(job, total)) == groups_of(job, rows_of(job, whole))
        assert total.problems == whole.problems != Problems()


def test_each_line_is_in_one_piece_wherever_the_cut_falls():
    data = b"a first line\n\nb\n" + b"c" * 30 + b"\nlast"
    for cut in range(11, len(data)):
        found, problems = [], Problems()
        for start, stop in (0, cut), (cut, cut + 3), (cut + 3, None):
            blocks = blocks_of(BytesIO(data), scanning.Piece(Entry("", False, len(data)), start, stop))
            for at, frames in frames_of(blocks, JsonLines(), 20, "f", problems):
                found += zip([at + each for each in frames.starts()], frames.records)
        assert found == [(0, b"a first line\n"), (13, b"\n"), (14, b"b\n"), (47, b"last")]
        assert problems == Problems(1, ["f: at offset 16: the record is over 20 bytes"])


def test_bars_are_in_proportion_and_only_on_a_terminal():
    job = Job(partitions=(Step("k", "EQUALS"),))
    rows = [Row((("k", "a"),), {"count": 4}), Row((("k", "b"),), {"count": 2})]
    assert [line.count("█") for line in "".join(as_table(job, rows, 80)).splitlines()] == [0, 30, 15]
    assert "".join(as_table(job, rows, None)) == "k  count\na      4\nb      2\n"


def test_a_large_input_is_cut_coarsely_and_read_once(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "_SHARES_WANTED", 2)
    (tmp_path / "a").write_bytes(b'{"pad":"%s"}\n' % (b"." * 990) * 14_000)
    files, sizes = find_inputs([str(tmp_path)], Reading()), []
    total = running.tally_files(Job(), files, Reading(), running.on_cores(1), sizes.append)
    assert (total.read, total.problems.count) == (14_000, 0)
    assert sizes == [files[0].size // 2] * 2


@pytest.mark.parametrize("descending", [True, False])
@pytest.mark.parametrize("values", [["a", "b", "c"], ["a", 1, "", None]])
def test_the_leading_rows_are_the_first_of_all_rows(values, descending):
    random = Random(4)
    records = [
        {"z": random.choice(values), "y": random.choice(values), "n": random.choice([1, None])}
        for _ in range(25)
    ]
    partitions, statistics = (
        (Step("z", "EQUALS"), Step("y", "FIRSTCHARS", ("1",))),
        (Step("s", "SUM", ("n",)),),
    )
    job = Job(partitions=partitions, statistics=statistics, sort_stat="s", descending=descending, limit=7)
    tally = tally_piece(job, Listed(records))
    sign = -1 if descending else 1
    expected = sorted(
        rows_of(job, tally), key=lambda row: (sign * (row.statistics["s"] or sign * 99), row.partition)
    )
    assert groups_of(job, leading_rows(job, tally))[0].rows == expected[:7]


def test_times_with_fractions_and_several_ids_beside_another_dimension():
    job = Job(
        partitions=(Step("k", "EQUALS"), Step("t", "DATERANGES", WARSAW), Step("u", "TIME", ("1s",))),
        statistics=(Step("s", "SUM", ("n",)),),
    )
    records = [
        {"k": "a", "t": "2014-04-24T21:59:59.999Z", "u": 1396000000999, "n": 1},
        {"k": "b", "t": "bad", "u": 1396000000000, "n": 2},
        {"k": "c", "t": "2013-01-01T00:00:00.5", "u": 1396000001, "n": 4},
    ]
    rows = rows_of(job, tally_piece(job, Listed(records)))
    assert [(*dict(row.partition).values(), row.statistics["s"]) for row in rows] == [
        ("a", "30 days", "2014-03-28T09:46:40Z", 1),
        ("a", "all", "2014-03-28T09:46:40Z", 1),
        ("c", "all", "2014-03-28T09:46:41Z", 4),
    ]
