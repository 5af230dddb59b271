"""What every framer is asked and answers.

Framers keep no state. Bytes that one leaves unconsumed are offered again, with whatever followed.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import Any, Protocol

from msgspec import Struct

END_COLUMN = "_end"  # where each record ends: within the bytes offered, and in a batch within the file
PLACE_COLUMN = "_place"  # unique in the file, for a format in which records share an offset
NOT_A_RECORD = "not a record: "  # starts the reason of a dead letter that must never be replayed


class Ending(IntEnum):
    """What is known about the end of the bytes offered."""

    OPEN = 0  # more may follow
    QUIET = 1  # the writer has paused: close a multiline record
    FINAL = 2  # ship even a half line


class Frames(Struct):
    records: list[bytes]
    consumed: int  # never passes a record that could still grow, even if FINAL has it in `records`
    starts: Callable[[], Sequence[int]]  # of the records, within the bytes offered
    columns: Mapping[str, list[Any]] = {}  # a value for each record; fields of its event, unless named _x
    rejects: Sequence[tuple[int, int, str]] = ()  # start, end and reason of bytes for the dead letters
    filtered: int = 0  # records that were left out on purpose
    oddities: Sequence[tuple[int, str]] = ()  # where something is to be counted, and under what name

    def first(self, count: int) -> "Frames":
        """Fewer records than there are, and all that comes before the next."""
        starts = self.starts()
        end = starts[count]
        return Frames(
            self.records[:count],
            end,
            list(starts[:count]).copy,
            {name: column[:count] for name, column in self.columns.items()},
            [reject for reject in self.rejects if reject[0] < end],
            oddities=[oddity for oddity in self.oddities if oddity[0] < end],
        )


class Framer(Protocol):
    @property
    def is_text(self) -> bool:
        """Whether NUL bytes between records are holes in the file rather than data."""

    @property
    def quiet_after(self) -> float | None:
        """Seconds without growth after which the ending is QUIET, if that makes a difference."""

    def frame(self, data: bytes, ending: Ending) -> Frames:
        """Cut `data`, which starts at the start of a record."""

    def end_of_record(self, data: bytes) -> tuple[int, bool]:
        """For `data` from inside a record too large to frame: how much surely belongs to that
        record, and whether it ends there."""
