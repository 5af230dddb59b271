"""A file and a Boom archive, each in a directory that can be taken away."""

import fcntl
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from bench.errors import TrialFailed
from tests.avro_archive import rows_of


class _Mount:
    """Tailrace reaches `volume` through the link `point`. Permissions would not keep root out."""

    def __init__(self) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix="tailrace-output-")
        self.point, self.volume = (Path(self._directory.name, name) for name in ("point", "volume"))
        self.volume.mkdir()
        self.point.symlink_to(self.volume)

    @contextmanager
    def away(self) -> Iterator[None]:
        obstacle = self.point.with_name("not-a-directory")
        obstacle.touch()
        self._lead_to(obstacle)
        yield
        self._lead_to(self.volume)

    def close(self) -> None:
        self._directory.cleanup()

    def _lead_to(self, target: Path) -> None:
        # In one step, or a sink would make a new directory in between.
        link = self.point.with_name("next")
        link.symlink_to(target)
        link.replace(self.point)


class MountedFile(_Mount):
    def __init__(self) -> None:
        super().__init__()
        self._path = self.volume / "records.txt"
        self.settings: dict[str, object] = {"type": "file", "path": str(self.point / self._path.name)}

    def arrivals(self) -> Iterator[list[bytes]]:
        with self._path.open("rb") as file:
            while lines := file.readlines(1 << 20):
                yield [line.removesuffix(b"\n") for line in lines]

    def outage(self, number: int) -> AbstractContextManager[None]:
        """By turns the directory is gone, or another writer keeps the file locked."""
        return self._locked() if number % 2 else self.away()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


class MountedArchive(_Mount):
    def __init__(self) -> None:
        super().__init__()
        # Rolls have to be frequent for outages to meet them.
        self.settings: dict[str, object] = {"type": "boom", "root": str(self.point), "roll_age": "3s"}

    def arrivals(self) -> Iterator[list[bytes]]:
        if drafts := list(self.volume.rglob("*.tmp")):
            raise TrialFailed(f"{len(drafts)} temporary files are left in the archive, such as {drafts[0]}")
        for path in self.volume.rglob("*.bm"):
            yield [row[-1] for row in rows_of(path.open("rb"))]

    def outage(self, number: int) -> AbstractContextManager[None]:
        return self.away()
