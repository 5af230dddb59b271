"""What a worker and its parent say to each other over their socket."""

import pickle
import socket
import struct
from typing import Any

from msgspec import Struct

from agent.config.schema import Config
from agent.telemetry.snapshot import Snapshot

TAPPED_BYTES = 4 << 20  # of events in one report
_LENGTH = struct.Struct("I")


class Orders(Struct):
    """Comes first. A worker does not read the configuration, which may have changed since."""

    config: Config
    timeout: float | None
    log_level: int


class Wishes(Struct):
    """What operators have asked for. Each replaces the last, and the first follows the orders."""

    paused: set[tuple[str, str]]  # streams and lanes
    tapped: set[str]


def packed(message: Orders | Wishes) -> bytes:
    data = pickle.dumps(message)
    return _LENGTH.pack(len(data)) + data


def receive(parent: socket.socket) -> Any:
    """The next message and no more, or None once the parent has closed its side or died."""
    try:
        (size,) = _LENGTH.unpack(parent.recv(_LENGTH.size, socket.MSG_WAITALL))
        return pickle.loads(parent.recv(size, socket.MSG_WAITALL))
    except (struct.error, EOFError, pickle.UnpicklingError, ConnectionError):
        return None


class Ended(Struct, tag=True):
    problems: list[str]


class Measured(Struct, tag=True):
    snapshot: Snapshot


class Granted(Struct, tag=True):
    """The answer to each `Wishes`."""


class Tapped(Struct, tag=True):
    stream: str
    events: list[str]
    missed: int


# What a worker sends, one JSON line each.
Report = Ended | Measured | Granted | Tapped
