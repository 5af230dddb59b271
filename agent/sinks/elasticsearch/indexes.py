"""Each event's time and index. Neither the clock nor an event's neighbours decide, so a replay agrees."""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from agent.config.elasticsearch import ElasticsearchConfig
from agent.formats.timestamps import rfc3339
from agent.model import Batch, Parcel

_DAY = 86400
_DAYS_AHEAD = 1  # allows for a wrong zone
_EPOCH = date(1970, 1, 1)
_MILLISECONDS_FROM = 10**11  # as seconds, this would be past the year 5000
# What Elasticsearch's default date format takes as it stands.
_STRICT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(Z|[+-](?:0\d|1[0-7]):[0-5]\d)", re.ASCII)
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_STANDARD_DATES = {"daily": "%Y.%m.%d", "weekly": "%G.w%V", "monthly": "%Y.%m", "yearly": "%Y"}
_LOGCHUNK_DATES = {
    "daily": "{day.year}-{day.month}-{day.day}",
    "weekly": "wstart-{monday.day}-{monday.month}-{monday.year}",
    "monthly": "{day.year}-{day.month}",
    "yearly": "{day.year}",
}


class Placement(NamedTuple):
    """Each is one value for the whole parcel, or else one for each event."""

    name: str | Sequence[str]  # of the index
    time: str | Sequence[str]  # RFC 3339


def place(config: ElasticsearchConfig, parcel: Parcel, offsets: Sequence[int]) -> Placement:
    batch = parcel.batch
    stamps = _own_times(parcel)
    seen_day = _seen_day(batch, offsets[0])
    if seen_day == _seen_day(batch, offsets[-1]):
        if not any(stamps):
            return Placement(_index(config, batch.read_at, seen_day), rfc3339(batch.read_at))
        day = _common_day(stamps)
        if day is not None and _is_plausible(config, day, seen_day):
            return Placement(_index(config, batch.read_at, day), stamps)
    placed = [
        _place_one(config, batch, stamp, _seen_day(batch, offset)) for stamp, offset in zip(stamps, offsets)
    ]
    return Placement(*zip(*placed))


def current_index(config: ElasticsearchConfig, read_at: float) -> str:
    """Where an event goes that happened just as it was read."""
    return _index(config, read_at, int(read_at // _DAY))


def _own_times(parcel: Parcel) -> Sequence[Any]:
    stamps = parcel.fields.get("timestamp") or [None] * len(parcel.payloads)
    if any(preferred := parcel.fields.get("@timestamp", ())):
        return [first or second for first, second in zip(preferred, stamps)]
    return stamps


def _seen_day(batch: Batch, offset: int) -> int:
    passed = bisect_right(batch.first_seen, offset, key=itemgetter(0))
    return int((batch.first_seen[passed - 1][1] if passed else batch.read_at) // _DAY)


def _is_plausible(config: ElasticsearchConfig, day: float, seen_day: int) -> bool:
    return max(1, seen_day - config.max_event_age / _DAY) <= day <= seen_day + _DAYS_AHEAD


def _place_one(config: ElasticsearchConfig, batch: Batch, stamp: Any, seen_day: int) -> tuple[str, str]:
    epoch = _epoch(stamp)
    if epoch is None or not _is_plausible(config, epoch // _DAY, seen_day):
        return _index(config, batch.read_at, seen_day), rfc3339(batch.read_at)
    is_strict = isinstance(stamp, str) and _STRICT.fullmatch(stamp)
    return _index(config, batch.read_at, int(epoch // _DAY)), stamp if is_strict else rfc3339(epoch)


def _epoch(stamp: Any) -> float | None:
    """Of ISO 8601 text, or of a number of seconds or milliseconds."""
    try:
        if isinstance(stamp, int | float):
            return stamp / 1000 if stamp >= _MILLISECONDS_FROM else stamp
        moment = datetime.fromisoformat(stamp)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (TypeError, ValueError, OverflowError):
        return None


def _common_day(stamps: Sequence[Any]) -> int | None:
    """The UTC day of them all, if they are strict times of one shape and zone, which sort as text."""
    try:
        distinct = list(set(stamps))
        joined = "\n".join([*distinct, ""]).encode()
        deque(map(datetime.fromisoformat, distinct), 0)
    except (TypeError, ValueError):
        return None
    if not (strict := _STRICT.fullmatch(distinct[0])):
        return None
    shape = joined[: strict.end() + 1].translate(_DIGITS_TO_ZERO)
    if joined.translate(_DIGITS_TO_ZERO) != shape * len(distinct):
        return None
    if strict[1] != "Z" and joined.count(f"{strict[1]}\n".encode()) != len(distinct):
        return None
    first, last = (datetime.fromisoformat(end(distinct)).timestamp() // _DAY for end in (min, max))
    return int(first) if first == last else None


def _index(config: ElasticsearchConfig, read_at: float, day: int) -> str:
    prefix, rotation = config.index_prefix, config.index_rotation
    if config.data_stream or rotation == "none":
        return prefix.lower()
    if config.index_style == "logchunk":
        return _logchunk_name(prefix, rotation, date.fromtimestamp(read_at))
    return _standard_name(prefix, rotation, day)


@lru_cache(maxsize=1024)
def _standard_name(prefix: str, rotation: str, day: int) -> str:
    return f"{prefix}-{_EPOCH + timedelta(day):{_STANDARD_DATES[rotation]}}"


@lru_cache(maxsize=1024)
def _logchunk_name(prefix: str, rotation: str, day: date) -> str:
    monday = day - timedelta(day.weekday())
    return f"{prefix.lower()}-{_LOGCHUNK_DATES[rotation].format(day=day, monday=monday)}"
