"""Seeded mutations of good input. A parser gives a valid answer or its own error, and nothing else."""

import gzip
import io
import json
import os
import random
import tarfile
import tracemalloc
import zipfile
from contextlib import suppress
from datetime import datetime

import pytest

from agent.archive.omniture import read_feed
from agent.archive.reading import read_boom
from agent.archive.stats.formula import parse_formula
from agent.archive.stats.question import parse_where
from agent.config.load import build_config
from agent.config.properties import read_commons_properties, read_java_properties
from agent.daemon.plan import Plan
from agent.formats.boom import writer
from agent.formats.boom.reader import BoomError
from agent.formats.coansys import InputEntry, MessageError, decode_entry
from agent.formats.omniture.manifest import parse_manifest
from agent.formats.omniture.rows import FeedError
from agent.formats.omniture.schema import parse_header, parse_schema
from agent.formats.sequencefile import SequenceFileError, read_values, write_records
from agent.formats.syslog import Syslog
from agent.formats.timestamps import TimeParser
from agent.formats.varints import varint
from agent.model import ConfigError
from tests.boom_files import KABOOM, MESSAGE, MS, record, write_boom
from tests.installation import append
from tests.rig import rigs

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1500"))
NOW = 1_800_000_000.0
NASTY = [
    *(bytes([byte]) for byte in b"\0\t\r\n \\\"'<>[](){}$:=,.-+#!0919\x1d\x1e\x1f\xff"),
    *(
        text.encode()
        for text in ("٣", "²", "é", "\u2028", "9" * 30, "\\u", "\\ud800", "60", "24", "0000", "${", "(" * 300)
    ),
]


HUGE = [b"\xff" * 9 + b"\x01", b"\xfe\xff\xff\xff\x07", b"\x7f\xff\xff\xff", b"\x80" * 12, b"\x01", b"\x88"]


def mutations(*seeds, pieces=NASTY):
    chance = random.Random(1)
    for _ in range(ROUNDS):
        data = bytearray(chance.choice(seeds))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data) + 1)
            data[at : at + chance.choice([0, 1, 1, 2, 4])] = chance.choice([b"", *pieces])
        yield bytes(data)


def texts(*seeds):
    return [data.decode(errors="replace") for data in mutations(*seeds)]


@pytest.mark.parametrize("layout", [None, "%d.%m.%y %I:%M:%S.%f %p %z", "epoch", "epoch_ms"])
def test_timestamps(layout):
    samples = texts(
        b"2027-01-02T03:04:05.678+01:00",
        b"2027-03-28 01:30:00,123",
        b"Feb 29 23:59:60",
        b"1800000000.5",
        b"10/Oct/2026:13:55:36 -0700",
        b"1800000000123",
        b"02.01.27 03:04:05.6 PM +0100",
        b"Wed Oct 11 14:32:52.1 2026",
    )
    parser = TimeParser(layout, "Europe/London")
    together = parser.to_rfc3339(samples, NOW)
    assert together == [TimeParser(layout, "Europe/London").to_rfc3339([text], NOW)[0] for text in samples]
    assert any(together)
    assert all(datetime.fromisoformat(stamp).tzinfo for stamp in together if stamp)


LINES = {
    "syslog": [
        b"<13>Jan  2 03:04:05 host app[1]: hi",
        b'<165>1 2027-01-02T03:04:05.1Z h a 1 id [x@1 k="v"] hi',
    ],
    "json": [b'{"message":"a=1","n":1.5,"o":{"k":["\\u00e9"]},"timestamp":"x"}'],
    "cri": [b"2027-01-02T03:04:05.123456789Z stdout F a=1", b"2027-01-02T03:04:05Z stderr P half"],
    "docker": [b'{"log":"a=1\\n","stream":"stdout","time":"2027-01-02T03:04:05.1Z"}'],
    "omniture": [b"a=1\tb\\\tc\t\\\\\td\\\ne"],
    "text": [b'a=1 b="x y" timestamp=2027-01-02T03:04:05Z'],
}


@pytest.mark.parametrize("name", LINES)
def test_damaged_lines_become_valid_events(name, tmp_path):
    settings = {
        "format": name,
        "redact": r"\d{20}",
        "chunkers": {"pairs": {"preset": "logfmt", "types": {"a": "int"}}},
    }
    sink = {"type": "file", "path": "/out", "sort_keys": True}
    stream = Plan(
        build_config({"sinks": {"out": sink}, "streams": {"app": settings | {"paths": "x", "sinks": "out"}}})
    )
    events = []
    with rigs(tmp_path) as make:
        rig = make(**settings)
        append(rig.log, list(mutations(*LINES[name])))
        deliver = rig.deliver

        def process(batch, position, receipts):
            events.extend(stream.streams["app"].processor.process(batch, ["out"])["out"].payloads)
            deliver(batch, position, receipts)

        rig.deliver = process
        rig.start().settle().settle(60)
    assert len(events) > ROUNDS / 3
    assert all(b"\n" not in event and isinstance(json.loads(event), dict) for event in events)


def accepted(parse, samples, error):
    count = 0
    for sample in samples:
        with suppress(error):
            parse(sample)
            count += 1
    return count


def test_formulas():
    samples = texts(b"not a or (b and not (a or b))")
    assert 0 < accepted(lambda text: parse_formula(text, ["a", "b"]), samples, ConfigError) < ROUNDS


@pytest.mark.parametrize("read", [read_java_properties, read_commons_properties])
def test_properties(read, tmp_path):
    def parse(data):
        (tmp_path / "file").write_bytes(data)
        read(str(tmp_path / "file"))

    samples = mutations(b"# note\na.b = x, y\\\n  z\nc:\\u00e9 ${a.b}\nd\\ e f\n")
    assert 0 < accepted(parse, samples, ConfigError) < ROUNDS


@pytest.mark.parametrize(
    ("parse", "seed"),
    [
        (parse_schema, b'{"columnHeaders":"a\tb","columnHeaderDelimiter":"\\\\t","longColumns":["a"]}'),
        (parse_header, b"a\tb\tvisid_high\n"),
        (
            parse_manifest,
            b"Datafeed-Manifest-Version: 1.0\nLookup-Files: 0\nData-Files: 1\nTotal-Records: 2\n\n"
            b"Data-File: a.gz\nMD5-Digest: " + b"a" * 32 + b"\nFile-Size: 10\nRecord-Count: 2\n",
        ),
    ],
    ids=["schema", "header", "manifest"],
)
def test_the_files_beside_a_feed(parse, seed):
    assert accepted(parse, mutations(seed), FeedError) > 0


def test_a_priority_in_other_digits_is_no_priority():
    line = "<٣3>Jan  2 03:04:05 host app[1]: hi"
    assert Syslog(TimeParser(None, "UTC")).parse([line], NOW)["message"] == [line]


def test_conditions():
    samples = texts(b"not a~^(x|y)$ or (b>=1.5 and c!='d e') and EQFILTER(f,g)")
    assert 0 < accepted(parse_where, samples, ConfigError) < ROUNDS


def reading(path, read):
    def parse(data):
        path.write_bytes(data)
        list(read(str(path)))

    return parse


def feed(path):
    return read_feed(path, problems=lambda where, cause: None)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(out := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return out.getvalue()


def tar_header(name, size=0, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf()


@pytest.mark.parametrize("fields", [KABOOM, [MESSAGE, MS]])
def test_boom_files(fields, tmp_path):
    write_boom(
        path := tmp_path / "a.bm", [record(n, "one", "x" * 70, ms=900) for n in range(4)], fields, "null"
    )
    samples = mutations(path.read_bytes(), pieces=NASTY + HUGE * 4)
    assert 0 < accepted(reading(path, read_boom), samples, BoomError) < ROUNDS


def test_sequence_files():
    def parse(data):
        list(map(decode_entry, read_values(io.BytesIO(data).read)))

    seed = b"".join(write_records([("k", InputEntry("l", [("a", "b" * 130)]).encode())] * 3, b"s" * 16))
    assert (
        0
        < accepted(parse, mutations(seed, pieces=NASTY + HUGE * 4), (SequenceFileError, MessageError))
        < ROUNDS
    )


def test_deliveries(tmp_path):
    rows = b"a\tb\\\nc\n"
    tar = tar_header("é/hit_data.tsv", len(rows)) + rows.ljust(1536, b"\0")
    seeds = tar, gzip.compress(tar, mtime=0), zipped({"é/hit_data.tsv": rows, "column_headers.tsv": "x\ty"})
    samples = mutations(*seeds, pieces=NASTY + HUGE)
    assert 0 < accepted(reading(tmp_path / "feed", feed), samples, FeedError) < ROUNDS


def boom_block(records, count):
    return writer.header(b"s" * 16) + writer.block(records, count, b"s" * 16)


EXCESSES = {
    "more than 1048576 lines": lambda: boom_block(b"\0\0\0" + varint(2 << 20) + bytes(1 + (6 << 20)), 1),
    "more than 1048576 records": lambda: boom_block(bytes(8 << 20), 2 << 20),
    "is over 16KiB": lambda: tar_header("x", 1 << 30, tarfile.XHDTYPE),
    "more than 10000 files": lambda: tar_header("x") * 10_001,
    "damaged": lambda: tar_header("x", 0, tarfile.XHDTYPE) * 2000,
    "not compressed with deflate": lambda: zipped({"hit_data.tsv": "a"}, zipfile.ZIP_BZIP2),
    "no hit_data.tsv": lambda: zipped({"": "a file without a name"}),
    "more than 10000 columns": lambda: zipped({"column_headers.tsv": b"ab\t" * (1 << 20)}),
}


@pytest.mark.parametrize("cause", EXCESSES)
def test_input_past_a_limit_is_refused_in_little_memory(cause, tmp_path):
    data = EXCESSES[cause]()
    parse = reading(tmp_path / "file", read_boom if data.startswith(b"Obj") else feed)
    tracemalloc.start()
    try:
        with pytest.raises((BoomError, FeedError), match=cause):
            parse(data)
        assert tracemalloc.get_traced_memory()[1] < 80 << 20
    finally:
        tracemalloc.stop()


def test_a_delimiter_that_overflows_the_regex_compiler():
    with pytest.raises(FeedError, match="not a schema"):
        parse_schema(b'{"columnHeaders":"a","columnHeaderDelimiter":"a{99999999999999999999}"}')
