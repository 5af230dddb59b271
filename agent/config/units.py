"""Durations and sizes as people write them."""

import re

_UNITS_OF_TIME = {
    0.001: "ms msec millisecond milliseconds",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
    604800: "w week weeks",
}
_SECONDS = {unit: seconds for seconds, units in _UNITS_OF_TIME.items() for unit in units.split()}
_BYTES = {"": 1, "b": 1, "bytes": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("i", 1024))
}
_QUANTITY = re.compile(r"\s*(?<![0-9.])([0-9]{1,15}(?:\.[0-9]+)?|\.[0-9]+)\s*([a-z]*)\s*")


def parse_duration(text: str) -> float:
    """Seconds. Several parts add up, as in `1h30m`."""
    lowered = " ".join(text.lower().split())
    parts = _QUANTITY.findall(lowered)
    if lowered == "0":
        return 0.0
    if not parts or _QUANTITY.sub("", lowered) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f"{text!r} is not a duration; write it with a unit, as in 250ms, 30s, 5m, 2h or 7d")
    return float(sum(float(number) * _SECONDS[unit] for number, unit in parts))


def parse_size(text: str) -> int:
    match = _QUANTITY.fullmatch(text.lower())
    if not match or match[2] not in _BYTES:
        raise ValueError(f"{text!r} is not a size; write bytes, or a unit as in 64KiB, 1MiB or 2GB")
    return int(float(match[1]) * _BYTES[match[2]])


def show_size(size: float) -> str:
    for unit in "B", "KiB", "MiB", "GiB":
        if size < 1024:
            return f"{size:.0f} {unit}" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"
