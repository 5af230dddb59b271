"""Habits shared by everything that writes to the state directory."""

import json
import os
from typing import IO, Any

from agent.model import RunError

# Left free for the watermarks and for the machine's other work.
RESERVE_BYTES = 128 << 20
_MAX_HEADER_BYTES = 1 << 20


def sync_directory(path: str) -> None:
    descriptor = os.open(path or ".", os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def spare_bytes(directory: str) -> int:
    """What may be written there without taking the disk's last space."""
    disk = os.statvfs(directory)
    reserve = min(RESERVE_BYTES, disk.f_blocks * disk.f_frsize // 10)
    return max(0, disk.f_bavail * disk.f_frsize - reserve)


def json_line(value: dict[str, Any]) -> bytes:
    return json.dumps(value).encode() + b"\n"


def read_json_line(file: IO[bytes]) -> dict[str, Any]:
    """Raises ValueError if the next line is not a JSON object."""
    value = json.loads(file.readline(_MAX_HEADER_BYTES))
    if not isinstance(value, dict):
        raise ValueError("expected a JSON object")
    return value


def read_header(file: IO[bytes], format_name: str, version: int) -> dict[str, Any]:
    header = read_json_line(file)
    if header.get("format") != format_name:
        raise ValueError(f"not a {format_name} file")
    if header.get("version") != version:
        raise RunError(f"{file.name} has format version {header.get('version')}; it needs a newer Tailrace")
    return header
