"""Every framer gives one answer, however its input is cut into writes and reads."""

import codecs
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.config.schema import MultilineConfig, StreamConfig
from agent.formats.charsets import marked_charset
from agent.model import Origin, Position
from agent.sources import framed
from agent.sources.cutters import make_cutter
from agent.sources.rules import Rules


class Memory:
    origin = Origin("app", "id", "path")
    closing = None

    def __init__(self):
        self.data = b""

    @property
    def marked_charset(self):
        return marked_charset(self.data)

    def read(self, offset, size):
        return self.data[offset : offset + size]

    def data_after(self, offset):
        return offset if self.data[offset:].strip(b"\0") else None


class Feed:
    def __init__(self, **settings):
        self.content = Memory()
        self.cutter = make_cutter(
            Rules("app", StreamConfig(paths=("x",), sinks=("y",), **settings)), Position()
        )
        self.located, self.rejects = [], []

    def write(self, data=b"", now=0.0, finishing=False):
        self.content.data += data
        before = len(self.located)
        for _ in range(10_000):
            if batch := self.cutter.cut(self.content, now, finishing):
                assert not batch.size or batch.size >= sum(map(len, batch.records))
                self.located += zip(batch.offsets(), batch.records, strict=True)
                self.rejects += [reject.body.read() for reject in batch.rejects]
            if self.cutter.at_end:
                return [record for _, record in self.located[before:]]
        raise AssertionError("the cutter never reaches the end")


def cut_up(data, cuts, read_bytes, **settings):
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    with mock.patch.object(framed, "READ_BYTES", read_bytes):
        feed = Feed(**settings)
        for start, end in zip(edges, edges[1:]):  # noqa: RUF007
            feed.write(data[start:end])
        feed.write(finishing=True)
    return feed


def grouped(lines):
    records = []
    for line in lines:
        if line.startswith("S") or not records:
            records.append(line)
        else:
            records[-1] += "\n" + line
    return records


LINES = st.lists(st.text("Sa \u010aé\x1e", max_size=9), max_size=12)
CUTS = st.lists(st.integers(0, 999), max_size=6)
MARKS = {"utf-8": codecs.BOM_UTF8, "utf-16-le": codecs.BOM_UTF16_LE, "utf-16-be": codecs.BOM_UTF16_BE}


@pytest.mark.parametrize("start", [None, "^S", r"(?<![\s\S])S"])
@given(
    LINES,
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(list(MARKS)),
    st.booleans(),
    CUTS,
    st.integers(4, 64),
)
def test_any_cutting_gives_the_same_records(start, lines, newline, charset, marked, cuts, read_bytes):
    data = MARKS[charset] * marked + "".join(line + newline for line in lines).encode(charset)
    settings = {
        "charset": "utf-8" if marked else charset,
        "multiline": start and MultilineConfig(start=start),
    }
    feed = cut_up(data, cuts, read_bytes * 4, **settings)
    assert [record.decode() for _, record in feed.located] == (grouped(lines) if start else lines)
    assert feed.located == cut_up(data, [], 1 << 18, **settings).located


@pytest.mark.parametrize("multiline", [None, MultilineConfig(start="^S")])
@given(st.lists(st.sampled_from(["S", "S1", "a", "S" + "b" * 70, "c" * 45]), max_size=12), CUTS)
def test_oversize_records_are_rejected_whole_and_their_neighbours_ship(multiline, lines, cuts):
    data = "".join(line + "\n" for line in lines).encode()
    with mock.patch("agent.formats.multiline._START_WINDOW", 4):
        feed = cut_up(data, cuts, 16, multiline=multiline, max_record_bytes=50)
    expected = [record.encode() for record in (grouped(lines) if multiline else lines)]
    assert [record for _, record in feed.located] == [record for record in expected if len(record) <= 50]
    assert feed.rejects == [record for record in expected if len(record) > 50]


def test_a_half_line_waits_ships_after_its_timeout_and_ships_again_whole_if_it_grows():
    feed = Feed()
    assert feed.write(b"one\ntw") == [b"one"]
    assert (feed.write(now=29), feed.cutter.due) == ([], 30)
    assert (feed.write(now=30), feed.cutter.position) == ([b"tw"], Position(4, 6))
    assert feed.write(now=99) == []
    assert feed.write(b"o\n", now=100) == [b"two"]


def test_a_multiline_record_closes_on_its_timeout_unless_a_half_line_follows():
    feed = Feed(multiline=MultilineConfig(start="^S"))
    assert (feed.write(b"S1\n a\n"), feed.cutter.position.offset) == ([], 0)
    assert feed.write(now=1) == [b"S1\n a"]
    assert feed.write(b"S2\n ha", now=2) + feed.write(now=10) == []
    assert feed.write(b"lf\n", now=11) + feed.write(now=12) == [b"S2\n half"]


TRACES = {
    "java": """12:00 ERROR failed
java.lang.IllegalStateException: no
\tat com.shop.Cart.add(Cart.java:41)
Caused by: java.io.IOException
\t... 3 more""",
    "python": """ERROR:root:failed
Traceback (most recent call last):
  File "app.py", line 3, in <module>
KeyError: 'x'

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "app.py", line 5, in <module>
requests.exceptions.Timeout: slow""",
    "go": """panic: runtime error: invalid memory address
[signal SIGSEGV: segmentation violation code=0x1]

goroutine 1 [running]:
main.(*Server).handle(0xc000010000, {0x0, 0x1})
\t/app/main.go:12 +0x1d
created by net/http.(*Server).Serve in goroutine 1
exit status 2""",
}


@pytest.mark.parametrize("preset", TRACES)
def test_presets_keep_a_trace_with_the_line_before_it(preset):
    records = [b"INFO first", TRACES[preset].encode(), b"INFO called f(x)", b"Error handling is on"]
    feed = Feed(multiline=MultilineConfig(preset=preset))
    assert feed.write(b"\n".join(records) + b"\n", finishing=True) == records


@given(st.lists(st.sampled_from([b"", b"a\rb", b"x" * 200]), max_size=5), st.sampled_from([b"", b"half"]))
def test_long_lines_are_cut_as_short_ones_are(lines, half):
    feed = Feed()
    assert feed.write(b"".join(line + b"\n" for line in lines) + half) == lines
    assert feed.write(finishing=True) == ([half] if half else [])


@pytest.mark.parametrize("charset", ["utf-8", "utf-16-le"])
@pytest.mark.parametrize("size", [(1 << 20) - 1000, 1_200_000])
def test_a_last_half_line_is_not_swallowed_by_a_huge_record_before_it(charset, size):
    feed, first, last = Feed(multiline=MultilineConfig(start="^S"), charset=charset), "S" * size, "S" * 2000
    feed.write(f"{first}\n{last}".encode(charset))
    feed.write(finishing=True)
    assert feed.located[-1] == (len(f"{first}\n".encode(charset)), last.encode())
    assert [record for _, record in feed.located[:-1]] + feed.rejects == [first.encode()]


def test_a_low_limit_does_not_shrink_the_reads_of_long_lines():
    feed = Feed(max_record_bytes=4096)
    feed.content.data = (b"x" * 1999 + b"\n") * 400
    sizes = [len(feed.cutter.cut(feed.content, 0.0, False).records) for _ in range(2)]
    assert sizes[0] == sizes[1]
