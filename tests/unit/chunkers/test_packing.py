import json

from hypothesis import given, settings
from hypothesis import strategies as st

from agent.chunkers.events import Constants, encode_events
from agent.chunkers.packing import Packer, packing
from agent.chunkers.splicing import FRAGMENT, Splicer, splice
from agent.formats.extraction import ABSENT, Extractor
from agent.formats.patterns import Pattern

GROUPS = st.sampled_from(
    [
        "(?<N>[^,]*),",
        "(?<N>.)",
        "(?<N>x)?",
        "(?:(?<N>a+)|b),?",
        "(?:(?<N>[^,]),)*",
        "(?=(?<N>.?))",
        "(?!(?<N>zz))",
        "((?<N>[^,]*)),?",
        "(?<N>(?<N>a)|[^a]|)",
    ]
)
# What JSON, `%` and our own separators make special.
PIECES = [*'aabx,,,,"\\%é📦\t\n', "%b", "\\u001f"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=16).map("".join)
ODD_TEXTS = st.lists(st.sampled_from([*PIECES, *"\x1d\x1e\x1f\x7f"]), max_size=16).map("".join)


def named(groups):
    first, *rest = "".join(groups).split("<N>")
    return first + "".join(f"<g{number}>{part}" for number, part in enumerate(rest))


@settings(max_examples=settings().max_examples * 3)
@given(
    st.lists(GROUPS, min_size=6, max_size=9).map(named),
    st.lists(TEXTS, min_size=1, max_size=6),
    st.lists(ODD_TEXTS, max_size=1),
    st.sets(st.sampled_from(["g0", "g2", "g5"])),
)
def test_packed_captures_give_the_events_of_each_record_alone(source, texts, odd_texts, needed):
    pattern, texts = Pattern(source), texts + odd_texts
    alone = {row: found for row, text in enumerate(texts) if (found := pattern.search(text)) is not None}

    found = packing(Extractor(pattern), needed).run(texts, range(len(texts)))

    events = encode_events(found.columns, Constants({})) if found.hits else []
    assert dict(zip(found.hits, map(json.loads, events))) == alone
    for name in needed:
        values = [None if value is ABSENT else value for value in found.columns[name]]
        assert values == [captures.get(name) for captures in alone.values()]


def test_only_many_captures_are_packed_and_only_behind_one_that_is_certain():
    def is_packed(source, needed=()):
        return isinstance(packing(Extractor(Pattern(named([source]))), needed), Packer)

    assert is_packed("(?<N>.)?" * 4 + "(?<N>.)")
    assert not is_packed("(?<N>.)?" * 5)
    assert not is_packed("(?<N>.)" * 5, needed={"g3"})


@settings(max_examples=settings().max_examples * 3)
@given(
    st.lists(GROUPS, max_size=4).map(named),
    st.lists(TEXTS, min_size=1, max_size=6),
    st.lists(ODD_TEXTS, max_size=1),
    st.sampled_from([{}, {"chunker": 'a "%b"'}]),
    st.sampled_from([{}, {"file": "/%b\n", "n": 1}]),
)
def test_spliced_events_are_those_of_each_record_alone(source, texts, odd_texts, label, shared):
    pattern, texts = Pattern(source), texts + odd_texts
    records = [text.encode() for text in texts]
    alone = {
        row: {"message": text, **found, **label, **shared}
        for row, text in enumerate(texts)
        if (found := pattern.search(text)) is not None
    }

    found = Splicer(Extractor(pattern), Constants(label)).run(records, range(len(texts)))

    events = splice([records[row] for row in found.hits], found.columns[FRAGMENT], Constants(shared))
    assert dict(zip(found.hits, map(json.loads, events))) == alone
