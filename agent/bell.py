"""A cheap wake-up for one waiting task."""

import asyncio


class Bell:
    """A ring while nobody waits is not remembered: check the condition, then wait without yielding."""

    def __init__(self) -> None:
        self._waiter: asyncio.Future[None] | None = None

    def ring(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def wait(self, timeout: float | None = None) -> None:
        loop = asyncio.get_running_loop()
        self._waiter = loop.create_future()
        # uvloop rounds to milliseconds, and a timer that fires early would make the caller spin.
        timer = None if timeout is None else loop.call_later(max(0.0, timeout) + 0.001, self.ring)
        try:
            await self._waiter
        finally:
            if timer:
                timer.cancel()
