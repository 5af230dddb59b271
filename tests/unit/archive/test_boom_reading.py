import json
import random
import re
import tracemalloc

import pytest

from agent.archive import search, sieve, sorting
from agent.archive.matching import Matcher, Terms
from agent.archive.ordering import Schedule
from agent.archive.reading import read_boom
from agent.archive.scanning import Query
from agent.archive.storage import expand
from agent.formats.boom import reader
from agent.formats.boom.reader import BoomError
from tests.boom_files import EVENT_ID, KABOOM, LOGDRIVER, MESSAGE, MS, record, write_boom


@pytest.mark.parametrize("dialect", ["logdriver", "kaboom"])
def test_the_originals_files_give_their_tuples(shared_data, dialect):
    stem = f"{shared_data}/boom/zookeeper400.{dialect}"
    with open(f"{stem}.expected.jsonl") as file:
        expected = [tuple(json.loads(line).values()) for line in file]
    assert [line._replace(message=line.message.decode()) for line in read_boom(f"{stem}.bm")] == expected


EXTRA = {"name": "extra", "type": ["null", {"type": "map", "values": "double"}]}


@pytest.mark.parametrize("codec", ["deflate", "null"])
@pytest.mark.parametrize("fields", [LOGDRIVER, KABOOM, [MESSAGE, EXTRA, EVENT_ID, MS]])
def test_fields_are_found_by_name(tmp_path, fields, codec):
    more = {"eventId": -300} if EVENT_ID in fields else {}
    more |= {"extra": {"a": 1.5}} if EXTRA in fields else {}
    messages = ["", "é" * 32, "x" * 9000]
    millis = [0, 63, 64, 999, -1, 10_000]
    records = [record(5, *messages, created=7, number=9, ms=ms, **more) for ms in millis]
    write_boom(tmp_path / "a.bm", records, fields, codec)
    assert list(read_boom(tmp_path)) == [
        (5000 + ms, message.encode(), more.get("eventId", 0), 7, 9, number)
        for ms in millis
        for number, message in enumerate(messages, 1)
    ]


def test_another_schema_is_refused(tmp_path):
    write_boom(tmp_path / "a.bm", [record(1)], [MS])
    with pytest.raises(BoomError, match="no field message"):
        list(read_boom(tmp_path))


def test_a_block_that_inflates_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_INFLATED_BYTES", 1 << 20)
    write_boom(tmp_path / "a.bm", [record(1, "x" * (16 << 20))])
    tracemalloc.start()
    with pytest.raises(BoomError, match="inflates to over 1 MiB"):
        list(read_boom(tmp_path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20


def test_any_damage_is_a_boom_error_and_every_cut_is_noticed(tmp_path):
    path = tmp_path / "a.bm"
    offsets = write_boom(path, [record(n, "one", "two") for n in range(3)], codec="null")
    whole = path.read_bytes()
    for at in range(1, len(whole)):
        if at not in offsets:
            path.write_bytes(whole[:at])
            with pytest.raises(BoomError, match="ends inside"):
                list(read_boom(path))
        path.write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
        try:
            assert len(list(read_boom(path))) == 6
        except BoomError as error:
            assert "a.bm: at offset" in str(error)


def keys_and_messages(columns):
    keys = columns.timestamps, columns.create_times, columns.block_numbers, columns.line_numbers
    return [b"%r\n" % (row,) for row in zip(*keys, columns.messages)]


@pytest.mark.parametrize("jobs, piece_bytes", [(1, 7), (1, 10**6), (2, 300)])
def test_unsorted_files_come_out_sorted_however_they_are_cut(tmp_path, monkeypatch, jobs, piece_bytes):
    monkeypatch.setattr(search, "PIECE_BYTES", piece_bytes)
    for name, value in {"RUN_BYTES": 3000, "CHUNK_BYTES": 500, "MERGE_WIDTH": 3}.items():
        monkeypatch.setattr(sorting, name, value)
    pick = random.Random(1).randrange
    for file in range(4):
        records = [record(pick(9), f"z{n}", "a", created=pick(3), number=pick(3)) for n in range(30)]
        write_boom(tmp_path / "in" / f"{file}.bm", records)
    schedule = Schedule(expand(f"{tmp_path}/in/*"), "hourly")
    findings = search.search(schedule.shares, Query(), keys_and_messages, str(tmp_path), jobs)
    printed = b"".join(schedule.texts(findings, str(tmp_path))).splitlines()
    rows = sorted((line.timestamp, *line[3:], line.message) for line in read_boom(tmp_path / "in"))
    assert printed == [repr(row).encode() for row in rows]
    assert (len(rows), schedule.total.problems) == (240, [])


def test_an_hour_is_printed_before_the_next_is_scanned(tmp_path):
    for hour, seconds in {0: [5, 1], 1: [3601, 7300], 2: [7200], 3: [10800]}.items():
        write_boom(tmp_path / f"logs/19700101/0{hour}/app/data/a.bm", [record(each, "x") for each in seconds])
    schedule = Schedule(expand(f"{tmp_path}/**/a.bm")[::-1], "hourly")
    findings = search.search(schedule.shares, Query(), keys_and_messages, str(tmp_path), 1)
    printed = [
        (schedule.total.count, int(line[1:].partition(b",")[0]) // 1000)
        for text in schedule.texts(findings, str(tmp_path))
        for line in text.splitlines()
    ]
    assert printed == [(2, 1), (2, 5), (5, 3601), (5, 7200), (5, 7300), (6, 10800)]


@pytest.mark.parametrize("sparse", [0, 64])
def test_matching_and_skipping_agree_with_each_message_alone(monkeypatch, sparse):
    monkeypatch.setattr(sieve, "_SPARSE", sparse)
    chance = random.Random(2)
    regexes = ["ab", "a|bk", "a?b", "(a|b)k", "^a", "b$", "a.b", r"a\.b", "[ab]{2}", "é", "k", "a|", r"(a)\1"]
    for _ in range(600):
        flags = {name: chance.random() < 0.3 for name in Terms.__struct_fields__[1:]}
        terms = Terms(tuple(chance.choices(regexes, k=chance.choice([1, 2, 20]))), **flags)
        texts = ["".join(chance.choices("abkAB.|éÉ\u212a\x1e", k=chance.randrange(4))) for _ in range(5)]
        find = re.fullmatch if terms.whole_line else re.search
        enough, case = all if terms.require_all else any, re.I if terms.ignore_case else 0
        hits = [enough(find(regex, text, case) for regex in terms.regexes) for text in texts]
        expected = [row for row, hit in enumerate(hits) if hit != terms.invert]
        matcher, messages = Matcher(terms), [text.encode() for text in texts]
        assert matcher.select(messages, range(5)) == (expected, 0), (terms, texts)
        assert all(matcher.may_match(messages[row]) for row in expected), (terms, texts)


@pytest.mark.parametrize("regex", ["panic", r"panic \d+", "panic|oops"])
def test_a_block_without_the_literal_is_skipped(regex):
    assert not Matcher(Terms((regex,))).may_match(b"all is well 12")


def test_a_runaway_regex_is_reported_and_other_lines_are_decided():
    assert Matcher(Terms((r"^(\w+\s?)+$",))).select([b"a" * 60 + b"!", b"fine"], range(2)) == ([1], 1)


def test_a_block_that_does_not_inflate_is_passed_over(tmp_path):
    path = tmp_path / "a.bm"
    offsets = write_boom(path, [record(1, "lost"), record(2, "kept")])
    data = bytearray(path.read_bytes())
    data[offsets[0] + 2] = 0xFF
    path.write_bytes(data)
    lines = read_boom(path)
    assert next(lines).message == b"kept"
    with pytest.raises(BoomError, match=f"offset {offsets[0]}: a block does not inflate"):
        next(lines)
