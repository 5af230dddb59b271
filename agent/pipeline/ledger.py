"""What a lane's sink has accepted but not yet stored."""

from collections import Counter

from agent.model import Parcel, Position, Receipt


def record_bytes(parcel: Parcel) -> int:
    """Of its records as they were read, with a byte for each one's end."""
    return sum(map(len, map(parcel.batch.records.__getitem__, parcel.rows))) + len(parcel.rows)


class Ledger:
    """Entries come in the order of delivery and are settled all together, so a watermark only ever
    crosses an unbroken run."""

    def __init__(self) -> None:
        self._positions: dict[Receipt, Position] = {}
        self._watermarks: set[Receipt] = set()
        self._counts: Counter[tuple[str, str]] = Counter()
        self.totals: Counter[tuple[str, str]] = Counter()  # of all that is stored, by stream and name
        self.byte_counts: Counter[tuple[str, str]] = Counter()  # the same two, in bytes of input
        self.byte_totals: Counter[tuple[str, str]] = Counter()
        self.oldest_reads: dict[tuple[str, str], float] = {}  # by stream and origin

    def __bool__(self) -> bool:
        return bool(self._positions)

    def accept(self, receipt: Receipt, position: Position, *, is_watermark: bool = False) -> None:
        self._positions[receipt] = position
        if is_watermark:
            self._watermarks.add(receipt)

    def count(self, stream: str, name: str, amount: int) -> None:
        self._counts[stream, name] += amount

    def count_read(self, parcel: Parcel, refused_bytes: int) -> None:
        batch = parcel.batch
        read = batch.filtered + len(batch.records) + len(batch.rejects)
        self.count(batch.origin.stream, "read", read)
        self.count(batch.origin.stream, "filtered", read - len(parcel.payloads) - len(parcel.rejects))
        self._count_bytes(parcel, refused_bytes)

    def _count_bytes(self, parcel: Parcel, refused: int) -> None:
        """Share out the batch's span. Records are measured only if some of them were left out."""
        batch, stream = parcel.batch, parcel.batch.origin.stream
        span = batch.end - batch.start
        rejected = sum(reject.size + 1 for reject in parcel.rejects)
        dead = min(span, rejected + refused)
        delivered = span - dead
        if (
            batch.filtered
            or len(parcel.rows) < len(batch.records)
            or len(parcel.rejects) < len(batch.rejects)
        ):
            delivered = min(delivered, record_bytes(parcel) - refused)
        self.byte_counts[stream, "read"] += span
        self.byte_counts[stream, "delivered"] += delivered
        self.byte_counts[stream, "dead_lettered"] += dead
        self.byte_counts[stream, "filtered"] += span - delivered - dead
        self.oldest_reads.setdefault((stream, batch.origin.id), batch.read_at)

    def settle(self, *, watermarks_only: bool = False) -> None:
        positions, due = self._positions, self._watermarks if watermarks_only else self._positions
        self.totals.update(self._counts)
        self.byte_totals.update(self.byte_counts)
        self.void()
        for receipt, position in positions.items():
            if receipt in due:
                receipt.stored(position)
            else:
                self._positions[receipt] = position

    def void(self) -> None:
        self._positions, self._watermarks = {}, set()
        self._counts.clear()
        self.byte_counts.clear()
        self.oldest_reads.clear()
