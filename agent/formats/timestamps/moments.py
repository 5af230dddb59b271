"""From the parts of a written time to RFC 3339: what is missing is supplied, and the rest checked."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from datetime import timezone as fixed_zone

from agent.formats.timestamps.layouts import MONTHS

EPOCH = datetime(1970, 1, 1)
MAX_SKEW = timedelta(days=7)  # how far ahead a time without a year may be
_YEARS_BETWEEN_LEAP_DAYS = 8
_MAX_OFFSET_MINUTES = 18 * 60
_FRACTION_DIGITS = 9
_UTC_NAMES = "Z", "UTC", "GMT"

Parts = Mapping[str, str]


def find_zone(name: str) -> tzinfo | None:
    """None is the machine's own zone."""
    if name == "local":
        return None
    if name in _UTC_NAMES or name.startswith(("+", "-")):
        return fixed_zone(timedelta(minutes=offset_minutes(name)))
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, OSError):
        raise ValueError(f"unknown zone {name!r}") from None


def assemble(parts: Parts, zone: tzinfo | None, now: float) -> str:
    """Raises ValueError or OverflowError if there is no such time."""
    fraction = parts.get("fraction", "")
    if "milliseconds" in parts:
        fraction = parts["milliseconds"].zfill(3) + fraction
    if "epoch" in parts:
        wall, offset = EPOCH + timedelta(seconds=int(parts["epoch"] or 0)), "Z"
    else:
        wall = _wall_clock(parts, now)
        offset = _offset(parts, wall, zone)
    return f"{wall.isoformat()}{fraction and '.'}{fraction[:_FRACTION_DIGITS]}{offset}"


def _wall_clock(parts: Parts, now: float) -> datetime:
    if "year" in parts:
        return _in_year(parts, int(parts["year"]))
    if "short_year" in parts:
        return _in_year(parts, 1969 + (int(parts["short_year"]) - 69) % 100)
    latest = EPOCH + timedelta(seconds=now) + MAX_SKEW
    for year in range(latest.year, latest.year - _YEARS_BETWEEN_LEAP_DAYS - 1, -1):
        with suppress(ValueError):
            # By the day, so that all times of one minute fall in the same year.
            if (wall := _in_year(parts, year)).date() <= latest.date():
                return wall
    raise ValueError("no year has that day")


def _in_year(parts: Parts, year: int) -> datetime:
    hour, minute, second = int(parts.get("hour", 0)), int(parts.get("minute", 0)), int(parts.get("second", 0))
    if "half" in parts:
        hour = hour % 12 + (12 if parts["half"].lower() == "pm" else 0)
    if second == 60:  # few readers accept a leap second
        second = 59
    if "day_of_year" in parts:
        wall = datetime(year, 1, 1, hour, minute, second) + timedelta(days=int(parts["day_of_year"]) - 1)
        if wall.year != year:
            raise ValueError("the year has no such day")
        return wall
    month = int(parts["month"]) if "month" in parts else MONTHS[parts["month_name"].lower()]
    return datetime(year, month, int(parts["day"]), hour, minute, second)


def _offset(parts: Parts, wall: datetime, zone: tzinfo | None) -> str:
    written = parts.get("offset", parts.get("zone_name", "")).upper()
    if written in _UTC_NAMES:
        return "Z"
    if "offset" in parts:
        return _show_offset(written[0], abs(offset_minutes(written)))
    # Around a change of the clocks, fold 0 has the offset from before it, and fold 1 that from after.
    for fold in 0, 1:
        local = wall.replace(tzinfo=zone, fold=fold)
        if not written or local.astimezone(zone).tzname() == written:
            minutes = round((wall.replace(tzinfo=UTC).timestamp() - local.timestamp()) / 60)
            return _show_offset("-" if minutes < 0 else "+", abs(minutes)) if minutes else "Z"
    raise ValueError("an abbreviation of some other zone")


def offset_minutes(text: str) -> int:
    if text in _UTC_NAMES:
        return 0
    hours, minutes = int(text[1:3]), int(text[3:].removeprefix(":") or 0)
    if minutes > 59 or hours * 60 + minutes > _MAX_OFFSET_MINUTES:
        raise ValueError(f"{text!r} is not an offset from UTC")
    return (hours * 60 + minutes) * (-1 if text[0] == "-" else 1)


def _show_offset(sign: str, minutes: int) -> str:
    return f"{sign}{minutes // 60:02}:{minutes % 60:02}"
