"""What to compute, what it is computed from, and what comes out. All of it can be pickled."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

Partition = tuple[tuple[str, str], ...]  # names and ids, in the job's order, less the keys that were missing
Cell = tuple[str | None, ...]  # the same while tallying: only the ids, with None for a missing key
Number = int | float

_EXAMPLES = 5


class Step(Struct, frozen=True):
    """A filter, partitioner or statistic. A partitioner's name is the key that it reads."""

    name: str
    kind: str  # a label such as EQFILTER, DATERANGES or COUNT, or module:Class
    arguments: tuple[str, ...] = ()


class Job(Struct, frozen=True):
    filters: tuple[Step, ...] = ()
    formula: str = ""  # over the filters' names; a blank one passes everything
    partitions: tuple[Step, ...] = ()
    statistics: tuple[Step, ...] = (Step("count", "COUNT"),)
    group_keys: tuple[str, ...] = ()
    sort_stat: str | None = None  # without it, rows go by their partition ids
    descending: bool = True
    limit: int | None = None  # rows in each group


class Records(Struct):
    """A batch. Each column has `count` values, with None where a record lacks the key."""

    count: int
    columns: Mapping[str, Sequence[Any]]


class Problems(Struct):
    """What could not be read or used: how much, and the first few messages in alphabetical order."""

    count: int = 0
    examples: list[str] = []

    def add(self, message: str, count: int = 1) -> None:
        self.count += count
        if len(self.examples) < _EXAMPLES or message < self.examples[-1]:
            self.merge(Problems(0, [message]))

    def merge(self, other: "Problems") -> None:
        self.count += other.count
        self.examples = sorted({*self.examples, *other.examples})[:_EXAMPLES]


class Piece(Protocol):
    """A part of the input that can be read alone, in any process."""

    def batches(self, keys: Sequence[str], problems: Problems) -> Iterator[Records]:
        """Each has a column for each of `keys`."""


class Row(Struct, frozen=True, gc=False):
    partition: Partition
    statistics: dict[str, Number | None]  # in the job's order; None where there was no value to compute from


class Group(Struct, frozen=True):
    fixed: Partition  # the group keys that its rows have
    rows: list[Row]
