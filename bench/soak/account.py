"""Which lines are on disk, which arrived, and whose fault the rest are."""

import gzip
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from bench.errors import TrialFailed
from bench.logs import Logs
from bench.verify import serial_of


def _whole_serial(line: bytes, logs: Logs) -> int | None:
    serial = serial_of(line)
    return serial if serial is not None and serial < logs.written and line == logs.record(serial) else None


class Disk:
    """Every generation of every log, once writing and rotation have ended."""

    def __init__(self, logs: Logs, deleted: Path) -> None:
        self.logs = logs
        self.paths = [None, *sorted(deleted.iterdir()), *sorted(logs.directory.iterdir())]
        self.homes = [0] * logs.written  # by serial number, an index into `paths`
        self.fragments: set[bytes] = set()  # a copy may end in the middle of a write
        for home, path in enumerate(self.paths):
            if path is None:
                continue
            content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            for line in content.splitlines():
                if (serial := _whole_serial(line, logs)) is None:
                    self.fragments.add(line)
                else:
                    self.homes[serial] = home
        self.destroyed = self.homes.count(0)


class Account:
    """Of one sink."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._arrived = bytearray(disk.logs.written)
        self.missing = disk.logs.written - disk.destroyed  # on disk, and not in the sink
        self.rescued = 0  # read before logrotate destroyed them
        self.repeats = 0

    def enter(self, batches: Iterable[list[bytes]]) -> None:
        disk = self._disk
        for value in chain.from_iterable(batches):
            if (serial := _whole_serial(value, disk.logs)) is None:
                if value not in disk.fragments:
                    raise TrialFailed(f"a record arrived that was never written: {value[:200]!r}")
            elif self._arrived[serial]:
                self.repeats += 1
            else:
                self._arrived[serial] = True
                if disk.homes[serial]:
                    self.missing -= 1
                else:
                    self.rescued += 1

    def describe_loss(self) -> str:
        lost: dict[str, list[int]] = {}
        for serial, home in enumerate(self._disk.homes):
            if not self._arrived[serial] and (path := self._disk.paths[home]):
                lost.setdefault(path.name, []).append(serial)
        places = [f"{len(each):,} in {name}, from {each[0]} to {each[-1]}" for name, each in lost.items()]
        return f"lost {self.missing:,} lines that are on disk: {'; '.join(places)}"
