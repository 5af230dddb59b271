"""A first look inside a file that is not yet tracked."""

import os

from agent.formats.compression import MAGIC_BYTES, compression_of
from agent.sources.files.archives import Archive
from agent.sources.files.discovery import Sighting
from agent.sources.files.identity import Likeness, compare, shorten
from agent.sources.files.opening import open_log
from agent.state.records import Fingerprint

ARCHIVE_SAMPLE_BYTES = 2 << 20  # of a compressed file, only this much is unpacked to recognise it


def _open(sighting: Sighting) -> int:
    if sighting.fenced:  # its real path was found to be inside the fence, and must still be real
        return open_log(sighting.path, follow_links=False)
    if sighting.via:  # a link that may not lead to a log may not lead to its generations either
        return open_log(sighting.via, os.path.basename(sighting.path))
    return open_log(sighting.name if sighting.matched else sighting.path)


class Probe:
    def __init__(self, sighting: Sighting) -> None:
        """Raises OSError; FileNotFoundError if the name has moved on to another file."""
        self.sighting = sighting
        self.descriptor: int | None = _open(sighting)
        self._sample: bytes | None = None
        self.unfinished = False
        try:
            status = os.fstat(self.descriptor)
            if (status.st_dev, status.st_ino) != sighting.key:
                raise FileNotFoundError
            sighting.status, self.size = status, status.st_size
            self.compression = compression_of(self.read(0, MAGIC_BYTES))
            if self.compression:
                archive = Archive(self.compression)
                self._sample = archive.read(self.read, 0, ARCHIVE_SAMPLE_BYTES) or b""
                self.size, self.unfinished = len(self._sample), bool(archive.damage)
        except OSError:
            self.close()
            raise

    def read(self, offset: int, size: int) -> bytes:
        if self._sample is not None:
            return self._sample[offset : offset + size]
        assert self.descriptor is not None
        return os.pread(self.descriptor, size, offset)

    @property
    def is_sample(self) -> bool:
        """Whether there may be more content than `size`."""
        return self._sample is not None and (self.unfinished or self.size == ARCHIVE_SAMPLE_BYTES)

    def likeness(self, fingerprint: Fingerprint) -> Likeness:
        if self.compression and self.size == ARCHIVE_SAMPLE_BYTES:
            fingerprint = Fingerprint(fingerprint.head, fingerprint.tails)
            shorten(fingerprint, self.size)
        return compare(fingerprint, self.read, self.size)

    def take_descriptor(self) -> int:
        assert self.descriptor is not None
        descriptor, self.descriptor = self.descriptor, None
        return descriptor

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.take_descriptor())
