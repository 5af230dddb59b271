"""One destination: a queue bounded in bytes, and the only retry loop of the product."""

import asyncio
import time
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol, TypeVar

from agent.bell import Bell
from agent.model import (
    Failure,
    Parcel,
    Placement,
    Position,
    Receipt,
    Sink,
    SinkError,
    StagingSink,
    Verdict,
)
from agent.pipeline.burial import Burial, Letters, as_letters
from agent.pipeline.ledger import Ledger, record_bytes
from agent.pipeline.retry import Backoff, SendSize, take
from agent.pipeline.witness import Witness
from agent.state.dead_letters import DeadLetters
from agent.state.notes import Notebook
from agent.state.store import Store
from agent.trouble import Troubles, describe

T = TypeVar("T")

_RECORD_OVERHEAD, _PARCEL_OVERHEAD = 48, 600  # what Python spends on each, in bytes
_SHARED_ROOM = 2 << 20  # how far a lane may trail before it gives up sharing reads
SEND_BUCKETS = 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0  # seconds


class Upstream(Protocol):
    def wake(self) -> None: ...
    def rewind(self, lane: str) -> None: ...


class _Entry(NamedTuple):
    parcel: Parcel
    receipt: Receipt
    position: Position
    weight: int


class _GivingUp(Exception):
    """The sink failed while the lane was closing."""


class _Dropped(Exception):
    """A staging sink failed, so all that it had accepted is void."""


class Lane:
    def __init__(
        self, key: str, sink: Sink, dead_letters: DeadLetters, upstream: Upstream, store: Store | None = None
    ) -> None:
        self.key = key
        self.sink = sink
        self.ledger = Ledger()
        self._witnesses: list[Witness] = []
        self.troubles = Troubles()
        self.progressed_at = time.monotonic()
        self.errors = 0
        self.sends = [0] * (len(SEND_BUCKETS) + 1)  # by duration
        self.send_seconds = 0.0
        self._in_flight: list[_Entry] = []
        self._refused_bytes: Counter[int] = Counter()  # by the id of a batch in flight
        self._subject = f"sink {key}"
        self._burial = Burial(key, dead_letters)
        self._upstream = upstream
        self._queue: deque[_Entry] = deque()
        self._queued = 0  # bytes waiting
        self._sending = 0  # bytes taken from the queue and not yet accepted
        self._work = Bell()
        self._closed = Bell()
        self._closing = self._flushing = False
        self._backoff = Backoff()
        self._size = SendSize(sink.send_bytes)
        self._notebook = Notebook(store or Store(None), key)
        self._must_resume = isinstance(sink, StagingSink)

    @property
    def hungry(self) -> bool:
        return self._queued < self.sink.send_bytes and not self._closing

    @property
    def has_room(self) -> bool:
        return self._queued < self.sink.send_bytes + _SHARED_ROOM and not self._closing

    @property
    def busy(self) -> bool:
        return bool(self._queued or self._sending)

    @property
    def settled(self) -> bool:
        return not self.busy and not self.ledger and not self._must_publish

    @property
    def _must_publish(self) -> bool:
        return isinstance(self.sink, StagingSink) and not self._notebook.record.published

    @property
    def _on_trial(self) -> bool:
        """A staging sink that has failed is not working again until it has published."""
        return isinstance(self.sink, StagingSink) and self._subject in self.troubles.causes

    def stalled_for(self) -> float:
        return time.monotonic() - self.progressed_at if self.busy or self.troubles.causes else 0.0

    def oldest_reads(self) -> dict[tuple[str, str], float]:
        """When the first of what it holds unstored was read, by stream and origin."""
        batches = [entry.parcel.batch for entry in (*self._in_flight, *self._queue)]
        waiting = {(batch.origin.stream, batch.origin.id): batch.read_at for batch in reversed(batches)}
        return waiting | self.ledger.oldest_reads

    def unstored_bytes(self, stream: str) -> int:
        batches = [entry.parcel.batch for entry in (*self._in_flight, *self._queue)]
        waiting = sum(batch.end - batch.start for batch in batches if batch.origin.stream == stream)
        return waiting + self.ledger.byte_counts[stream, "read"]

    def put(self, parcel: Parcel, receipt: Receipt, position: Position) -> None:
        batch = parcel.batch
        if not parcel.payloads and not parcel.rejects and self.settled:
            self._accept(parcel, receipt, position)
            self._settle()
            return
        if not self.busy and not self.troubles.causes:
            self.progressed_at = time.monotonic()
        weight = parcel.size + len(parcel.payloads) * _RECORD_OVERHEAD + _PARCEL_OVERHEAD
        if parcel.payloads is not batch.records or parcel.rejects:
            weight += batch.end - batch.start + len(batch.records) * _RECORD_OVERHEAD
        for witness in self._witnesses:
            witness.queued(parcel)
        self._queue.append(_Entry(parcel, receipt, position, weight))
        self._queued += weight
        self._work.ring()

    def flush(self) -> None:
        """Store as soon as the queue is empty, without waiting for the sink's own time."""
        if not self.settled:
            self._flushing = True
            self._work.ring()

    def close(self) -> None:
        """Make `run` return once all is stored, or at the sink's next failure."""
        self._closing = True
        self._work.ring()
        self._closed.ring()

    def reopen(self, sink: Sink) -> None:
        """After `run` has ended, make ready to run again with another sink."""
        self.sink, self._size, self._closing = sink, SendSize(sink.send_bytes), False
        self._backoff.reset()
        self._start_over()
        for witness in self._witnesses:
            self._introduce(witness)

    def add_witness(self, witness: Witness) -> None:
        self._witnesses.append(witness)
        self._introduce(witness)

    def _introduce(self, witness: Witness) -> None:
        self.sink.on_placed = self._tell_placed  # only now, as it costs the sink a checksum
        witness.sink_changed()

    def _tell_placed(self, placement: Placement) -> None:
        for witness in self._witnesses:
            witness.placed(placement)

    def _start_over(self) -> None:
        for witness in self._witnesses:
            witness.voided()
        self.ledger.void()
        self._must_resume = isinstance(self.sink, StagingSink)
        self._queue.clear()
        self._in_flight = []
        self._queued = self._sending = 0
        self._upstream.rewind(self.key)

    async def run(self) -> None:
        try:
            while not (self._closing and self.settled):
                hurry = (self._flushing or self._closing) and not self._queue
                if isinstance(self.sink, StagingSink) and (self._must_publish or self._must_resume):
                    await self._catch_up(self.sink)
                elif self.ledger and (hurry or self._on_trial or self.sink.store_in() <= 0):
                    self._flushing = self._flushing and not hurry
                    await self._store()
                elif self._queue:
                    with suppress(_Dropped):
                        await self._send_some()
                else:
                    self._flushing = False
                    await self._work.wait(self.sink.store_in() if self.ledger else None)
        except _GivingUp:
            if self.ledger and not self._must_publish:  # what was accepted need not be repeated
                with suppress(_GivingUp):
                    await self._store()

    async def _send_some(self) -> None:
        entries: list[_Entry] = []
        room = self.sink.send_bytes
        while self._queue and (not entries or self._queue[0].parcel.size < room):
            entries.append(self._queue.popleft())
            room -= entries[-1].parcel.size + 1
        self._sending = sum(entry.weight for entry in entries)
        self._queued -= self._sending
        self._in_flight = entries
        self._refused_bytes.clear()
        self._upstream.wake()

        parcels = [entry.parcel for entry in entries]
        if rejects := [(p.batch.origin, reject) for p in parcels for reject in p.rejects]:
            await self._bury(rejects)
        pending = deque(parcel for parcel in parcels if parcel.payloads)
        while pending:
            again = await self._attempt(take(pending, self._size.limit(time.monotonic())))
            pending.extendleft(reversed(again))
        for entry in entries:
            self._accept(entry.parcel, entry.receipt, entry.position)
        self._sending, self._in_flight = 0, []
        if not self._on_trial:
            self.progressed_at = time.monotonic()

    def _accept(self, parcel: Parcel, receipt: Receipt, position: Position) -> None:
        batch = parcel.batch
        read = batch.filtered + len(batch.records) + len(batch.rejects)
        self.ledger.accept(receipt, position, is_watermark=batch.origin.is_file and not batch.replay_for)
        for witness in self._witnesses:
            witness.accepted(parcel, receipt, position)
        self.ledger.count(batch.origin.stream, "read", read)
        self.ledger.count(batch.origin.stream, "filtered", read - len(parcel.payloads) - len(parcel.rejects))
        self.ledger.count_bytes(parcel, self._refused_bytes.pop(id(batch), 0))

    async def _attempt(self, parcels: list[Parcel]) -> list[Parcel]:
        """Send once, and return what must be sent again."""
        try:
            failures = await self._send(parcels)
        except SinkError as error:
            if isinstance(self.sink, StagingSink):
                await self._fail(error)
                raise _Dropped from None
            await self._pause(self._subject, str(error))
            return parcels
        for parcel in parcels:
            self._count_delivered(parcel, 1)
        if failures:
            return await self._sort_out(parcels, failures)
        if not self._on_trial:
            self._note_success()
        return []

    def _note_success(self) -> None:
        self._backoff.reset()
        self.troubles.resolve(self._subject)

    async def _send(self, parcels: list[Parcel]) -> Sequence[Failure]:
        began = time.monotonic()
        try:
            return await self._within_deadline(self.sink.send(parcels))
        finally:
            seconds = time.monotonic() - began
            self.sends[bisect_left(SEND_BUCKETS, seconds)] += 1
            self.send_seconds += seconds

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
            self.progressed_at = time.monotonic()
            self._backoff.reset()
        if causes:
            await self._pause(self._subject, causes[0])
        return [parcel.pick(sorted(indexes)) for parcel, indexes in zip(parcels, again) if indexes]

    def _count_delivered(self, parcel: Parcel, sign: int) -> None:
        self.ledger.count(parcel.batch.origin.stream, "delivered", sign * len(parcel.payloads))

    async def _store(self) -> None:
        try:
            if isinstance(self.sink, StagingSink):
                await self._stage(self.sink)
            else:
                await self._within_deadline(self.sink.store())
                self._settle()
        except SinkError as error:
            await self._fail(error)

    async def _stage(self, sink: StagingSink) -> None:
        note = await self._within_deadline(sink.stage())
        # No await between these two, so that any commit has both the note and its watermarks, or neither.
        self._notebook.write(note, published=False)
        if self._notebook.is_kept:
            self._settle(watermarks_only=True)  # a sender's answer cannot be taken back, so it waits
        await self._catch_up(sink)

    async def _catch_up(self, sink: StagingSink) -> None:
        """Publish what is staged, and then clear away what a crash or a failure has left."""
        record = self._notebook.record
        try:
            self._notebook.commit()
            if record.note is not None and not record.published:
                await self._within_deadline(sink.publish(record.note))
                self._notebook.write(record.note, published=True)
                self._settle()
                self._note_success()
                self.progressed_at = time.monotonic()
            if self._must_resume:
                await self._within_deadline(sink.resume(record.owner, record.note))
                self._must_resume = False
                if not self.busy:  # there is nothing to try it with
                    self._note_success()
        except SinkError as error:
            await self._pause(self._subject, str(error))

    async def _fail(self, error: SinkError) -> None:
        self._start_over()
        await self._pause(self._subject, str(error))

    def _settle(self, *, watermarks_only: bool = False) -> None:
        for witness in self._witnesses:
            witness.settled()
        self.ledger.settle(watermarks_only=watermarks_only)

    async def _bury(self, rejects: Letters) -> None:
        subject = f"dead letters of {self._subject}"
        for stream in {origin.stream for origin, _ in rejects}:  # each can be replayed or dropped alone
            letters = [letter for letter in rejects if letter[0].stream == stream]
            while cause := await self._burial.attempt(letters):
                await self._pause(subject, cause)
        self.troubles.resolve(subject)
        for origin, _ in rejects:
            self.ledger.count(origin.stream, "dead_lettered", 1)

    async def _within_deadline(self, call: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(self.sink.deadline) as deadline:
                return await call
        except OSError as error:
            if isinstance(error, BrokenPipeError) and self.sink.deadline is None:
                raise  # whoever read our output has had enough
            timed_out = deadline.expired()
            raise SinkError(
                f"no answer in {self.sink.deadline:g}s" if timed_out else describe(error)
            ) from None

    async def _pause(self, subject: str, cause: str) -> None:
        self.errors += 1
        self.troubles.report(subject, cause)
        if not self._closing:
            await self._closed.wait(self._backoff.next_delay())
        if self._closing:
            raise _GivingUp
