"""Blocking calls that may take as long as they like."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

_Job = tuple[Callable[[], None], asyncio.Future[Exception | None]]


class BlockingCalls:
    """Runs calls in turn on a thread that, unlike an executor's, does not hold up the exit."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[_Job | None] | None = None
        self._last: asyncio.Future[Exception | None] | None = None

    async def run(self, call: Callable[[], None]) -> None:
        """If cancelled, a call that has begun goes on, and the next one waits for it."""
        if self._last and not self._last.done():
            await asyncio.shield(self._last)
        if self._jobs is None:
            self._jobs = SimpleQueue()
            threading.Thread(target=self._serve, args=[self._jobs], daemon=True).start()
        outcome = self._last = asyncio.get_running_loop().create_future()
        self._jobs.put((call, outcome))
        if error := await asyncio.shield(outcome):
            raise error

    def stop(self, last_call: Callable[[], None] = lambda: None) -> None:
        """End the thread once it is free, without waiting for that."""
        if self._jobs:
            self._jobs.put((last_call, asyncio.get_running_loop().create_future()))
            self._jobs.put(None)
            self._jobs = None

    @staticmethod
    def _serve(jobs: "SimpleQueue[_Job | None]") -> None:
        while job := jobs.get():
            call, outcome = job
            result = None
            try:
                call()
            except Exception as error:
                result = error
            del job, call  # they hold the data
            with suppress(RuntimeError):  # the loop has closed
                outcome.get_loop().call_soon_threadsafe(outcome.set_result, result)
