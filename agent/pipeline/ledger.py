"""What a lane's sink has accepted but not yet stored."""

from collections import Counter

from agent.model import Position, Receipt


class Ledger:
    """Entries come in the order of delivery and are settled all together, so a watermark only ever
    crosses an unbroken run."""

    def __init__(self) -> None:
        self._positions: dict[Receipt, Position] = {}
        self._counts: Counter[tuple[str, str]] = Counter()
        self.totals: Counter[tuple[str, str]] = Counter()  # of all that is stored, by stream and name

    def __bool__(self) -> bool:
        return bool(self._positions)

    def accept(self, receipt: Receipt, position: Position) -> None:
        self._positions[receipt] = position

    def count(self, stream: str, name: str, amount: int) -> None:
        self._counts[stream, name] += amount

    def settle(self) -> None:
        positions = self._positions
        self.totals.update(self._counts)
        self.void()
        for receipt, position in positions.items():
            receipt.stored(position)

    def void(self) -> None:
        self._positions = {}
        self._counts.clear()
