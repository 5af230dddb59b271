"""What happens to records straight after framing: redaction, then keep, drop and sample."""

import zlib
from collections.abc import Sequence

import msgspec

from agent.chunkers.chunker import compile_pattern
from agent.chunkers.redaction import Redactor, without_escapes
from agent.chunkers.tables import decode_all
from agent.config.schema import StreamConfig
from agent.formats.extraction import Extractor
from agent.model import Batch, pick

_MIXER, _RANGE = 0x9E3779B1, 1 << 32  # a CRC alone is too linear to sample by


class Screen:
    def __init__(self, config: StreamConfig, where: str) -> None:
        self._redactors = [
            Redactor(compile_pattern(rule.regex, f"{where}.redact"), rule.replacement)
            for rule in config.redact
        ]
        self._keep = [
            Extractor(compile_pattern(regex, f"{where}.keep"), captures=False) for regex in config.keep
        ]
        self._drop = [
            Extractor(compile_pattern(regex, f"{where}.drop"), captures=False) for regex in config.drop
        ]
        self.share = config.sample
        self._is_json = config.record_format == "json"
        self._drops_blanks = config.record_format in ("json", "syslog") and not config.beanstalk

    def apply(self, batch: Batch) -> Batch:
        records = batch.records
        rows: Sequence[int] = range(len(records))
        if self._drops_blanks and (not all(records) or any(map(bytes.isspace, records))):
            rows = [row for row in rows if records[row].strip()]
        if self._redactors or self._keep or self._drop:
            texts = decode_all(records)
            if self._redactors:
                batch, texts = self._redact(self._without_secret_keys(batch), texts)
            rows = self._select(texts, rows)
        if (threshold := self.share * _RANGE) < _RANGE:
            # By place and content, so that every lane and every re-read picks the same records.
            hashes = list(map(zlib.crc32, batch.records, batch.offsets()))
            rows = [row for row in rows if hashes[row] * _MIXER % _RANGE < threshold]
        if len(rows) < len(records):
            batch = batch.only(rows)
            batch.filtered += len(records) - len(rows)
        return batch

    def _redacted(self, texts: list[str]) -> list[str]:
        for redactor in self._redactors:
            texts = redactor.redact(texts)
        return texts

    def _without_secret_keys(self, batch: Batch) -> Batch:
        """Redacted, such keys would be alike: they would share a partition, and compaction would keep one."""
        keys = batch.columns.get("_key", ())
        distinct = list(set(keys) - {None})
        texts = decode_all(distinct)
        secret = {key for key, text, result in zip(distinct, texts, self._redacted(texts)) if text != result}
        if not secret:
            return batch
        columns = {**batch.columns, "_key": [None if key in secret else key for key in keys]}
        return msgspec.structs.replace(batch, columns=columns)

    def _redact(self, batch: Batch, texts: list[str]) -> tuple[Batch, list[str]]:
        plain = list(map(without_escapes, texts)) if self._is_json else texts
        if (results := self._redacted(plain)) == plain:
            return batch, texts
        # An untouched record keeps its very bytes.
        records = [
            record if old == new else new.encode() for record, old, new in zip(batch.records, plain, results)
        ]
        columns = dict(batch.columns)
        if "_checksum" in columns:  # the old one would be wrong, and would tell of the secret
            changes = zip(columns["_checksum"], batch.records, records)
            columns["_checksum"] = [
                crc if crc is None or old is new else zlib.crc32(new) for crc, old, new in changes
            ]
        texts = [text if old == new else new for text, old, new in zip(texts, plain, results)]
        return msgspec.structs.replace(batch, records=records, columns=columns, size=0), texts

    def _select(self, texts: list[str], rows: Sequence[int]) -> Sequence[int]:
        """A pattern that is cut off decides nothing, and the record ships."""
        if self._keep:
            unwanted = rows
            for extractor in self._keep:
                unwanted = extractor.run(pick(texts, unwanted), unwanted).misses
            rows = sorted(set(rows).difference(unwanted))
        for extractor in self._drop:
            found = extractor.run(pick(texts, rows), rows)
            rows = sorted([*found.misses, *found.cut_off])
        return rows
