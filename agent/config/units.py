"""Durations and sizes as people write them."""

import re

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"": 1, "b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("i", 1024))
}
_QUANTITY = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", re.ASCII)


def parse_duration(text: str) -> float:
    """Seconds. Several parts add up, as in `1h30m`."""
    lowered = text.strip().lower()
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
