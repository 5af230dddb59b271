import io
import random
import re
from decimal import Decimal

import pytest

from agent.formats.omniture.columns import to_columns
from agent.formats.omniture.manifest import parse_manifest
from agent.formats.omniture.rows import FeedError, cut_rows, end_of_row, row_texts, split_fields
from agent.formats.omniture.schema import Schema, parse_header, parse_schema
from agent.sources.omniture import delivery


def fields_of(rows, keep=False):
    return split_fields(row_texts(rows, "iso-8859-1", keep_escapes=keep), keep_escapes=keep)


@pytest.mark.parametrize(
    ("data", "rows"),
    [
        (b"a\\\tb", [["a b"]]),
        (b"a\\\nb", [["a b"]]),
        (b"a\\\r\\\nb", [["a b"]]),
        (b"a\\\r\nb", [["a b"]]),
        (b"a\\\\b", [["a\\b"]]),
        (b"a\\\\\tb", [["a\\", "b"]]),
        (b"a\\\\\nb", [["a\\"], ["b"]]),
        (b"\xe9\x85\t\r\nb\t\n", [["\xe9\x85", ""], ["b", ""]]),
    ],
)
def test_escapes(data, rows):
    assert fields_of(cut_rows(data, is_last=True).records) == rows


@pytest.mark.parametrize("seed", range(20))
def test_any_fields_come_back_however_the_reads_cut_them(seed, monkeypatch):
    chance = random.Random(seed)
    rows = [
        ["".join(chance.choices("a\xe9\\\t\n\r", k=chance.randrange(6))) for _ in range(3)] for _ in range(80)
    ]
    lines = ["\t".join(re.sub(r"[\\\t\n\r]", r"\\\g<0>", field) for field in row) for row in rows]
    lines = [(line + ("\r\n" if line.endswith("\r") else "\n")).encode("latin-1") for line in lines]
    data = b"".join(lines)
    monkeypatch.setattr(delivery, "_READ_BYTES", seed + 1)
    spans = list(delivery.Delivery("hits.tsv", lambda name: io.BytesIO(data)).rows("latin-1"))
    assert [row for span in spans for row in fields_of(span.rows, keep=True)] == rows
    offsets = [offset for span in spans for offset in span.offsets]
    assert [data[start:end] for start, end in zip(offsets, [*offsets[1:], None])] == lines
    assert [end_of_row(data[offset:]) for offset in offsets] == [(len(line), True) for line in lines]
    limited = list(delivery.Delivery("hits.tsv", lambda name: io.BytesIO(data)).rows("latin-1", 14))
    assert sum(len(span.rows) if span.oversize is None else span.ends_row for span in limited) == len(rows)


def test_a_bad_row_shifts_nothing():
    schema = Schema({"n": "long", "rate": "decimal", "s": "string"})
    rows = [
        ["1", "", "a"],
        ["2", "x"],
        ["1_0", "1", "b"],
        [str(2**63), "1", "c"],
        ["3", "NaN", "d"],
        [" -4", ".10", ""],
    ]
    columns, faults = to_columns(rows, schema)
    assert columns == {"n": [1, -4], "rate": [None, Decimal("0.10")], "s": ["a", None]}
    assert list(faults) == [1, 2, 3, 4]
    assert to_columns(rows, schema, {"s"}) == ({"s": ["a", None]}, faults)


def test_headers_that_would_hide_a_column_are_refused():
    with pytest.raises(FeedError, match="2 columns are named 'a'"):
        parse_header(b"a\tA\n")


def test_real_files(shared_data):
    folder = shared_data / "omniture"
    rows = fields_of(cut_rows((folder / "hit_data.tsv").read_bytes(), is_last=True).records)
    assert [len(row) for row in rows] == [227] * 120
    assert len(parse_schema((folder / "schema1.json").read_bytes()).types) == 554
    assert [file.rows for file in parse_manifest((folder / "manifest.txt").read_bytes())] == [None, 10, 10]
