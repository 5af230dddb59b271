"""Joins one stream to its lanes."""

from collections.abc import Mapping

from agent.chunkers.processor import Processor
from agent.model import Batch, Position, Receipt
from agent.pipeline.lane import Lane


class StreamOutlet:
    def __init__(self, processor: Processor, lanes: Mapping[str, Lane]) -> None:
        self.processor = processor
        self.lanes = lanes
        self.most_records = None

    def deliver(self, batch: Batch, position: Position, receipts: Mapping[str, Receipt]) -> None:
        for key, parcel in self.processor.process(batch, receipts).items():
            self.lanes[key].put(parcel, receipts[key], position)

    def flush(self) -> None:
        for lane in self.lanes.values():
            lane.flush()
