"""The tests that a formula combines."""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

from agent.archive.stats.values import as_number, searcher

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Filter(Protocol):
    """False for a record that lacks one of `keys`, without being asked."""

    @property
    def keys(self) -> Sequence[str]: ...

    def test(self, *values: str) -> object: ...


class _Test:
    def __init__(self, test: Callable[..., object], *keys: str) -> None:
        self.keys, self.test = keys, test


def equal(key: str, value: str) -> _Test:
    return _Test(value.__eq__, key)


def unequal(key: str, value: str) -> _Test:
    return _Test(value.__ne__, key)


def non_empty(key: str) -> _Test:
    return _Test(bool, key)


def contains(key: str, text: str) -> _Test:
    return _Test(lambda value: text in value, key)


def two_equal(key: str, other_key: str) -> _Test:
    return _Test(lambda one, other: key != other_key and one == other, key, other_key)


def matches(key: str, regex: str) -> _Test:
    return _Test(searcher(regex), key)


def ordered(key: str, sign: str, bound: str) -> _Test:
    """As numbers if `bound` is one, and otherwise as text, which suits ISO times."""
    if not (holds := _ORDERS.get(sign)):
        raise ValueError(f"{sign!r} is none of {' '.join(_ORDERS)}")
    try:
        number = as_number(bound)
    except ValueError:
        return _Test(lambda value: holds(value, bound), key)

    def test(value: str) -> object:
        with suppress(ValueError):
            return holds(as_number(value), number)
        return False

    return _Test(test, key)


FILTERS: dict[str, Callable[..., object]] = {
    "EQFILTER": equal,
    "NEQFILTER": unequal,
    "NONEMPTYFILTER": non_empty,
    "CONTAINSFILTER": contains,
    "TWOFIELDSEQFILTER": two_equal,
    "REGEXFILTER": matches,
    "COMPAREFILTER": ordered,
}
