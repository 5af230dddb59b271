import csv
import json
import re

import pcre2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.chunkers.processor import Shape
from agent.chunkers.redaction import Redactor
from agent.config.load import build_config
from agent.daemon.plan import Plan
from agent.formats.patterns import Pattern
from agent.model import Batch, ConfigError, Origin

SINKS = {name: {"type": "file", "path": f"/{name}"} for name in ("a", "b")}
SINKS["raw"] = {"type": "file", "path": "/raw", "encoding": "raw"}
NOW = 1_800_000_000.0


def compile_stream(**stream):
    stream = {"paths": "/logs/*", "sinks": "a"} | stream
    return Plan(build_config({"sinks": SINKS, "streams": {"app": stream}})).streams["app"]


def process(stream, lines, first_offset=0):
    records = [line if isinstance(line, bytes) else line.encode() for line in lines]
    offsets = list(range(first_offset, first_offset + len(records)))
    return stream.processor.process(
        Batch(Origin("app", "id", "/f"), 0, 0, records, offsets.copy, NOW), stream.lanes
    )


def no_repeats(pairs):
    assert len(dict(pairs)) == len(pairs), pairs
    return dict(pairs)


def events(lines, **settings):
    payloads = process(compile_stream(**{"default_fields": False} | settings), lines)["a"].payloads
    return [json.loads(payload, object_pairs_hook=no_repeats) for payload in payloads]


def test_captures_win_over_defaults_unless_they_took_no_part():
    chunkers = {"c": r"^(?:(?<timestamp>\S+Z) )?(?:at (?<file>\S+) )?say (?<message>\w+)?"}
    first, second = events(
        ["2020-01-02T03:04:05Z at x say hi", "say "], chunkers=chunkers, default_fields=True
    )
    assert (first["timestamp"], first["file"], first["message"]) == ("2020-01-02T03:04:05Z", "x", "hi")
    assert (second["timestamp"], second["file"], second["message"]) == (
        "2027-01-15T08:00:00.000Z",
        "/f",
        "say ",
    )


def test_typed_captures_and_those_that_do_not_convert():
    chunker = {"regex": r"(?<n>\S+) (?<x>\S+) (?<ok>\S+)", "types": {"n": "int", "x": "float", "ok": "bool"}}
    got = events(["-7 1e3 Yes", "1_0 nan maybe", f"{2**63} .5 0"], chunkers={"c": chunker})
    assert [{key: event[key] for key in list(event)[1:]} for event in got] == [
        {"n": -7, "x": 1000.0, "ok": True},
        {"n_text": "1_0", "x_text": "nan", "ok_text": "maybe"},
        {"n_text": str(2**63), "x": 0.5, "ok": False},
    ]


def test_a_timestamp_is_read_in_its_format_and_zone():
    chunker = {
        "regex": r"\[(?<timestamp>.*)\]",
        "timestamp": {"format": "%d.%m.%Y %H:%M", "zone": "Europe/Berlin"},
    }
    good, bad = events(["[01.07.2026 12:00]", "[soon]"], chunkers={"c": chunker})
    assert good["timestamp"] in ("2026-07-01T12:00:00+02:00", "2026-07-01T10:00:00Z")
    assert bad == {"message": "[soon]", "timestamp_text": "soon"}


def test_json_keeps_its_own_fields_and_gains_only_what_it_lacks():
    lines = [
        '{"message":"u=ann","user":1.10,"file":null}',
        ' {"message":"u=bob"} ',
        "{ }",
        '{"message":5}',
        "",
        "[1]",
        '{"a',
    ]
    stream = compile_stream(format="json", chunkers={"c": r"u=(?<user>\w+)"}, fields={"env": "prod"})
    payloads = process(stream, lines)["a"].payloads
    got = [json.loads(payload, object_pairs_hook=no_repeats) for payload in payloads]
    assert all(event.pop("timestamp") and event.pop("source_host") and event.pop("env") for event in got)
    assert got == [
        {"message": "u=ann", "user": 1.1, "file": None, "chunker": "c"},
        {"message": "u=bob", "user": "bob", "file": "/f", "chunker": "c"},
        {"file": "/f"},
        {"message": 5, "file": "/f"},
        {"message": "[1]", "file": "/f"},
        {"message": '{"a', "file": "/f"},
    ]
    assert b"1.10" in payloads[0]
    assert stream.processor.counts["malformed"] == 2


def test_json_with_bad_bytes_or_deep_nesting_still_gives_valid_json():
    deep = '{"a":' * 100_000
    assert events([b'{"k":"\xff"}', deep], format="json") == [{"k": "\ufffd"}, {"message": deep}]


def test_a_job_that_is_not_json_is_a_dead_letter_and_layout_is_removed():
    stream = compile_stream(paths=[], beanstalk={}, default_fields=False, trim_message=True)
    parcel = process(stream, ['{\n"a": 1\n}', "oops", '{"message":"  hi"}'])["a"]
    assert parcel.payloads == [b'{ "a": 1 }', b'{"message":"hi"}']
    assert [(reject.offset, reject.body.read()) for reject in parcel.rejects] == [(1, b"oops")]


def test_filters_are_exact_and_a_missing_field_fails_them():
    chunkers = {
        "ssh": {"regex": "(?<ssh>x)", "programs": "sshd", "severities": ["err", "crit"]},
        "any": "(?<any>x)",
    }
    lines = [
        f"<{priority}>Jan  2 03:04:05 h {program}[1]: x"
        for priority, program in [(3, "sshd"), (6, "sshd"), (3, "SSHD")]
    ]
    assert ["ssh" in event for event in events([*lines, "x"], format="syslog", chunkers=chunkers)] == [
        True
    ] + [False] * 3


def test_a_chunkers_sinks_replace_the_streams():
    chunkers = {
        "moved": {"regex": "^m", "sinks": {"b": {"path": "/other"}, "raw": None}},
        "dropped": {"regex": "^d", "sinks": []},
        "stays": "^s",
    }
    parcels = process(compile_stream(chunkers=chunkers), ["s1", "m1", "d1", "none", "m2"])
    assert {lane: list(parcel.rows) for lane, parcel in parcels.items()} == {
        "a": [0, 3],
        "b{path=/other}": [1, 4],
        "raw": [1, 4],
    }
    assert parcels["raw"].payloads == [b"m1", b"m2"]


def test_hit_order_moves_the_busiest_chunker_first_after_a_hundred_records():
    got = events(
        ["ab"] + ["b"] * 99 + ["ab"], chunkers={"a": "(?<a>a)", "b": "(?<b>b)"}, chunker_order="hits"
    )
    assert ("a" in got[0], "b" in got[100]) == (True, True)
    with pytest.raises(ConfigError, match="read again"):
        compile_stream(chunkers={"a": {"regex": "a", "sinks": "b"}}, chunker_order="hits")


def test_keep_and_drop():
    parcel = process(compile_stream(keep=["a", "b"], drop="^x"), ["a", "c", "xb", "b"])["a"]
    assert (parcel.payloads, parcel.batch.offsets(), parcel.batch.filtered) == ([b"a", b"b"], [0, 3], 2)


def test_sampling_is_repeatable_however_the_file_is_cut():
    stream, lines = compile_stream(sample="10%"), ["the same line"] * 10_000
    whole = process(stream, lines)["a"].batch.offsets()
    parts = [process(stream, lines[:5000], start)["a"].batch.offsets() for start in (0, 5000)]
    assert whole == parts[0] + parts[1]
    assert 900 < len(whole) < 1100


def test_redaction_reaches_raw_sinks_captures_and_escaped_json():
    rules = [r"\w+@\w+", {"regex": r"pass=\K\S+", "replacement": "$1:}"}]
    stream = compile_stream(redact=rules, chunkers={"c": "(?<all>.*)"}, sinks=["a", "raw"])
    parcels = process(stream, ["to a@b and c@d pass=x", b"\xff fine"])
    assert parcels["raw"].payloads == [b"to [REDACTED] and [REDACTED] pass=$1:}", b"\xff fine"]
    assert b"@" not in b"".join(parcels["a"].payloads)
    assert events([r'{"to":"a\u0040b"}'], format="json", redact=rules) == [{"to": "[REDACTED]"}]


def test_redaction_fails_closed():
    assert process(compile_stream(redact=r"(a+)+\d"), ["a" * 60 + " secret", "b"])["a"].payloads == [
        b"[REDACTED]",
        b"b",
    ]


@given(
    st.sampled_from(
        [r"\s+", "^a", "a$", r"[^a]+", r"(?<=a)b", r"a\Kb+", r"\bb", ".*b", r"(a)\1", "a|^b", r"(?<n>b)."]
    ),
    st.lists(st.text("ab é\n\x1e", max_size=8), min_size=1, max_size=8),
)
def test_redacting_a_batch_equals_redacting_each_record(source, texts):
    assert Redactor(Pattern(source), "#").redact(texts) == [pcre2.sub(source, "#", text) for text in texts]


def test_logfmt_pairs_become_typed_fields():
    chunker = {"preset": "logfmt", "types": {"ms": "int"}}
    assert events(['level=info msg="a b" ms=5', "a=1 b=2", "plain"], chunkers={"c": chunker}) == [
        {"message": 'level=info msg="a b" ms=5', "level": "info", "msg": "a b", "ms": 5},
        {"message": "a=1 b=2", "a": "1", "b": "2"},
        {"message": "plain"},
    ]


@pytest.mark.parametrize(
    ("chunker", "message"),
    [
        ("a(", "chunkers.c.regex: missing closing parenthesis at position 2"),
        ({"regex": "(?<ms>a)", "types": {"mss": "int"}}, "did you mean 'ms'"),
        ({"preset": "nginx"}, "did you mean 'nginx_"),
        ({"regex": "a", "sinks": {"b": {"pth": "x"}}}, "did you mean 'path'"),
    ],
)
def test_mistakes_name_the_chunker(chunker, message):
    with pytest.raises(ConfigError, match=message):
        compile_stream(chunkers={"c": chunker})


def test_loghub_templates_match_as_each_regex_in_turn_does(shared_data):
    sources, lines = [], []
    for log in sorted((shared_data / "loghub").glob("*.log")):
        lines += log.read_text().splitlines()
        with open(f"{log}_templates.csv") as templates:
            for row in csv.DictReader(templates):
                first, *rest = map(re.escape, row["EventTemplate"].split("<*>"))
                sources.append(first + "".join(f"(?P<f{n}>.*?){text}" for n, text in enumerate(rest)) + "$")
    compiled = list(map(re.compile, sources))
    got = events(lines, chunkers={str(n): source for n, source in enumerate(sources)}, default_fields=True)
    assert sum("chunker" in event for event in got) > 7000
    for line, event in zip(lines, got, strict=True):
        number, match = next(
            ((str(n), m) for n, p in enumerate(compiled) if (m := p.search(line))), (None, None)
        )
        assert event.get("chunker") == number
        assert {key: value for key, value in event.items() if key[1:].isdigit()} == (
            match.groupdict() if match else {}
        )


@pytest.mark.parametrize(
    "neighbour", ['"bob"', r'"Jos\u00e9"', r'"\ud83d\ude00 \ud800 \\u0041"', r'"\/", "n": NaN']
)
def test_escapes_elsewhere_in_a_json_line_do_not_hide_a_secret(neighbour):
    stream = compile_stream(format="json", redact=r'"password": "\K[^"]*', sinks="raw")
    [payload] = process(stream, [f'{{"user": {neighbour}, "password": "hunter2"}}'])["raw"].payloads
    assert payload.endswith(b'"password": "[REDACTED]"}')


def test_keep_does_not_depend_on_whether_a_neighbour_is_redacted():
    stream = compile_stream(format="json", redact="secret", keep=r"u00e9", sinks="raw")
    line = rb'{"u": "\u00e9"}'
    assert process(stream, [line, '{"a": "secret"}'])["raw"].payloads == [line]


def test_sorted_keys_leave_alone_what_cannot_be_decoded():
    huge = b'{"b":1,"a":' + b"9" * 5000 + b"}"
    stream = compile_stream(format="json", default_fields=False, sinks={"a": {"sort_keys": True}})
    [parcel] = process(stream, ['{"b":1.10,"a":2}', huge]).values()
    assert parcel.payloads == [b'{"a":2,"b":1.10}', huge]


def test_lines_that_are_not_json_are_warned_of_once(caplog):
    stream = compile_stream(format="json")
    for lines in ["{}"], ["oops"], ["again"]:
        process(stream, lines)
    assert caplog.messages == ["/f: has lines that are not JSON objects; each ships as a `message`"]


@pytest.mark.parametrize("default_fields", [True, False])
@pytest.mark.parametrize("padding", ["", 'é"' * 1000], ids=["short", "long"])
def test_spliced_events_and_fields_equal_those_made_by_column(default_fields, padding):
    def made(chunkers):
        stream = compile_stream(chunkers=chunkers, default_fields=default_fields, fields={"dc": 1})
        wanted = "chunker", "dc", "timestamp", "file", "regex_cut_off", "message", "other"
        stream.processor.shapes["a"] = Shape("json", wanted)
        lines = [f'user=a"b {padding}'.encode(), b"none \xff\t\x7f", b"", b"a" * 50 + b"!", b"bare"]
        parcel = process(stream, lines)["a"]
        return [json.loads(event, object_pairs_hook=no_repeats) for event in parcel.payloads], parcel.fields

    plain = {"user": r"user=(?<user>\S+) (?<rest>.+)?", "slow": "^(?<all>(?:a+)+)$", "bare": "^bare"}
    spliced = made(plain)
    assert spliced == made(plain | {"typed": {"regex": "never (?<n>.)", "types": {"n": "int"}}})
    assert spliced[0][0]["user"] == 'a"b'
    assert spliced[1]["message"] == [event["message"] for event in spliced[0]]
    assert spliced[1]["regex_cut_off"] == [None, None, None, True, None]


def test_a_field_named_as_one_of_the_events_own_is_not_repeated():
    got = events(["x", "y"], chunkers={"c": "x"}, default_fields=True, fields={"message": 1, "chunker": "-"})
    assert [(event["message"], event["chunker"]) for event in got] == [("x", "c"), ("y", "-")]
