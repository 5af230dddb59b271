import os
import re

import pytest

from agent.formats.thrift import encode_frame
from tests.rig import rigs
from tests.thrift_structs import decode_struct

GOOD = encode_frame(b"good\0")
HOST = os.uname().nodename.partition(".")[0].encode()


@pytest.fixture
def make(tmp_path):
    with rigs(tmp_path) as maker:
        yield maker


def shipping(make, data, **settings):
    rig = make(**settings)
    rig.log.write_bytes(data)
    return rig.start().settle()


def text(**options):
    return {"singer": {"log_name": "a.b", "text": options}}


@pytest.mark.parametrize("wait", [1, 60])
def test_a_half_written_frame_heals(make, wait):
    rig = shipping(make, GOOD + GOOD[:13], format="thrift").settle(wait)
    assert (rig.records, rig.lanes["out"].rejects) == ([b"good\0"], [GOOD[:13]] * (wait > 30))
    with rig.log.open("ab") as log:
        log.write(GOOD[13:])
    assert rig.settle(1).records == [b"good\0"] * 2


@pytest.mark.parametrize("size", [2000, 100_000, 3 << 20])
def test_an_oversize_frame_is_one_dead_letter_whatever_it_holds(make, size):
    large = encode_frame(GOOD * (size // len(GOOD)) + b"\n", b"key", 1)
    rig = shipping(make, GOOD + large + GOOD, format="thrift", max_record_bytes=1024)
    assert (rig.records, rig.lanes["out"].rejects) == ([b"good\0"] * 2, [large])


@pytest.mark.parametrize("size", [5000, 50 << 20])
def test_frames_after_a_torn_one_ship(make, size):
    torn = (size + 8).to_bytes(4) + b"\x0b\0\2" + size.to_bytes(4) + b"abc"
    count = 10 if size == 5000 else 100_000
    rig = shipping(make, torn + GOOD * count, format="thrift").settle(31).settle(31)
    assert (rig.records, b"".join(rig.lanes["out"].rejects)) == ([b"good\0"] * count, torn)


def test_a_byte_order_mark_is_damage_in_a_thrift_log(make):
    rig = shipping(make, b"\xff\xfe" + GOOD, format="thrift")
    assert (rig.records, rig.lanes["out"].rejects) == ([b"good\0"], [b"\xff\xfe"])


def test_a_replay_sends_frames_and_keeps_damage(site):
    site.configure(format="thrift", max_record_bytes=1024)
    site.log.write_bytes(encode_frame(b"x" * 2000, b"key"))
    site.once()
    with site.log.open("ab") as log:
        log.write(b"junk" + encode_frame(b"wrong", checksum=1) + GOOD)
    site.once()
    site.configure(format="thrift")
    site.tailrace("dead-letters", "replay", "-c", site.config, status=1)
    assert site.shipped() == [b"good\0", b"x" * 2000]
    assert len(site.dead_letters()) == 2


def test_singer_text_is_filtered_transformed_and_grouped(make):
    transform = {"regex": r"n=(\d)(x)?", "format": "[$0|$1$2]"}
    options = text(filter="a.*", transform=transform, messages_per_record=2, trim_newline=True)
    rig = shipping(make, b"a1\r\nba\na n=7\na3\nahalf", **options).settle(31)
    assert rig.records == [b"a1\r\n[n=7|7]", b"a3", b"ahalf"]


def test_a_text_message_names_its_host_and_file(make):
    options = text(text_message=True, prepend_timestamp=True, prepend_hostname=True, delimiter="|", zone="z")
    rig = shipping(make, b"x\n", multiline={"start": "^A"}, **options).settle(2)
    with rig.log.open("ab") as log:
        log.write(b"A\xff\n b\nA\n")
    fields = decode_struct(rig.settle().records[1])
    assert re.fullmatch(rb"\d{13}\|%s\|A\xef\xbf\xbd\n b\n" % re.escape(HOST), *fields.pop(1))
    assert fields == {2: HOST, 3: bytes(rig.log), 5: b"z"}


def test_a_format_can_be_a_plug_in(make):
    assert shipping(make, b"a\nb\n", format="agent.formats.lines:Lines").records == [b"a", b"b"]


def test_a_plug_in_that_is_no_framer_is_refused(site):
    site.configure(format="builtins:object")
    assert "lacks is_text" in site.once(status=2).stderr
