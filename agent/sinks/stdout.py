"""The stdout sink."""

from collections.abc import Sequence
from functools import partial

from agent.blocking import BlockingCalls
from agent.model import Failure, Parcel, Sink
from agent.sinks.streams import Stream, join_lines


class StdoutSink(Sink):
    deadline = None  # a pager may wait for its user

    def __init__(self) -> None:
        self._calls = BlockingCalls()
        self._stream: Stream | None = None

    async def send(self, parcels: Sequence[Parcel]) -> Sequence[Failure]:
        self._stream = self._stream or Stream.standard(1)
        await self._calls.run(partial(self._stream.write, join_lines(parcels)))
        return ()

    async def probe(self, patience: float) -> str:
        Stream.standard(1)
        return "standard output"

    async def close(self) -> None:
        self._calls.stop()
