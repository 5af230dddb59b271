"""The key and headers of each record of a parcel."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from struct import Struct
from typing import Any

from agent.config.kafka import KafkaConfig
from agent.formats.varints import varint
from agent.model import Parcel, pick
from agent.sinks.kafka.encoding import NULL, encode_header, make_bodies, sized
from agent.sinks.kafka.facts import Facts, as_bytes
from agent.sinks.kafka.memo import KeyMemo
from agent.sinks.kafka.partitioner import Keys

_INT64 = Struct(">q")
_UINT64 = Struct(">Q")
# Each is a header up to where its value starts.
_MID = sized(b"_mid") + varint(16)
_OTS = sized(b"_ots") + varint(8)
_CRC = sized(b"messageCRC") + varint(8)
_AUDIT = sized(b"loggingAuditHeaders")


class RecordMaker:
    def __init__(self, config: KafkaConfig, facts: Facts) -> None:
        self._config = config
        self._facts = facts
        self._fixed = [encode_header(name, as_bytes(text)) for name, text in config.headers.items()]
        self._sized_keys = KeyMemo(sized, NULL)
        self.adds_headers = bool(
            config.headers or config.origin_headers or config.singer_headers or config.singer_audit_headers
        )

    def keys(self, parcel: Parcel) -> Keys | None:
        """None if no record has one."""
        if self._config.key_field:
            values = parcel.fields[self._config.key_field]
            try:
                return list(map(str.encode, values))
            except (TypeError, UnicodeError):
                return list(map(as_bytes, values))
        keys = _column(parcel, "_key") if self._config.key == "record" else None
        return None if not keys or (keys[0] is None and keys.count(None) == len(keys)) else keys

    def bodies(self, parcel: Parcel, keys: Keys | None) -> list[bytes]:
        sized_keys = repeat(NULL) if keys is None else self._sized_keys.look_up(keys)
        return make_bodies(sized_keys, parcel.payloads, self._headers(parcel))

    def _headers(self, parcel: Parcel) -> Iterable[bytes]:
        config = self._config
        shared = self._fixed + [
            encode_header(name, as_bytes(text))
            for name, fact in config.origin_headers.items()
            if (text := self._facts.about(parcel.batch.origin, fact)) is not None
        ]
        count = len(shared) + 2 * config.singer_headers
        audits = _column(parcel, "_audit_headers") if config.singer_audit_headers else None
        if not audits or not any(audits):
            return self._common(parcel, varint(count), b"".join(shared))
        plain, audited, checked = (varint(count + more) for more in range(3))
        checksums = _column(parcel, "_checksum") or repeat(None)
        return [
            plain + common
            if audit is None
            else b"".join((audited, common, _AUDIT, sized(audit)))
            if crc is None
            else b"".join((checked, common, _AUDIT, sized(audit), _CRC, _INT64.pack(crc)))
            for common, audit, crc in zip(self._common(parcel, b"", b"".join(shared)), audits, checksums)
        ]

    def _common(self, parcel: Parcel, count: bytes, shared: bytes) -> Iterable[bytes]:
        """The headers that every record has, after `count`."""
        if not self._config.singer_headers:
            return repeat(count + shared)
        start = count + _MID + _UINT64.pack(parcel.batch.origin.inode)
        pack = Struct(f">{len(start)}sq{len(_OTS)}sq{len(shared)}s").pack
        nanos = _column(parcel, "_nanos")
        times: Iterable[int] = repeat(0) if nanos is None else [time or 0 for time in nanos]
        return map(pack, repeat(start), _ends(parcel), repeat(_OTS), times, repeat(shared))


def _column(parcel: Parcel, name: str) -> Sequence[Any] | None:
    column = parcel.batch.columns.get(name)
    return None if column is None else pick(column, parcel.rows)


def _ends(parcel: Parcel) -> Sequence[int]:
    """Where the framing does not say, a record ends where the next begins."""
    batch = parcel.batch
    if ends := _column(parcel, "_end"):
        return ends
    following = list(batch.offsets()[1:])
    following += [batch.end] * (len(batch.records) - len(following))
    return [following[row] for row in parcel.rows]
