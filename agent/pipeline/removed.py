"""Stands in for a sink that left the configuration while it was behind.

Its share becomes dead letters. Sent on unasked, it might reach a sink that was never meant to see it.
"""

from collections.abc import Sequence

from agent.config.schema import SinkConfig
from agent.config.sections import SinkSection
from agent.model import Failure, Parcel, Sink, Verdict

_REASON = "its sink was taken out of the configuration"


class Removed(SinkSection):
    """What is left of its configuration."""


LaneConfig = SinkConfig | Removed


class RemovedSink(Sink):
    async def send(self, parcels: Sequence[Parcel]) -> Sequence[Failure]:
        return [
            Failure(number, range(len(parcel.payloads)), Verdict.REFUSED, _REASON)
            for number, parcel in enumerate(parcels)
        ]
