"""Choosing partitions. Plug-ins have the same interface as the built-in partitioners."""

import random
import socket
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple, Protocol

from agent.config.kafka import KafkaConfig
from agent.model import ConfigError, Origin, SinkError
from agent.plugins import make_plugin
from agent.sinks.kafka import hashes
from agent.sinks.kafka.memo import KeyMemo

REDRAW_SECONDS = 30.0
_KEYLESS = -1

Keys = Sequence[bytes | None]
Choice = int | Sequence[int]


class Topic(NamedTuple):
    name: str
    partitions: int  # how many
    available: tuple[int, ...]  # those with a leader, ascending; never empty
    local: tuple[int, ...]  # those led from the agent's zone, or `available` if there are none


class Partitioner(Protocol):
    """There is one for each topic of a lane."""

    def assign(self, keys: Keys, origin: Origin, topic: Topic) -> Choice:
        """For some records of one file: a partition for all of them, or one for each."""


@lru_cache(maxsize=1 << 14)
def _hash_of_log(host: str, log: str) -> int:
    return int.from_bytes(blake2b(f"{host}\0{log}".encode(errors="surrogatepass"), digest_size=8).digest())


class Sticky:
    """Keeps a log on one partition across rotations and restarts, so that it stays in order."""

    def __init__(self, host: str, *, local: bool = False) -> None:
        self._host = host  # spreads the same path on many hosts over the topic
        self._local = local

    def assign(self, keys: Keys, origin: Origin, topic: Topic) -> int:
        rest, own = divmod(_hash_of_log(self._host, origin.log), topic.partitions)
        usable = topic.local if self._local else topic.available
        return own if own in usable else usable[rest % len(usable)]


class Hashed:
    """A key keeps its partition, and waits for it, unless the leaderless ones are to be skipped."""

    def __init__(self, hash_key: Callable[[bytes], int], keyless: Partitioner, skip_leaderless: bool) -> None:
        self._hash = hash_key
        self._keyless = keyless
        self._skip_leaderless = skip_leaderless
        self._targets: Sequence[int] = ()
        self._memo = KeyMemo(self._place, _KEYLESS)

    def assign(self, keys: Keys, origin: Origin, topic: Topic) -> Choice:
        if keys[0] is None and keys.count(None) == len(keys):
            return self._keyless.assign(keys, origin, topic)
        targets = topic.available if self._skip_leaderless else range(topic.partitions)
        if targets != self._targets:
            self._targets, self._memo = targets, KeyMemo(self._place, _KEYLESS)
        chosen = self._memo.look_up(keys)
        if _KEYLESS not in chosen:
            return chosen
        others = self._keyless.assign(keys, origin, topic)
        if isinstance(others, int):
            others = [others] * len(keys)
        return [other if own == _KEYLESS else own for own, other in zip(chosen, others)]

    def _place(self, key: bytes) -> int:
        return self._targets[self._hash(key) % len(self._targets)]


class Random:
    def __init__(self, *, local: bool = False) -> None:
        self._local = local

    def assign(self, keys: Keys, origin: Origin, topic: Topic) -> Choice:
        return random.choices(topic.local if self._local else topic.available, k=len(keys))


class RoundRobin:
    def __init__(self) -> None:
        self._counted = 0

    def assign(self, keys: Keys, origin: Origin, topic: Topic) -> Choice:
        start, usable = self._counted, topic.available
        self._counted += len(keys)
        return [usable[number % len(usable)] for number in range(start, self._counted)]


class Drawn:
    """Uses a few partitions drawn by lot, and replaces one when it can no longer be used."""

    def __init__(self, count: int, *, local: bool = False) -> None:
        self._count = count
        self._local = local
        self._drawn: list[int] = []
        self._redraw_at = 0.0

    def assign(self, keys: Keys, origin: Origin, topic: Topic) -> Choice:
        if self._local and time.monotonic() >= self._redraw_at:
            self._drawn, self._redraw_at = [], time.monotonic() + REDRAW_SECONDS
        usable = topic.local if self._local else topic.available
        drawn = self._drawn = [partition for partition in self._drawn if partition in usable]
        if lacking := min(self._count, len(usable)) - len(drawn):
            drawn += random.sample([partition for partition in usable if partition not in drawn], lacking)
        return drawn[0] if len(drawn) == 1 else random.choices(drawn, k=len(keys))


class _Plugin:
    """Checks the answers of the user's code. After a wrong one the records are retried."""

    def __init__(self, config: KafkaConfig) -> None:
        self._name = config.partitioner
        self._inner = make_plugin("partitioners", self._name, **config.partitioner_options)
        if not callable(getattr(self._inner, "assign", None)):
            raise ConfigError(f"the partitioner {self._name} has no method assign(keys, origin, topic)")

    def assign(self, keys: Keys, origin: Origin, topic: Topic) -> Choice:
        try:
            answer = self._inner.assign(keys, origin, topic)
            chosen = [answer] * len(keys) if isinstance(answer, int) else list(answer)
        except Exception as error:
            # Its message may quote a key, which is log text.
            raise SinkError(f"the partitioner {self._name} raised {type(error).__name__}") from error
        if len(chosen) != len(keys) or not all(type(p) is int and 0 <= p < topic.partitions for p in chosen):
            raise SinkError(
                f"the partitioner {self._name} must give each record a partition "
                f"from 0 to {topic.partitions - 1}"
            )
        return chosen


def make_partitioner(config: KafkaConfig) -> Partitioner:
    match config.partitioner:
        case "default":
            return Hashed(hashes.murmur2, Sticky(socket.gethostname()), config.skip_leaderless)
        case "crc32" | "murmur3" | "md5":
            return Hashed(getattr(hashes, config.partitioner), Random(), config.skip_leaderless)
        case "sticky" | "local":
            return Sticky(socket.gethostname(), local=config.prefers_zone)
        case "random" | "local_random":
            return Random(local=config.prefers_zone)
        case "round_robin":
            return RoundRobin()
        case "single" | "local_single":
            return Drawn(1, local=config.prefers_zone)
        case "fixed":
            return Drawn(config.fixed_partitions)
        case _:
            return _Plugin(config)
