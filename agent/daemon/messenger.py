"""Send the agent's own reports on a connection of their own, so that they and the data never wait in line."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from agent.config.lanes import report_sink
from agent.config.reports import ReportSection
from agent.config.schema import SinkConfig
from agent.daemon.agent import Agent
from agent.model import Batch, Origin, Parcel, Sink, SinkError
from agent.sinks import make_sink
from agent.trouble import describe

_DEADLINE_SECONDS = 60.0


class Messenger:
    def __init__(self, agent: Agent, section: Callable[[], ReportSection | None]) -> None:
        """`section` is asked before each send, so that reloads take effect."""
        self._agent = agent
        self._section = section
        self._config: SinkConfig | None = None
        self._sink: Sink | None = None
        self._sent = 0

    async def send(self, payloads: Sequence[bytes], key: bytes | None = None) -> None:
        """Returns once all are stored. After a SinkError, some may be."""
        if not (section := self._section()) or not payloads:
            return
        config = report_sink(self._agent.plan.config, section)
        if config != self._config or not self._sink:
            await self.close()
            self._config, self._sink = config, make_sink(config)
        sink, records = self._sink, list(payloads)
        origin = Origin("", f"report-{self._agent.started_at}", "", "reports")
        offsets, self._sent = range(self._sent, self._sent + len(records)), self._sent + len(records)
        batch = Batch(origin, offsets.start, offsets.stop, records, lambda: offsets, time.time())
        batch.columns = {"_key": [key] * len(records)} if key else {}
        fields = {name: [None] * len(records) for name in config.wanted_fields()}
        try:
            async with asyncio.timeout(sink.deadline or _DEADLINE_SECONDS):
                parcel = Parcel(batch, range(len(records)), records, sum(map(len, records)), fields)
                if failures := await sink.send([parcel]):
                    raise SinkError(failures[0].reason)
                await sink.store()
        except (SinkError, OSError) as error:
            await self.close()  # the next send starts afresh, with any renewed certificate
            raise SinkError(describe(error)) from None

    async def close(self) -> None:
        sink, self._sink = self._sink, None
        if sink:
            with suppress(OSError):
                await asyncio.wait_for(sink.close(), 2)
