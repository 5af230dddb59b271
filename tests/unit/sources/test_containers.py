import json
from random import Random

import pytest

from tests.rig import rigs, rotate


@pytest.fixture
def make(tmp_path):
    with rigs(tmp_path) as maker:
        yield maker


def line(text, stream="stdout", tag="F", second=0, format="cri"):
    time = f"2025-03-03T10:{second // 60:02}:{second % 60:02}.123456789Z"
    if format == "cri":
        return f"{time} {stream} {tag} {text}\n".encode()
    return json.dumps({"log": text + "\n" * (tag == "F"), "stream": stream, "time": time}).encode() + b"\n"


def add(path, *lines):
    with open(path, "ab") as file:
        file.write(b"".join(lines))


@pytest.mark.parametrize("restart", [False, True])
def test_f33_streams_are_joined_apart(make, restart):
    rig = make(format="cri")
    add(rig.log, line("ab", tag="P"), line("X", "stderr"))
    assert rig.start().settle().records == [b"X"]
    assert next(iter(rig.stream.roster)).record.marks["out"].offset == 0
    if restart:
        rig.restart().settle()
    add(rig.log, line("cd"))
    assert rig.settle().records == [b"X", b"abcd"]


@pytest.mark.parametrize("restart_at", range(4))
def test_f34_a_record_spans_a_rotation(make, restart_at):
    rig = make(format="cri", lanes=("out", "slow"))
    add(rig.log, line("first"))
    rig.start().lanes["slow"].stalled = True
    rig.settle()
    add(rig.log, line("ab", tag="P"))
    steps = [
        lambda: rotate(rig.log),
        lambda: add(rig.log, line("cd", tag="P")),
        lambda: add(rig.log, line("e")),
    ]
    for number, step in enumerate(steps):
        rig.settle()
        if number == restart_at:
            rig.stop()
        step()
        rig.stream or rig.start()
    rig.settle().lanes["slow"].stalled = False
    rig.settle().settle(60)
    assert rig.records == rig.lanes["slow"].records == [b"first", b"abcde"]
    assert not any(file.record.inherited for file in rig.stream.roster)


def test_a_fragment_without_an_end_ships_after_the_timeout_and_again_whole(make):
    rig = make(format="cri")
    add(rig.log, line("ab", tag="P"), line("X", "stderr"))
    assert rig.start().settle().restart().settle().settle(29).records == [b"X"]
    assert rig.settle(2).restart().settle().settle(60).records == [b"X", b"ab"]
    add(rig.log, line("cd"))
    assert rig.settle().records == [b"X", b"ab", b"abcd"]


def test_the_other_stream_closes_a_multiline_record(make):
    rig = make(format="cri", multiline={"start": "^E"})
    add(rig.log, line("E1", "stderr"), line("E2"), line(" at", "stderr"), line(" on", second=2))
    assert rig.start().settle().records == [b"E1\n at"]
    assert rig.settle(2).records == [b"E1\n at", b"E2\n on"]


@pytest.mark.parametrize("format", ["cri", "docker"])
def test_malformed_lines_ship_and_are_counted(make, format):
    rig = make(format=format)
    add(rig.log, line("a\r", format=format), b"noon stdout F b\n", b'{"log":1}\n')
    assert rig.start().settle().records == [b"a", b"noon stdout F b", b'{"log":1}']
    assert rig.stream.roster.rules.counts["malformed"] == 2


def test_oversize_goes_whole_and_alone(make):
    rig = make(format="cri", max_record_bytes=1000)
    add(rig.log, (line("x" * 16000, tag="P") + line("e", "stderr")) * 50, line("!"))
    add(rig.log, b"y" * 900_000 + b"\n", line("z"))
    assert rig.start().settle().records == [b"e"] * 50 + [b"z"]
    assert rig.lanes["out"].rejects == [b"x" * 800_000 + b"!", b"y" * 900_000]


@pytest.mark.parametrize("seed", range(32))
def test_one_answer_however_it_is_read(make, seed):
    random, format, is_multiline = Random(seed), ("cri", "docker")[seed % 2], seed % 4 > 1
    rig = make(format=format, **({"multiline": {"start": "^S"}} if is_multiline else {}))
    rig.most_records = random.choice([None, 1, 3])
    expected, lines, fragments = {"stdout": [], "stderr": []}, [], {}
    turns = [(random.choice(list(expected)), random.choice("FFFP")) for _ in range(40)]
    for number, (stream, tag) in enumerate([*turns, ("stdout", "F"), ("stderr", "F")]):
        text = f"{random.choice('Sc')}{number}{random.choice(['', '', '', ' stdout F '])}"
        lines.append(line(text, stream, tag, format=format))
        fragments[stream] = fragments.get(stream, "") + text
        if tag == "F":
            whole = fragments.pop(stream).encode()
            if is_multiline and expected[stream] and not whole.startswith(b"S"):
                whole = expected[stream].pop() + b"\n" + whole
            expected[stream].append(whole)
    got, places, deliver = {"stdout": [], "stderr": []}, [], rig.deliver

    def note(batch, *rest):
        for stream, record, offset in zip(
            batch.columns["stream"], batch.records, batch.offsets(), strict=True
        ):
            got[stream].append(record)
            places.append((batch.origin.id, offset))
        deliver(batch, *rest)

    rig.deliver, data = note, b"".join(lines)
    rig.log.touch()
    rig.start()
    while data:
        size = random.randrange(1, 400)
        rotates = random.random() < 0.2
        size = data.find(b"\n", size) + 1 or len(data) if rotates else size
        add(rig.log, data[:size])
        data = data[size:]
        rig.settle()
        if rotates:
            rotate(rig.log, keep=30)
        if random.random() < 0.3:
            rig.restart()
    rig.settle().settle(60)
    assert got == expected
    assert len(set(places)) == len(places)


def test_a_run_of_multiline_records_keeps_its_times_and_its_limit(make):
    rig = make(format="cri", multiline={"start": "^S"}, max_record_bytes=1024)
    texts = ["c0", "S1", "c1", "S2" + "x" * 600, "c" * 600, "S3", "S4", "c4"]
    add(rig.log, *(line(text, second=second) for second, text in enumerate(texts)))
    got, rejects, deliver = [], [], rig.deliver

    def note(batch, *rest):
        got.extend(zip((time[17:19] for time in batch.columns["timestamp"]), batch.records))
        rejects.extend(reject.size for reject in batch.rejects)
        deliver(batch, *rest)

    rig.deliver = note
    rig.start()
    rig.settle().settle(60)
    assert got == [("00", b"c0"), ("01", b"S1\nc1"), ("05", b"S3"), ("06", b"S4\nc4")]
    assert rejects == [1203]
