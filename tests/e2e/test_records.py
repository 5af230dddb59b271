"""Record boundaries and encodings, across writes and restarts."""

import codecs
import re
from pathlib import Path

import pytest

from tests.installation import append, numbered
from tests.waiting import wait_until

TRACE = b"2027 failed\n\tat a\n\tat b\n\tat c\n\tat d"


def to_json(site, **stream):
    site.configure({"out": {"type": "file", "path": str(site.out), "encoding": "json"}}, **stream)


def messages(site, count):
    wait_until(lambda: len(site.shipped()) >= count, what=f"{count} events")
    return [event["message"] for event in site.events()]


def test_f20_a_half_line_survives_a_restart(site):
    append(site.log, b"one\ntw")
    daemon = site.start()
    site.expect([b"one"])
    daemon.stop()
    append(site.log, b"o\n")
    site.start()
    site.expect([b"one", b"two"])


def test_a_half_line_that_shipped_is_repeated_only_if_it_grows(site):
    site.configure(partial_line_timeout="100ms")
    append(site.log, b"hal")
    daemon = site.start()
    site.expect([b"hal"])
    daemon.stop()
    site.once()
    append(site.log, b"f\n")
    site.once()
    assert site.shipped() == [b"hal", b"half"]


def test_f22_a_huge_line_is_a_dead_letter_in_bounded_memory(site):
    huge = b"0123456789" * 10_000_000
    append(site.log, [b"before", huge, b"after"])
    daemon = site.start()
    site.expect([b"before", b"after"], timeout=60)
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{daemon.process.pid}/status").read_text())
    assert int(peak[1]) < 64_000
    [letter] = site.dead_letters()
    assert (letter["file"], letter["offset"], letter["bytes"]) == (str(site.log), 7, len(huge))
    [stored] = (site.state / "dead-letters").iterdir()
    assert stored.read_bytes().split(b"\n")[2] == huge


def test_f23_f24_the_last_multiline_record_ships_after_its_timeout_and_only_once(site):
    to_json(site, multiline={"start": r"^\d{4}", "timeout": "100ms"})
    append(site.log, [TRACE])
    daemon = site.start()
    assert messages(site, 1) == [TRACE.decode()]
    daemon.stop()
    site.once()
    assert len(site.shipped()) == 1


def test_f24_a_kill_before_the_timeout_loses_no_part_of_the_record(site):
    to_json(site, multiline={"start": r"^\d{4}", "timeout": "1h"})
    append(site.log, [b"2027 first", TRACE])
    daemon = site.start()
    assert messages(site, 1) == ["2027 first"]
    daemon.kill()
    site.once()
    assert list(dict.fromkeys(messages(site, 2))) == ["2027 first", TRACE.decode()]


def test_f26_each_file_loses_its_bom(site):
    site.configure(chunkers={"first": {"regex": r"^(?<word>\w+)"}})
    append(site.log, codecs.BOM_UTF8 + b"one\n")
    site.once()
    append(site.log, b"two\n")
    site.log.rename(f"{site.log}.1")
    append(site.log, codecs.BOM_UTF8 + b"three\n")
    site.once()
    assert [(event["message"], event["word"]) for event in site.events()] == [
        (w, w) for w in ("one", "two", "three")
    ]


def test_f27_utf16_keeps_its_byte_order_across_odd_writes_and_a_restart(site):
    site.configure(charset="utf-16")
    second = "two\n".encode("utf-16-be")
    append(site.log, codecs.BOM_UTF16_BE + "one\n".encode("utf-16-be") + second[:3])
    daemon = site.start()
    site.expect([b"one"])
    append(site.log, second[3:])
    site.expect([b"one", b"two"])
    daemon.stop()
    append(site.log, "\u010a\u0100\u0a05\n".encode("utf-16-be"))
    site.once()
    assert site.shipped() == [b"one", b"two", "\u010a\u0100\u0a05".encode()]


def test_a_single_byte_charset_becomes_utf8(site):
    append(site.log, "café €\n".encode("cp1252"))
    assert site.tailrace("ship", site.log, "--charset", "windows-1252").stdout == "café €\n".encode()


def test_f28_cr_and_lf_in_separate_writes_leave_no_cr_and_no_empty_record(site):
    site.configure(chunkers={"took": {"regex": r"took (?<ms>.*)$"}})
    append(site.log, b"took 1\r\ntook 2\r")
    site.start()
    messages(site, 1)
    append(site.log, b"\ntook 3\r\n")
    messages(site, 3)
    assert [event["ms"] for event in site.events()] == ["1", "2", "3"]


def test_f29_an_invalid_byte_keeps_its_tail_and_a_split_character_stays_whole(site):
    to_json(site)
    append(site.log, b"a\xe1 tail\nsnow \xe2\x98")
    daemon = site.start()
    messages(site, 1)
    append(site.log, b"\x83\n\xe1\n")
    assert messages(site, 3) == ["a\ufffd tail", "snow ☃", "\ufffd"]
    assert daemon.log.count("charset") == 1


def test_an_oversize_line_on_standard_input_spares_its_neighbours(site):
    content = b"\n".join([*numbered(0, 3), b"x" * 3_000_000, *numbered(3, 6)])
    done = site.tailrace("ship", "-", input=content, status=1, env={"TMPDIR": str(site.root)})
    assert done.stdout.splitlines() == numbered(0, 6)
    assert Path(done.stderr.split()[-1]).read_bytes().split(b"\n")[2] == b"x" * 3_000_000


@pytest.mark.parametrize("path", ["logs/a.log", "-"])
@pytest.mark.parametrize(
    ("text", "status", "warnings"),
    [(b"one\rtwo\r", 0, 1), (b"one\r" * 300_000, 1, 1), (b"1%\r2%\r\nnext\rhalf", 0, 0), (b"one\r", 0, 0)],
    ids=["small", "over the limit", "progress", "half a CRLF"],
)
def test_lines_that_end_in_cr_alone_are_named_as_the_cause(site, path, text, status, warnings):
    site.log.write_bytes(text)
    done = site.tailrace("ship", path, input=text, status=status)
    assert done.stderr.count("CR alone") == warnings
