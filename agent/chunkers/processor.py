"""A stream's way from records to the parcels of its lanes."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from agent.chunkers.events import encode_events
from agent.chunkers.matching import CUT_OFF, NO_MATCH, Matcher
from agent.config.schema import StreamConfig
from agent.config.sections import Encoding
from agent.formats.extraction import ABSENT, pick
from agent.formats.patterns import Pattern, PatternError
from agent.formats.timestamps import rfc3339
from agent.model import Batch, ConfigError, Parcel

log = logging.getLogger("tailrace")


class Processor:
    def __init__(self, name: str, config: StreamConfig, encodings: Mapping[str, Encoding]) -> None:
        self._encodings = encodings
        self._host = os.uname().nodename
        self._names = list(config.chunkers)
        self._patterns = []
        for chunker_name, chunker in config.chunkers.items():
            try:
                self._patterns.append(Pattern(chunker.regex))
            except PatternError as error:
                raise ConfigError(f"streams.{name}.chunkers.{chunker_name}.regex: {error}") from None
        self._matcher = Matcher(self._patterns) if self._patterns else None
        self.counts: Counter[str] = Counter()
        self._warned: set[str] = set()

    def process(self, batch: Batch, lanes: Collection[str]) -> dict[str, Parcel]:
        rows = range(len(batch.records))
        parcels: dict[str, Parcel] = {}
        for encoding in {self._encodings[lane] for lane in lanes}:
            payloads = batch.records if encoding == "raw" or not rows else self._events(batch)
            parcels[encoding] = Parcel(batch, rows, payloads, sum(map(len, payloads)))
        return {lane: parcels[self._encodings[lane]] for lane in lanes}

    def _events(self, batch: Batch) -> list[bytes]:
        messages = self._decode(batch)
        path = os.fsencode(batch.origin.path).decode(errors="replace")
        defaults = {"timestamp": rfc3339(batch.read_at), "source_host": self._host, "file": path}
        if not self._matcher:
            return encode_events({"message": messages}, defaults)
        events = [b""] * len(messages)
        for group in self._matcher.match(messages):
            winner, rows, columns = group.winner, group.rows, group.columns
            labels: dict[str, Any] = {"regex_cut_off": True} if winner == CUT_OFF else {}
            if winner not in (NO_MATCH, CUT_OFF):
                labels = {"chunker": self._names[winner]}
            whole = pick(messages, rows)
            if "message" in columns:
                whole = [
                    line if part is ABSENT else part for line, part in zip(whole, columns.pop("message"))
                ]
            for row, event in zip(rows, encode_events({"message": whole} | columns, defaults | labels)):
                events[row] = event
        return events

    def _decode(self, batch: Batch) -> list[str]:
        try:
            return list(map(bytes.decode, batch.records))
        except UnicodeDecodeError:
            texts = [record.decode(errors="replace") for record in batch.records]
        self.counts["undecodable"] += sum(
            text.encode() != record for text, record in zip(texts, batch.records)
        )
        if batch.origin.id not in self._warned:
            self._warned.add(batch.origin.id)
            log.warning("%s: has bytes that are not UTF-8; is `charset` right?", batch.origin.path)
        return texts
