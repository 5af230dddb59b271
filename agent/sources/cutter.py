"""What all cutters share: each cuts a growing run of bytes into batches, one bounded read at a time."""

from collections.abc import Callable, Sequence
from typing import Protocol, Self

from msgspec import Struct

from agent.formats.framing import Ending
from agent.model import Batch, Origin, Position
from agent.sources.rules import Rules
from agent.state.records import Carried

READ_BYTES = 256 << 10


class Content(Protocol):
    @property
    def origin(self) -> Origin: ...

    @property
    def marked_charset(self) -> str | None:
        """What its byte order mark says. Known once its start has been read."""

    @property
    def closing(self) -> Ending | None:
        """FINAL if it will never grow, OPEN if its end is known to be torn off, None if time must tell."""

    def read(self, offset: int, size: int) -> bytes | None:
        """Fewer than `size` bytes only at the end. None if it needs another turn to get there."""

    def data_after(self, offset: int) -> int | None:
        """Where a run of NULs that reaches `offset` may end; None if it lasts to the end."""


class Seam(Struct):
    """How a container log meets the generations before and after it."""

    inherited: Sequence[Carried] = ()
    handed_over: Sequence[tuple[int, int]] = ()  # the offset and size of each text that its successor has
    # Given when the successor has begun, and no lane has read it yet.
    hand_over: Callable[[list[Carried], list[tuple[int, int]]], None] | None = None


NO_SEAM = Seam()


class Cutter:
    """Keeps the position, and the clock that closes an unfinished record at the end."""

    __slots__ = "_grew_at", "_rules", "at_end", "due", "end", "position"

    def __init__(self, rules: Rules, position: Position) -> None:
        self._rules = rules
        self.position = position
        self.at_end = False  # the last read reached the end
        self.end = -1  # where that was
        self.due: float | None = None  # when an unfinished record there should be looked at again
        self._grew_at = 0.0

    @property
    def needs_from(self) -> int:
        """Bytes before this will not be read again."""
        return self.position.offset

    def follow(self, other: Self) -> None:
        """Take over the outcome of a read that `other` made from the same position."""
        self.position, self.at_end, self.due = other.position, other.at_end, other.due
        self.end, self._grew_at = other.end, other._grew_at

    def cut(
        self, content: Content, now: float, finishing: bool, most: int | None = None, seam: Seam = NO_SEAM
    ) -> Batch | None:
        """The next batch, if there is one yet. It may have no records and only move the position."""
        self.at_end, self.due = False, None
        return self._cut(content, now, finishing, most, seam)

    def _cut(
        self, content: Content, now: float, finishing: bool, most: int | None, seam: Seam
    ) -> Batch | None:
        raise NotImplementedError

    def _ending(self, content: Content, end: int, now: float, finishing: bool) -> Ending:
        if not self.at_end:
            return Ending.OPEN
        if end != self.end:
            self.end, self._grew_at = end, now
        if (closing := content.closing) is not None:
            return closing
        if finishing or now >= self._grew_at + self._rules.partial_timeout:
            return Ending.FINAL
        quiet_after = self._rules.quiet_after
        is_quiet = quiet_after is not None and now >= self._grew_at + quiet_after
        return Ending.QUIET if is_quiet else Ending.OPEN

    def _hold(self, content: Content, holding: bool, ending: Ending) -> None:
        if self.at_end and holding and content.closing is None and ending is not Ending.FINAL:
            wait = self._rules.partial_timeout
            if ending is Ending.OPEN and self._rules.quiet_after is not None:
                wait = min(wait, self._rules.quiet_after)
            self.due = self._grew_at + wait
