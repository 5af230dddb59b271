"""An application's messages, made from seeded templates, and a chunker for each template."""

import re
from collections.abc import Callable
from itertools import accumulate, product
from random import Random
from typing import NamedTuple

from bench.job import Chunker
from bench.logs import SEED
from bench.samples import SERIAL, WORDS

UNMATCHED_SHARE = 0.1
_UNMATCHED_TEMPLATES = 20
_ANCHORED_SHARE = 2 / 3


class Slot(NamedTuple):
    """A part of a message that varies, with the text around it."""

    name: str
    phrase: str
    regex: str
    lognorm: str
    value: Callable[[Random], object]


def _below(limit: int) -> Callable[[Random], int]:
    return lambda random: random.randrange(limit)


_SLOTS = (
    Slot("user", "for user {}", r"\S+", "word", lambda random: f"user{random.randrange(10_000)}"),
    Slot(
        "client", "from {}", r"\d+\.\d+\.\d+\.\d+", "ipv4", lambda random: f"10.0.3.{random.randrange(256)}"
    ),
    Slot("port", "on port {}", r"\d+", "number", _below(65_536)),
    Slot("ms", "after {} ms", r"\d+", "number", _below(5000)),
    Slot("bytes", "({} bytes)", r"\d+", "number", _below(1_000_000)),
    Slot("path", "at {}", r"/\S*", "word", lambda random: "/srv/" + "/".join(random.sample(WORDS, 3))),
    Slot("job", "[job {}]", "[0-9a-f]+", "char-to:]", lambda random: f"{random.getrandbits(48):012x}"),
    Slot("state", "state={}", r"\w+", "word", lambda random: random.choice(("open", "closed", "stale"))),
    Slot("reason", 'reason "{}"', ".*?", 'char-to:"', lambda random: f"no such {random.choice(WORDS)}"),
)
_VERBS = (
    *("Accepted", "Rejected", "Opened", "Closed", "Cached", "Deleted", "Received", "Retrying"),
    *("Failed to load", "Failed to store", "Timed out on", "Could not verify"),
)


class Template(NamedTuple):
    opening: str
    slots: list[Slot]
    anchored: bool

    def line(self, random: Random) -> str:
        phrases = (slot.phrase.format(slot.value(random)) for slot in self.slots)
        return " ".join([self.opening, *phrases, SERIAL])

    def chunker(self, share: float) -> Chunker:
        regex = ["^" * self.anchored + self.opening]
        rule = [self.opening]
        for slot in self.slots:
            regex.append(re.sub(r"[][()]", r"\\\g<0>", slot.phrase).format(f"(?<{slot.name}>{slot.regex})"))
            rule.append(slot.phrase.format(f"%{slot.name}:{slot.lognorm}%"))
        name = self.opening.lower().replace(" ", "_")
        return Chunker(name, " ".join(regex), " ".join([*rule, "%-:rest%"]), share)


class Messages:
    """The nth commonest template has 1/n of the commonest's lines. No line fits two chunkers."""

    def __init__(self, chunkers: int) -> None:
        random = Random(SEED)
        openings = [f"{verb} {noun}" for verb, noun in product(_VERBS, WORDS)]
        self._templates = [
            Template(opening, random.sample(_SLOTS, random.randint(2, 5)), random.random() < _ANCHORED_SHARE)
            for opening in random.sample(openings, chunkers + _UNMATCHED_TEMPLATES)
        ]
        shares = _skewed(chunkers, 1 - UNMATCHED_SHARE)
        self._cumulative = list(accumulate(shares + _skewed(_UNMATCHED_TEMPLATES, UNMATCHED_SHARE)))
        by_share = [template.chunker(share) for template, share in zip(self._templates, shares)]
        self.chunkers = tuple(random.sample(by_share, chunkers))  # nobody writes them in order of hits

    def line(self, random: Random, position: int) -> str:
        return random.choices(self._templates, cum_weights=self._cumulative)[0].line(random)


def _skewed(count: int, total: float) -> list[float]:
    weights = [1 / rank for rank in range(1, count + 1)]
    return [total * weight / sum(weights) for weight in weights]
