"""Singer's deciders: a file of numbers from 0 to 100 that pause and sample streams across a fleet."""

import json
import logging
import os
import random
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from agent.config.document import read_limited
from agent.config.singer_options import DeciderConfig
from agent.model import ConfigError
from agent.trouble import Troubles

if TYPE_CHECKING:
    from agent.daemon.agent import Agent

log = logging.getLogger("tailrace")


def share_of(decider: DeciderConfig, log_name: str, values: Mapping[str, int], host: str, lot: int) -> float:
    """Of the stream's records, how much to ship. At 0 it is paused, and nothing is discarded."""
    parts = host.partition(".")[0].split("-")
    for count in range(1, len(parts) + 1):
        switch = f"singer_disable_{log_name}___{'-'.join(parts[:count])}___decider"
        if values.get(re.sub(r"[^A-Za-z0-9]", "_", switch)) == 100:
            return 0.0
    value = max(0, min(100, values.get(decider.name, 100)))
    if decider.sampling == "message":
        return value / 100
    return float(value > (lot if decider.sampling == "instance" else 0))


class Deciders:
    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self._lot = random.randrange(100)
        self._files: dict[str, tuple[Any, dict[str, int]]] = {}
        self._paused: set[str] = set()
        self._troubles = Troubles()

    def apply(self) -> None:
        for name, stream in self._agent.plan.streams.items():
            singer, share = stream.config.singer, 1.0
            if singer and singer.decider:
                values = self._values(singer.decider.file)
                share = share_of(singer.decider, singer.log_name, values, os.uname().nodename, self._lot)
                stream.processor.screen.share = stream.config.sample * (share or 1)
            if not share or name in self._paused:
                for valve in self._agent.outlets[name].lanes.values():
                    valve.paused = not share
            if (name in self._paused) == bool(share):
                self._paused ^= {name}
                log.info("stream %s: %s by its decider", name, "resumed" if share else "paused")
                self._agent.wake()

    def _values(self, path: str) -> dict[str, int]:
        """While the file cannot be read, its last values hold."""
        stamp, values = self._files.get(path, (None, {}))
        try:
            status = os.stat(path)
            if stamp != (stamp := (status.st_ino, status.st_size, status.st_mtime_ns)):
                self._files[path] = stamp, values
                values = {
                    key: value for key, value in json.loads(read_limited(path)).items() if type(value) is int
                }
                self._files[path] = stamp, values
                self._troubles.resolve(path)
        except FileNotFoundError:
            pass
        except (OSError, ConfigError, ValueError, AttributeError, RecursionError) as error:
            self._troubles.report(path, f"cannot read the deciders: {error}")
        return values
