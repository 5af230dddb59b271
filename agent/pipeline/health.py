"""How a lane's sink is doing, and the waits that follow from that."""

import asyncio
import time
from bisect import bisect_left
from collections.abc import Awaitable
from typing import TypeVar

from agent.bell import Bell
from agent.model import SinkError
from agent.pipeline.retry import Backoff
from agent.trouble import Troubles, describe

T = TypeVar("T")

SEND_BUCKETS = 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0  # seconds


class GivingUp(Exception):
    """The sink failed while the lane was closing."""


class Health:
    def __init__(self, lane: str) -> None:
        self.subject = f"sink {lane}"
        self.troubles = Troubles()
        self.backoff = Backoff()
        self.progressed_at = time.monotonic()
        self.errors = 0
        self.sends = [0] * (len(SEND_BUCKETS) + 1)  # by duration
        self.send_seconds = 0.0
        self.closing = False
        self._closed = Bell()

    @property
    def is_failing(self) -> bool:
        return self.subject in self.troubles.causes

    def note_progress(self) -> None:
        self.progressed_at = time.monotonic()

    def note_success(self) -> None:
        self.backoff.reset()
        self.troubles.resolve(self.subject)

    def note_send(self, seconds: float) -> None:
        self.sends[bisect_left(SEND_BUCKETS, seconds)] += 1
        self.send_seconds += seconds

    def close(self) -> None:
        self.closing = True
        self._closed.ring()

    async def back_off(self, cause: str, subject: str | None = None) -> None:
        """Report a failure, by default the sink's, and wait. Once closing, raise GivingUp instead."""
        self.errors += 1
        self.troubles.report(subject or self.subject, cause)
        if not self.closing:
            await self._closed.wait(self.backoff.next_delay())
        if self.closing:
            raise GivingUp


async def within(seconds: float | None, call: Awaitable[T]) -> T:
    """Await a call to a sink, whose every failure is then a SinkError."""
    try:
        async with asyncio.timeout(seconds) as deadline:
            return await call
    except OSError as error:
        if isinstance(error, BrokenPipeError) and seconds is None:
            raise  # whoever read our output has had enough
        raise SinkError(f"no answer in {seconds:g}s" if deadline.expired() else describe(error)) from None
