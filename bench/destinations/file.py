"""A local file, with a record on each line."""

import tempfile
from pathlib import Path

_READ_BYTES = 1 << 20
_RETAINED_BYTES = 20_000_000


class OutputFile:
    def __init__(self, partitions: int) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix="tailrace-output-")
        self.path = Path(self._directory.name) / "records.txt"
        self.path.touch()
        self._reader = self.path.open("rb", buffering=0)
        self._lines = 0

    def count(self) -> int:
        while block := self._reader.read(_READ_BYTES):
            self._lines += block.count(b"\n")
        return self._lines

    def retained(self) -> list[bytes]:
        with self.path.open("rb") as file:
            if file.seek(max(0, self.path.stat().st_size - _RETAINED_BYTES)):
                file.readline()
            return file.read().removesuffix(b"\n").split(b"\n")

    def close(self) -> None:
        self._reader.close()
        self._directory.cleanup()
