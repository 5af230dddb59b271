"""The tests that a formula combines."""

import operator
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat

from msgspec import Struct

from agent.archive.stats.values import as_number, plain_numbers
from agent.formats.extraction import Extractor
from agent.formats.patterns import Pattern
from agent.model import RunError

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Filter(Struct):
    """False for a record that lacks one of `keys`, without being asked."""

    keys: Sequence[str]
    test: Callable[..., Iterable[object]]  # is given a list of texts for each key, and answers for each row


def one_by_one(test: Callable[..., object], *keys: str) -> Filter:
    return Filter(keys, partial(map, test))


def equal(key: str, value: str) -> Filter:
    return one_by_one(value.__eq__, key)


def unequal(key: str, value: str) -> Filter:
    return one_by_one(value.__ne__, key)


def non_empty(key: str) -> Filter:
    return one_by_one(bool, key)


def contains(key: str, text: str) -> Filter:
    return one_by_one(lambda value: text in value, key)


def two_equal(key: str, other_key: str) -> Filter:
    return one_by_one(lambda one, other: key != other_key and one == other, key, other_key)


def matches(key: str, regex: str) -> Filter:
    try:
        extractor = Extractor(Pattern(regex), captures=False)
    except ValueError as error:
        raise ValueError(f"bad regex: {error}") from None

    def test(texts: list[str]) -> Iterable[bool]:
        found = extractor.run(texts)
        if found.cut_off:
            raise RunError(f"the regex {regex!r} takes too many steps on {texts[found.cut_off[0]][:60]!r}")
        return map(set(found.hits).__contains__, range(len(texts)))

    return Filter([key], test)


def ordered(key: str, sign: str, bound: str) -> Filter:
    """As numbers if `bound` is one, and otherwise as text, which suits ISO times."""
    if not (holds := _ORDERS.get(sign)):
        raise ValueError(f"{sign!r} is none of {' '.join(_ORDERS)}")
    try:
        number = as_number(bound)
    except ValueError:
        return Filter([key], lambda texts: map(holds, texts, repeat(bound)))

    def test_one(text: str) -> object:
        with suppress(ValueError):
            return holds(as_number(text), number)
        return False

    def test(texts: list[str]) -> Iterable[object]:
        numbers = plain_numbers(texts)
        return map(holds, numbers, repeat(number)) if numbers else map(test_one, texts)

    return Filter([key], test)


FILTERS: dict[str, Callable[..., Filter]] = {
    "EQFILTER": equal,
    "NEQFILTER": unequal,
    "NONEMPTYFILTER": non_empty,
    "CONTAINSFILTER": contains,
    "TWOFIELDSEQFILTER": two_equal,
    "REGEXFILTER": matches,
    "COMPAREFILTER": ordered,
}
