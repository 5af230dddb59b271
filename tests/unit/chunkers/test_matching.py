import pcre2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.chunkers.matching import CUT_OFF, NO_MATCH, Matcher
from agent.formats.extraction import ABSENT
from agent.formats.patterns import Pattern, PatternError


def in_batch(sources, texts):
    results = {}
    for group in Matcher(list(map(Pattern, sources))).match(texts):
        for index, row in enumerate(group.rows):
            assert row not in results
            found = {name: column[index] for name, column in group.columns.items()}
            results[row] = group.winner, {name: value for name, value in found.items() if value is not ABSENT}
    return [results[row] for row in range(len(texts))]


def one_by_one(sources, texts):
    """The definition: the engine as it comes, each pattern in turn on each record alone."""
    compiled = [pcre2.compile(source, pcre2.NOOPT, jit=False) for source in sources]
    results = []
    for text in texts:
        index, match = next(
            ((i, m) for i, p in enumerate(compiled) if (m := p.search(text))), (NO_MATCH, None)
        )
        found = match.groupdict() if match else {}
        results.append((index, {name: value for name, value in found.items() if value is not None}))
    return results


CLASSES = [
    "a",
    "b",
    "é",
    " ",
    "ab",
    "Bab",
    r"\.",
    ".",
    r"\s",
    r"\S",
    r"\w",
    r"\W",
    r"\d",
    r"\h",
    "[^a]",
    "[^]a]",
    r"[\s\S]",
    r"\N",
    r"\P{L}",
    "[[:alpha:]]",
]
ANCHORS = [
    "^",
    "$",
    r"\A",
    r"\z",
    r"\Z",
    r"\b",
    r"\B",
    "(?i)",
    "(?s)",
    "(?m)",
    r"\Qa.\E",
    "(?#c)",
    r"(a)\g-1",
]
BEHIND = ["(?<=a)", "(?<!a)", r"(?<=\s)", r"(?<![^a])", "(?<=.)", r"(?<!\S)", "(?<=^a)"]
REPEATS = st.sampled_from(["", "", "", "*", "+", "?", "*?", "+?", "{2}", "{0,2}", "*+"])
ATOMS = st.one_of(
    st.tuples(st.sampled_from(CLASSES), REPEATS).map("".join), st.sampled_from(ANCHORS + BEHIND)
)
OPENERS = st.sampled_from(["(", "(?:", "(?<N>", "(?<N>", "(?=", "(?!", "(?>"])


def grow(inner):
    sequences = st.lists(inner, min_size=1, max_size=4).map("".join)
    groups = st.tuples(OPENERS, inner, st.sampled_from([")", ")", ")?", ")+"])).map("".join)
    return st.one_of(sequences, groups, st.tuples(inner, inner).map("|".join))


def name_groups(source):
    first, *rest = source.split("<N>")
    return first + "".join(f"<g{number}>{part}" for number, part in enumerate(rest))


WORDS = st.sampled_from(["", "", "Bab", "aba", "ab a", "Baba", "a1é", "bbb"])  # for the prefilter to find
SOURCES = st.tuples(WORDS, st.recursive(ATOMS, grow, max_leaves=6), WORDS).map("".join).map(name_groups)
PIECES = st.sampled_from([*"aaabbB  1é.\n", "ab", "Bab", "aba", "ab a", "a1é", "bbb"])
TEXTS = st.lists(PIECES, max_size=7).map("".join) | st.text("ab\x1d\x1e\x1f", max_size=3)


@settings(max_examples=settings().max_examples * 5)
@given(st.lists(SOURCES, min_size=1, max_size=6), st.lists(TEXTS, min_size=1, max_size=12))
def test_a_batch_equals_each_pattern_in_turn_on_each_record_alone(sources, texts):
    assert in_batch(sources, texts) == one_by_one(sources, texts)


def test_the_first_pattern_wins_even_if_a_later_one_matches_further_left():
    assert in_batch(["(?<x>end)", "(?<y>start)"], ["start end"]) == [(0, {"x": "end"})]


@pytest.mark.parametrize(
    ("source", "text", "captures"),
    [
        (r"(?<smile>\x{263A})", "a☺", {"smile": "☺"}),
        (r"(?<n>a)|(?<n>b)", "b", {"n": "b"}),
        ("(?x) (?<n> a + )  # letters\n \\ b", "aa b", {"n": "aa"}),
        (r"(?P<q>['\"])(?<n>.*)\k<q>", "'x'", {"q": "'", "n": "x"}),
        (r'"(?<n>(?:\\.|[^"])*)"', '"' + "a" * 20_000 + '"', {"n": "a" * 20_000}),
    ],
    ids=range(5),
)
def test_perl_as_people_write_it(source, text, captures):
    assert in_batch([source], ["", text]) == [(NO_MATCH, {}), (0, captures)]


def test_a_runaway_match_is_cut_off_and_spares_its_neighbours():
    texts = ["aa"] * 100 + ["a" * 50 + "!"] + ["aa"] * 100
    assert [winner for winner, _ in in_batch(["^(a+)+$"], texts)] == [0] * 100 + [CUT_OFF] + [0] * 100


def test_a_bad_pattern_shows_its_position():
    with pytest.raises(PatternError, match="position 3: ab\\) <-- here"):
        Pattern("ab)c")
