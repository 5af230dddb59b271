"""Cut a send into bulk requests, and write their bodies."""

from base64 import urlsafe_b64encode
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import accumulate, repeat
from operator import contains, itemgetter
from typing import Any, NamedTuple, TypeVar

import msgspec
from isal.isal_zlib import crc32

from agent.config.elasticsearch import ElasticsearchConfig
from agent.formats.framing import PLACE_COLUMN
from agent.model import Parcel
from agent.sinks.elasticsearch.indexes import Placement, place

T = TypeVar("T")

_QUOTE = ord('"')
_TIME_KEY = b'"@timestamp"'
_after_brace = itemgetter(slice(1, None))
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Piece(NamedTuple):
    """The payloads of parcel `number` from `start` on, as a parcel of their own."""

    number: int
    start: int
    parcel: Parcel


def cut_requests(parcels: Sequence[Parcel], max_bytes: int, max_records: int) -> list[list[Piece]]:
    requests: list[list[Piece]] = []
    size = count = 0
    for number, parcel in enumerate(parcels):
        for piece in _pieces(number, parcel, max_bytes, max_records):
            size, count = size + piece.parcel.size, count + len(piece.parcel.payloads)
            if not requests or size > max_bytes or count > max_records:
                requests.append([])
                size, count = piece.parcel.size, len(piece.parcel.payloads)
            requests[-1].append(piece)
    return requests


def _pieces(number: int, parcel: Parcel, max_bytes: int, max_records: int) -> Iterator[Piece]:
    total = len(parcel.payloads)
    if parcel.size <= max_bytes and 0 < total <= max_records:
        yield Piece(number, 0, parcel)
        return
    starts = list(accumulate(map(len, parcel.payloads), initial=0))
    start = 0
    while start < total:
        fitting = bisect_right(starts, starts[start] + max_bytes) - 1
        stop = min(max(fitting, start + 1), start + max_records)
        yield Piece(number, start, parcel.pick(range(start, stop)))
        start = stop


def encode(config: ElasticsearchConfig, parcel: Parcel, document_type: str | None) -> tuple[bytes, Placement]:
    """An action line and a document for each payload, made by one `%` over the whole parcel."""
    batch = parcel.batch
    offsets = _select(batch.offsets(), parcel.rows)
    placement = place(config, parcel, offsets)

    index, index_columns = _slot(placement.name)
    action = b'{"create":{"_index":"' + index + b'",'
    if document_type:
        action += b'"_type":' + _literal(msgspec.json.encode(document_type)) + b","
    action += b'"_id":"' + _origin_key(batch.origin.id) + b'.%d.%d"}}\n'
    checksums = map(crc32, _select(batch.records, parcel.rows))
    document, document_columns = _documents(parcel, placement.time if config.add_timestamp else None)

    places = _select(batch.columns[PLACE_COLUMN], parcel.rows) if PLACE_COLUMN in batch.columns else offsets
    columns: list[Iterable[Any]] = [*index_columns, places, checksums, *document_columns]
    values: list[Any] = [None] * (len(columns) * len(offsets))
    for position, column in enumerate(columns):
        values[position :: len(columns)] = column
    return (action + document) * len(offsets) % tuple(values), placement


def _select(column: Sequence[T], rows: Sequence[int]) -> Sequence[T]:
    return column if len(rows) == len(column) else [column[row] for row in rows]


@lru_cache(maxsize=4096)
def _origin_key(origin_id: str) -> bytes:
    return urlsafe_b64encode(blake2b(origin_id.encode(errors="surrogatepass"), digest_size=12).digest())


def _literal(text: bytes) -> bytes:
    return text.replace(b"%", b"%%")


def _slot(value: str | Sequence[str]) -> tuple[bytes, list[Iterable[bytes]]]:
    """A part of the template and what fills it, for text that needs no escapes in JSON."""
    return (_literal(value.encode()), []) if isinstance(value, str) else (b"%b", [map(str.encode, value)])


def _documents(parcel: Parcel, time: str | Sequence[str] | None) -> tuple[bytes, list[Iterable[bytes]]]:
    payloads = parcel.payloads
    joined = b"".join(payloads)
    if b"\n" in joined:  # white space in JSON, but the start of another action in a bulk body
        payloads = [payload.replace(b"\n", b" ") for payload in payloads]
    own = parcel.fields.get("@timestamp") or [None] * len(payloads)
    lacking = own.count(None)
    if time is None or not lacking:
        return b"%b\n", [payloads]
    none_is_empty = all(map(contains, payloads, repeat(_QUOTE)))
    if lacking < len(payloads) or not none_is_empty or (b"@" in joined and _TIME_KEY in joined):
        times = [time] * len(payloads) if isinstance(time, str) else time
        return b"%b\n", [map(_stamp_one, payloads, own, times)]
    slot, columns = _slot(time)
    return b'{"@timestamp":"' + slot + b'",%b\n', [*columns, map(_after_brace, payloads)]


def _stamp_one(payload: bytes, own: Any, time: str) -> bytes:
    if own is not None:
        return payload
    if _QUOTE not in payload or _TIME_KEY in payload:  # the server refuses a key that is there twice
        return msgspec.json.encode(_decode_members(payload) | {"@timestamp": time})
    return b'{"@timestamp":"%b",%b' % (time.encode(), payload[1:])
