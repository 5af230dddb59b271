"""The only retry loop of the product: it ends when each record is accepted or a dead letter."""

import time
from collections import Counter, deque
from collections.abc import Sequence

from agent.model import Failure, Parcel, Sink, SinkError, StagingSink, Verdict
from agent.pipeline.burial import Burial, Letters, as_letters
from agent.pipeline.health import Health, within
from agent.pipeline.ledger import Ledger, record_bytes
from agent.pipeline.retry import SendSize, take
from agent.pipeline.witness import Witness


class Courier:
    def __init__(
        self, sink: Sink, health: Health, ledger: Ledger, burial: Burial, witnesses: Sequence[Witness]
    ) -> None:
        self._sink = sink
        self._health = health
        self._ledger = ledger
        self._burial = burial
        self._witnesses = witnesses
        self._size = SendSize(sink.send_bytes)
        self._refused_bytes: Counter[int] = Counter()  # by the id of a batch in flight

    @property
    def on_trial(self) -> bool:
        """A staging sink that has failed is not working again until it has published."""
        return isinstance(self._sink, StagingSink) and self._health.is_failing

    async def deliver(self, parcels: list[Parcel]) -> Counter[int]:
        """Returns the bytes that were refused, by the id of their batch.

        Raises SinkError only for a staging sink, as all that it had accepted is then void.
        """
        self._refused_bytes.clear()
        if rejects := [(p.batch.origin, reject) for p in parcels for reject in p.rejects]:
            await self._bury(rejects)
        pending = deque(parcel for parcel in parcels if parcel.payloads)
        while pending:
            again = await self._attempt(take(pending, self._size.limit(time.monotonic())))
            pending.extendleft(reversed(again))
        return self._refused_bytes

    async def _attempt(self, parcels: list[Parcel]) -> list[Parcel]:
        """Send once, and return what must be sent again."""
        try:
            failures = await self._send(parcels)
        except SinkError as error:
            if isinstance(self._sink, StagingSink):
                raise
            await self._health.back_off(str(error))
            return parcels
        for parcel in parcels:
            self._count_delivered(parcel, 1)
        if failures:
            return await self._sort_out(parcels, failures)
        if not self.on_trial:
            self._health.note_success()
        return []

    async def _send(self, parcels: list[Parcel]) -> Sequence[Failure]:
        began = time.monotonic()
        try:
            return await within(self._sink.deadline, self._sink.send(parcels))
        finally:
            self._health.note_send(time.monotonic() - began)

    async def _sort_out(self, parcels: list[Parcel], failures: Sequence[Failure]) -> list[Parcel]:
        again: list[list[int]] = [[] for _ in parcels]
        refused: list[tuple[Parcel, str]] = []
        causes: list[str] = []
        too_large = [failure for failure in failures if failure.verdict is Verdict.TOO_LARGE]
        is_lone = sum(len(parcel.payloads) for parcel in parcels) == 1
        for failure in failures:
            failed = parcels[failure.parcel].pick(failure.indexes)
            self._count_delivered(failed, -1)
            if failure.verdict is Verdict.REFUSED or (failure.verdict is Verdict.TOO_LARGE and is_lone):
                refused.append((failed, failure.reason))
                for witness in self._witnesses:
                    witness.refused(failed)
                self._refused_bytes[id(failed.batch)] += record_bytes(failed)
            else:
                again[failure.parcel] += failure.indexes
                causes += [failure.reason] if failure.verdict is Verdict.RETRY else []
        if too_large:
            self._size.too_large(sum(parcel.size for parcel in parcels), time.monotonic())
        if refused:
            await self._bury(as_letters(refused))
        if sum(map(len, again)) < sum(len(parcel.payloads) for parcel in parcels):
            self._health.note_progress()
            self._health.backoff.reset()
        if causes:
            await self._health.back_off(causes[0])
        return [parcel.pick(sorted(indexes)) for parcel, indexes in zip(parcels, again) if indexes]

    def _count_delivered(self, parcel: Parcel, sign: int) -> None:
        self._ledger.count(parcel.batch.origin.stream, "delivered", sign * len(parcel.payloads))

    async def _bury(self, rejects: Letters) -> None:
        subject = f"dead letters of {self._health.subject}"
        for stream in {origin.stream for origin, _ in rejects}:  # each can be replayed or dropped alone
            letters = [letter for letter in rejects if letter[0].stream == stream]
            while cause := await self._burial.attempt(letters):
                await self._health.back_off(cause, subject)
        self._health.troubles.resolve(subject)
        for origin, _ in rejects:
            self._ledger.count(origin.stream, "dead_lettered", 1)
