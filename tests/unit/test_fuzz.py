"""Seeded mutations of good input. A parser gives a valid answer or its own error, and nothing else."""

import json
import os
import random
from contextlib import suppress
from datetime import datetime

import pytest

from agent.archive.stats.formula import parse_formula
from agent.config.load import build_config
from agent.config.properties import read_commons_properties, read_java_properties
from agent.daemon.plan import Plan
from agent.formats.omniture.manifest import parse_manifest
from agent.formats.omniture.rows import FeedError
from agent.formats.omniture.schema import parse_header, parse_schema
from agent.formats.syslog import Syslog
from agent.formats.timestamps import TimeParser
from agent.model import ConfigError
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


def mutations(*seeds):
    chance = random.Random(1)
    for _ in range(ROUNDS):
        data = bytearray(chance.choice(seeds))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data) + 1)
            data[at : at + chance.choice([0, 1, 1, 2, 4])] = chance.choice([b"", *NASTY])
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
