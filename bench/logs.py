"""Log files of numbered records, any of which can be made again from its number."""

from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import BinaryIO
from uuid import UUID

from agent.formats.thrift import encode_frame

Sample = Callable[[Random, int], str]

SEED = 1
# Megabytes of text before it repeats: more than a Kafka batch, so compression gains nothing from the cycle.
CYCLE = 50_000
_CYCLE_BYTES = 40_000_000  # where the records are long


class Logs:
    """A directory of log files. Serial numbers run from 0 across all of them."""

    def __init__(
        self,
        directory: Path,
        sample: Sample,
        files: int,
        as_pods: bool = False,
        thrift_keys: int | None = None,
    ) -> None:
        """With `thrift_keys` the files are Thrift logs with that many distinct keys, or with none."""
        self._thrift_keys = thrift_keys
        random = Random(SEED)
        self._cycle = min(CYCLE, _CYCLE_BYTES // len(sample(Random(SEED), 0)))
        self._templates = [f"{sample(random, position)}\n".encode() for position in range(self._cycle)]
        self.directory = directory
        self.glob = f"{directory}/*.log"
        self.paths = [directory / f"app-{number:04}.log" for number in range(files)]
        directory.mkdir()
        if as_pods:  # the kubelet's layout
            self.glob = f"{directory}/*/*/*.log"
            self.paths = [directory / f"shop_web-{n}_{UUID(int=n)}/app/0.log" for n in range(files)]
            for path in self.paths:
                path.parent.mkdir(parents=True)
        self.clear()

    @property
    def mean_record_bytes(self) -> float:
        return len(self._text(0, self._cycle)) / self._cycle

    def clear(self) -> None:
        self.written = 0
        for path in self.directory.iterdir():
            if path.is_file() and path not in self.paths:  # a generation
                path.unlink()
        for path in self.paths:
            path.write_bytes(b"")

    def record(self, serial: int) -> bytes:
        return self._templates[serial % self._cycle][:-1] % serial

    def append(self, path: Path, records: int) -> None:
        with path.open("ab") as file:
            self.write(file, records)

    def write(self, file: BinaryIO, records: int) -> None:
        while records:
            count = min(records, self._cycle - self.written % self._cycle)
            file.write(self._text(self.written, count))
            self.written += count
            records -= count

    def fill(self, records: int) -> None:
        """Spread this many records evenly over the files."""
        each, extra = divmod(records, len(self.paths))
        for number, path in enumerate(self.paths):
            self.append(path, each + (number < extra))

    def _text(self, first: int, count: int) -> bytes:
        if (keys := self._thrift_keys) is not None:
            return b"".join(self._frame(serial, keys) for serial in range(first, first + count))
        start = first % self._cycle
        return b"".join(self._templates[start : start + count]) % tuple(range(first, first + count))

    def _frame(self, serial: int, keys: int) -> bytes:
        """With a timestamp, as Singer's Java client writes it."""
        key = b"user-%d" % (serial * 7919 % keys) if keys else None
        return encode_frame(self.record(serial), key, 1_741_000_000 * 10**9 + serial)
