"""What is computed of each partition. All are exact, so no order of adding or merging changes them."""

from collections import Counter
from collections.abc import Callable
from decimal import MAX_PREC, Context, Decimal
from fractions import Fraction
from functools import partial, reduce
from math import ceil
from typing import Any

from agent.archive.stats.job import Number
from agent.archive.stats.values import as_number

Exact = int | Decimal

_EXACT = Context(prec=MAX_PREC)


class Statistic:
    """Its states can be pickled. `add` and `merge` may change their first argument."""

    key: str | None = None  # without one, `add` is given a None for each record

    def __init__(self, key: str) -> None:
        self.key = key

    def read(self, text: str) -> Any:
        """What `add` is given for a value. None leaves it out; ValueError also has it reported."""
        return as_number(text) if text else None

    def start(self) -> Any:
        return None

    def add(self, state: Any, values: list[Any]) -> Any:
        raise NotImplementedError

    def merge(self, state: Any, other: Any) -> Any:
        raise NotImplementedError

    def result(self, state: Any) -> Number | None:
        return None if state is None else _plain(state)


class Count(Statistic):
    def __init__(self) -> None:
        pass

    def start(self) -> int:
        return 0

    def add(self, state: int, values: list[Any]) -> int:
        return state + len(values)

    def merge(self, state: int, other: int) -> int:
        return state + other


class Sum(Statistic):
    def start(self) -> tuple[Exact, int]:
        return 0, 0

    def add(self, state: tuple[Exact, int], values: list[Exact]) -> tuple[Exact, int]:
        return _exact_sum([state[0], *values]), state[1] + len(values)

    def merge(self, state: tuple[Exact, int], other: tuple[Exact, int]) -> tuple[Exact, int]:
        return _exact_sum([state[0], other[0]]), state[1] + other[1]

    def result(self, state: tuple[Exact, int]) -> Number | None:
        return _plain(state[0]) if state[1] else None


class Mean(Sum):
    def result(self, state: tuple[Exact, int]) -> Number | None:
        return _quotient(*state) if state[1] else None


class Extreme(Statistic):
    def __init__(self, choose: Callable[[list[Any]], Any], key: str) -> None:
        self._choose, self.key = choose, key

    def add(self, state: Exact | None, values: list[Exact]) -> Any:
        return self.merge(state, self._choose(values)) if values else state

    def merge(self, state: Exact | None, other: Exact | None) -> Any:
        return other if state is None else state if other is None else self._choose([state, other])


class Distinct(Statistic):
    def read(self, text: str) -> str:
        return text

    def start(self) -> set[str]:
        return set()

    def add(self, state: set[str], values: Any) -> set[str]:
        state.update(values)
        return state

    def merge(self, state: set[str], other: set[str]) -> set[str]:
        return self.add(state, other)

    def result(self, state: set[str]) -> int:
        return len(state)


class Percentile(Statistic):
    """The nearest rank: the least value that so many percent of the values do not exceed."""

    def __init__(self, key: str, percent: str) -> None:
        self.key, self._share = key, Fraction(as_number(percent)) / 100
        if not 0 <= self._share <= 1:
            raise ValueError("a percentile is from 0 to 100")

    def start(self) -> Counter[Exact]:
        return Counter()

    def add(self, state: Counter[Exact], values: Any) -> Counter[Exact]:
        state.update(values)
        return state

    def merge(self, state: Counter[Exact], other: Counter[Exact]) -> Counter[Exact]:
        return self.add(state, other)

    def result(self, state: Counter[Exact]) -> Number | None:
        rank = ceil(self._share * state.total())
        for value in sorted(state):
            if (rank := rank - state[value]) <= 0:
                return _plain(value)
        return None


def _exact_sum(numbers: list[Exact]) -> Exact:
    if type(numbers[-1]) is int and type(total := sum(numbers)) is int:
        return total
    return reduce(_EXACT.add, numbers)


def _quotient(total: Exact, count: int) -> Number:
    above, below = total.as_integer_ratio()
    below *= count
    return above / below if above % below else above // below


def _plain(number: Exact) -> Number:
    return int(number) if number == int(number) else float(number)


STATISTICS: dict[str, Callable[..., Statistic]] = {
    "COUNT": Count,
    "SUM": Sum,
    "MEAN": Mean,
    "MIN": partial(Extreme, min),
    "MAX": partial(Extreme, max),
    "DISTINCT": Distinct,
    "PERCENTILE": Percentile,
}
