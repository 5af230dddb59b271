"""A Thrift record's key is log text too, and Kafka would be sent it."""

from msgspec.structs import replace

from agent.chunkers.chunker import compile_pattern
from agent.chunkers.redaction import Redactor
from agent.config.schema import StreamConfig
from agent.model import Batch


class KeyScreen:
    """Leaves out a key in which a `redact` rule matches, or is cut off.

    Redacted, such keys would be alike: they would share one partition, and compaction would keep one record.
    """

    def __init__(self, config: StreamConfig, where: str) -> None:
        self._redactors = [
            Redactor(compile_pattern(rule.regex, f"{where}.redact"), rule.replacement)
            for rule in config.redact
        ]

    def apply(self, batch: Batch) -> Batch:
        if not self._redactors or not (keys := batch.columns.get("_key")):
            return batch
        distinct = list(set(keys) - {None})
        results = texts = [key.decode(errors="replace") for key in distinct]
        for redactor in self._redactors:
            results = redactor.redact(results)
        if results == texts:
            return batch
        secret = {key for key, text, result in zip(distinct, texts, results) if text != result}
        return replace(
            batch, columns={**batch.columns, "_key": [None if key in secret else key for key in keys]}
        )
