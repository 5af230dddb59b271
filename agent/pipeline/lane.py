"""One destination: it queues parcels, has them sent and stored, and then acknowledges them."""

import time
from contextlib import suppress
from typing import Protocol

from agent.bell import Bell
from agent.model import Parcel, Placement, Position, Receipt, Sink, SinkError, StagingSink
from agent.pipeline.backlog import Backlog
from agent.pipeline.burial import Burial
from agent.pipeline.courier import Courier
from agent.pipeline.health import GivingUp, Health, within
from agent.pipeline.ledger import Ledger
from agent.pipeline.witness import Witness
from agent.state.dead_letters import DeadLetters
from agent.state.notes import Notebook
from agent.state.store import Store

_SHARED_ROOM = 2 << 20  # how far a lane may trail before it gives up sharing reads


class Upstream(Protocol):
    def wake(self) -> None: ...
    def rewind(self, lane: str) -> None: ...


class Lane:
    def __init__(
        self, key: str, sink: Sink, dead_letters: DeadLetters, upstream: Upstream, store: Store | None = None
    ) -> None:
        self.key = key
        self.ledger = Ledger()
        self.health = Health(key)
        self._witnesses: list[Witness] = []
        self._burial = Burial(key, dead_letters)
        self._upstream = upstream
        self._backlog = Backlog()
        self._work = Bell()
        self._flushing = False
        self._notebook = Notebook(store or Store(None), key)
        self._use(sink)

    def _use(self, sink: Sink) -> None:
        self.sink = sink
        self._courier = Courier(sink, self.health, self.ledger, self._burial, self._witnesses)
        self._must_resume = isinstance(sink, StagingSink)

    @property
    def hungry(self) -> bool:
        return self._backlog.waiting_bytes < self.sink.send_bytes and not self.health.closing

    @property
    def has_room(self) -> bool:
        return self._backlog.waiting_bytes < self.sink.send_bytes + _SHARED_ROOM and not self.health.closing

    @property
    def busy(self) -> bool:
        return bool(self._backlog.waiting_bytes or self._backlog.in_flight)

    @property
    def settled(self) -> bool:
        return not self.busy and not self.ledger and not self._must_publish

    @property
    def _must_publish(self) -> bool:
        return isinstance(self.sink, StagingSink) and not self._notebook.record.published

    def stalled_for(self) -> float:
        health = self.health
        return time.monotonic() - health.progressed_at if self.busy or health.troubles.causes else 0.0

    def oldest_reads(self) -> dict[tuple[str, str], float]:
        """When the first of what it holds unstored was read, by stream and origin."""
        batches = reversed(self._backlog.batches())
        waiting = {(batch.origin.stream, batch.origin.id): batch.read_at for batch in batches}
        return waiting | self.ledger.oldest_reads

    def unstored_bytes(self, stream: str) -> int:
        batches = self._backlog.batches()
        waiting = sum(batch.end - batch.start for batch in batches if batch.origin.stream == stream)
        return waiting + self.ledger.byte_counts[stream, "read"]

    def put(self, parcel: Parcel, receipt: Receipt, position: Position) -> None:
        if not parcel.payloads and not parcel.rejects and self.settled:
            self._accept(parcel, receipt, position, 0)
            self._settle()
            return
        if not self.busy and not self.health.troubles.causes:
            self.health.note_progress()
        for witness in self._witnesses:
            witness.queued(parcel)
        self._backlog.put(parcel, receipt, position)
        self._work.ring()

    def flush(self) -> None:
        """Store as soon as the queue is empty, without waiting for the sink's own time."""
        if not self.settled:
            self._flushing = True
            self._work.ring()

    def close(self) -> None:
        """Make `run` return once all is stored, or at the sink's next failure."""
        self._work.ring()
        self.health.close()

    def reopen(self, sink: Sink) -> None:
        """After `run` has ended, make ready to run again with another sink."""
        self._use(sink)
        self.health.closing = False
        self.health.backoff.reset()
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
        self._backlog = Backlog()
        self._upstream.rewind(self.key)

    async def run(self) -> None:
        try:
            while not (self.health.closing and self.settled):
                hurry = (self._flushing or self.health.closing) and not self._backlog.waiting_bytes
                if isinstance(self.sink, StagingSink) and (self._must_publish or self._must_resume):
                    await self._catch_up(self.sink)
                elif self.ledger and (hurry or self._courier.on_trial or self.sink.store_in() <= 0):
                    self._flushing = self._flushing and not hurry
                    await self._store()
                elif self._backlog.waiting_bytes:
                    await self._send_some()
                else:
                    self._flushing = False
                    await self._work.wait(self.sink.store_in() if self.ledger else None)
        except GivingUp:
            if self.ledger and not self._must_publish:  # what was accepted need not be repeated
                with suppress(GivingUp):
                    await self._store()

    async def _send_some(self) -> None:
        entries = self._backlog.take(self.sink.send_bytes)
        self._upstream.wake()
        try:
            refused = await self._courier.deliver([entry.parcel for entry in entries])
        except SinkError as error:
            await self._fail(error)
            return
        for parcel, receipt, position, _ in entries:
            self._accept(parcel, receipt, position, refused.pop(id(parcel.batch), 0))
        self._backlog.in_flight = []
        if not self._courier.on_trial:
            self.health.note_progress()

    def _accept(self, parcel: Parcel, receipt: Receipt, position: Position, refused_bytes: int) -> None:
        batch = parcel.batch
        self.ledger.accept(receipt, position, is_watermark=batch.origin.is_file and not batch.replay_for)
        for witness in self._witnesses:
            witness.accepted(parcel, receipt, position)
        self.ledger.count_read(parcel, refused_bytes)

    async def _store(self) -> None:
        try:
            if isinstance(self.sink, StagingSink):
                await self._stage(self.sink)
            else:
                await within(self.sink.deadline, self.sink.store())
                self._settle()
        except SinkError as error:
            await self._fail(error)

    async def _stage(self, sink: StagingSink) -> None:
        note = await within(sink.deadline, sink.stage())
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
                await within(sink.deadline, sink.publish(record.note))
                self._notebook.write(record.note, published=True)
                self._settle()
                self.health.note_success()
                self.health.note_progress()
            if self._must_resume:
                await within(sink.deadline, sink.resume(record.owner, record.note))
                self._must_resume = False
                if not self.busy:  # there is nothing to try it with
                    self.health.note_success()
        except SinkError as error:
            await self.health.back_off(str(error))

    async def _fail(self, error: SinkError) -> None:
        self._start_over()
        await self.health.back_off(str(error))

    def _settle(self, *, watermarks_only: bool = False) -> None:
        for witness in self._witnesses:
            witness.settled()
        self.ledger.settle(watermarks_only=watermarks_only)
