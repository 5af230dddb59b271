"""Input for sinks, made without a source."""

from pathlib import Path

from agent.model import Batch, Origin, Parcel

ROOT = Path(__file__).parents[3]  # a child process started here can import this module


def parcel(payloads, path="/var/log/app.log"):
    size = sum(map(len, payloads))
    batch = Batch(Origin("app", path, path, path), 0, size, payloads, list, 0.0)
    return Parcel(batch, range(len(payloads)), payloads, size)


def lines(count, prefix="line", width=0):
    return [f"{prefix} {number} ".encode().ljust(width, b".") for number in range(count)]


def verdicts(failures):
    """The verdict on each (parcel, index) that is named."""
    named = [((failure.parcel, index), failure.verdict) for failure in failures for index in failure.indexes]
    assert len(named) == len(dict(named)), "a record is named twice"
    return dict(named)
