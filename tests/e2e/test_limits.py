"""Input past a limit of docs/limits.md, through a command that has less memory than the input is long."""

import bz2
import gzip
import json
import lzma
import os
import resource
import shutil
import subprocess
import zlib

import pytest

from tests.installation import append

pytestmark = pytest.mark.timeout(120)

MIB = 1 << 20
MEMORY = 250 * MIB
HUGE_MIB = 260
CRI = b"2027-01-02T03:04:05.000000006Z stdout "
TOO_LARGE = "is over max_record_bytes"


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


# Each of glibc's arenas would reserve 64 MiB of addresses that it never uses.
CAPPED = {"preexec_fn": cap, "env": os.environ | {"MALLOC_ARENA_MAX": "1"}}


@pytest.fixture(autouse=True)
def free_the_disk(site):
    yield
    site.close()
    shutil.rmtree(site.state, ignore_errors=True)


def docker(text, more=b""):
    return b'{"log":"%b","stream":"stdout","time":"2027-01-02T03:04:05Z"%b}\n' % (text, more)


def bomb(before, piece, after, compress=gzip.compress):
    """`piece` over and over for HUGE_MIB, in members of about 1 MiB."""
    return compress(before) + compress(piece * (MIB // len(piece) + 1)) * HUGE_MIB + compress(after)


def assert_one_huge_letter(site):
    [letter] = site.dead_letters()
    assert TOO_LARGE in letter["reason"]
    assert letter["bytes"] > MEMORY


HUGE_RECORDS = {
    "line": ({}, b"before\n", b"x", b"\nafter\n"),
    "multiline": (
        {"multiline": {"start": r"^\S"}},
        b"before\nstart\n",
        b" " + b"x" * 998 + b"\n",
        b"after\n",
    ),
    "cri line": ({"format": "cri"}, CRI + b"F before\n" + CRI + b"F ", b"x", b"\n" + CRI + b"F after\n"),
    "cri fragments": (
        {"format": "cri"},
        CRI + b"F before\n",
        CRI + b"P " + b"x" * 16384 + b"\n",
        CRI + b"F end\n" + CRI + b"F after\n",
    ),
    "docker fragments": (
        {"format": "docker"},
        docker(rb"before\n"),
        docker(b"x" * 16384),
        docker(rb"end\n") + docker(rb"after\n"),
    ),
}


@pytest.mark.parametrize("case", HUGE_RECORDS)
def test_a_huge_record_is_a_dead_letter_and_its_neighbours_ship(site, case):
    stream, *content = HUGE_RECORDS[case]
    (site.logs / "a.gz").write_bytes(bomb(*content))
    site.configure(paths=str(site.logs / "a.gz"), fields={"as": "json"}, **stream)
    assert TOO_LARGE in site.once(**CAPPED).stderr
    assert [event["message"] for event in site.events()] == ["before", "after"]
    assert_one_huge_letter(site)


def test_a_hole_inside_a_line_counts_towards_its_size(site):
    append(site.log, b"before\nx")
    os.truncate(site.log, HUGE_MIB * MIB)
    append(site.log, b"x\nafter\n")
    assert TOO_LARGE in site.once(**CAPPED).stderr
    assert site.shipped() == [b"before", b"after"]
    assert_one_huge_letter(site)


@pytest.mark.parametrize("suffix, compress", [("gz", gzip.compress), ("bz2", bz2.compress)])
def test_a_generation_that_is_a_compression_bomb(site, suffix, compress):
    append(site.log, [b"first"])
    site.once()
    (site.logs / f"a.log.1.{suffix}").write_bytes(bomb(b"first\nbefore\n", b"x", b"\nafter\n", compress))
    site.log.unlink()
    append(site.log, [b"live"])
    assert TOO_LARGE in site.once(**CAPPED).stderr
    assert site.shipped() == [b"first", b"before", b"after", b"live"]
    assert_one_huge_letter(site)


def test_an_xz_file_that_asks_for_a_huge_window(site):
    packed = bytearray(lzma.compress(b"line\n"))
    packed[16] = 36  # the block header's dictionary size: 1 GiB
    packed[20:24] = zlib.crc32(packed[12:20]).to_bytes(4, "little")
    (site.logs / "a.xz").write_bytes(packed)
    done = site.tailrace("ship", site.logs / "a.xz", status=1, **CAPPED)
    assert "a.xz" in done.stderr
    assert "Memory usage limit" in done.stderr


def test_a_zstd_file_that_asks_for_a_huge_window(site):
    window_of_1_gib, last_raw_block_of_5 = b"\xa0", b"\x29\0\0"
    (site.logs / "a.zst").write_bytes(
        b"\x28\xb5\x2f\xfd\0" + window_of_1_gib + last_raw_block_of_5 + b"line\n"
    )
    done = site.tailrace("ship", site.logs / "a.zst", status=1, **CAPPED)
    assert "a.zst" in done.stderr
    assert "too much memory" in done.stderr


def test_standard_input_without_a_newline(site):
    (site.root / "input.gz").write_bytes(bomb(b"before\n", b"x", b""))
    with subprocess.Popen(["gzip", "-dc", site.root / "input.gz"], stdout=subprocess.PIPE) as writer:
        done = site.tailrace("ship", "-", "--state-dir", site.state, stdin=writer.stdout, **CAPPED)
    assert done.stdout == b"before\n"
    assert TOO_LARGE in done.stderr
    assert_one_huge_letter(site)


@pytest.mark.parametrize("opening, closing", [(b"[", b"]"), (b'{"a":', b"}")])
def test_json_that_is_nested_too_deeply_ships_as_text(site, opening, closing):
    deep = b'{"message":"m","a":' + opening * 100_000 + b"1" + closing * 100_000 + b"}"
    append(site.log, [b'{"message":"before"}', deep, b'{"message":"after"}'])
    site.configure(format="json")
    site.once(**CAPPED)
    assert [event["message"] for event in site.events()] == ["before", deep.decode(), "after"]


def test_a_docker_line_that_is_nested_too_deeply_ships_as_text(site):
    deep = docker(rb"m\n", b',"attrs":' + b"[" * 100_000 + b"]" * 100_000)
    append(site.log, docker(rb"before\n") + deep + docker(rb"after\n"))
    site.configure(format="docker", fields={"as": "json"})
    site.once(**CAPPED)
    assert [event["message"] for event in site.events()] == ["before", deep.decode().strip(), "after"]


REGEXES = {
    "long": ("(?:ab|cd)" * 200_000, "too large"),
    "repeated": ("(?:(?:(?:ab){1000}){1000}){1000}", "too large"),
    "deep": ("(" * 100_000 + "a" + ")" * 100_000, "too deeply nested"),
}
REGEX_KEYS = {
    "chunker": lambda regex: {"chunkers": {"c": regex}},
    "redact": lambda regex: {"redact": [regex]},
    "multiline": lambda regex: {"multiline": {"start": regex}},
}


@pytest.mark.parametrize("key", REGEX_KEYS)
@pytest.mark.parametrize("case", REGEXES)
def test_a_huge_regex_is_a_configuration_error(site, case, key):
    regex, cause = REGEXES[case]
    site.configure(**REGEX_KEYS[key](regex))
    assert cause in site.once(status=2, **CAPPED).stderr[:200]


def test_a_match_that_would_never_end_is_cut_off(site):
    append(site.log, [b"a" * 100 + b"!", b"a" * 1_000_000 + b"!", b"aaa"])
    site.configure(chunkers={"slow": r"^(?<all>(?:a+)+)$"})
    site.once(**CAPPED)
    assert [event.get("regex_cut_off") or event["all"] for event in site.events()] == [True, True, "aaa"]


def test_stats_leaves_out_a_huge_line_and_deep_json(site):
    deep = b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}\n"
    (site.root / "a.gz").write_bytes(bomb(b'{"a":1}\n' + deep, b"x", b'\n{"a":1}\n'))
    done = site.tailrace("stats", "a.gz", "--by", "a", "--output", "json", "-j", 1, status=1, **CAPPED)
    assert json.loads(done.stdout)["statistics"] == {"count": 2}
    assert "the record is over 1048576" in done.stderr
    assert "recursion depth" in done.stderr


@pytest.mark.parametrize("opening, closing", [("[1.5,", "]"), ('{"b":null,"a":', "}")])
def test_stats_counts_every_value_that_is_shallow_enough_to_read(site, opening, closing):
    """Writing a value takes more of the stack than reading it did."""
    values = [opening * depth + '"x"' + closing * depth for depth in [*range(900, 1000), 50_000]]
    (site.root / "a.jsonl").write_text("".join(f'{{"a":{value}}}\n' for value in values))
    done = site.tailrace("stats", "a.jsonl", "--by", "a", "--output", "json", "-j", 1, status=1, **CAPPED)
    counted = [json.loads(line)["partitions"]["a"] for line in done.stdout.splitlines()]
    assert sorted(counted, key=len) == values[: len(counted)]
    assert counted
    assert f"{len(counted)} records read" in done.stderr
