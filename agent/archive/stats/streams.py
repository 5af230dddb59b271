"""Files that only a stream's own framing can cut: container logs, Thrift, plug-in formats and feeds."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

from agent.archive.stats.fields import StreamFields
from agent.archive.stats.job import Problems, Records
from agent.archive.storage import Entry, remote_errors
from agent.formats.charsets import marked_charset
from agent.formats.compression import MAGIC_BYTES, compression_of
from agent.formats.framing import Ending
from agent.model import Origin, Position
from agent.sources.files.archives import Archive

if TYPE_CHECKING:
    from agent.formats.omniture.schema import Schema


class _FinishedFile:
    """What the cutter needs of a file that will not grow."""

    closing = Ending.FINAL

    def __init__(self, origin: Origin, file: BinaryIO) -> None:
        self.origin, self._file = origin, file
        compression = compression_of(self._raw(0, MAGIC_BYTES))
        self.archive = Archive(compression) if compression else None
        self.marked_charset = marked_charset(self.read(0, MAGIC_BYTES) or b"")

    def _raw(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def read(self, offset: int, size: int) -> bytes | None:
        return self.archive.read(self._raw, offset, size) if self.archive else self._raw(offset, size)

    def data_after(self, offset: int) -> int | None:
        return offset


def framed_records(file: Entry, fields: StreamFields, problems: Problems) -> Iterator[Records]:
    from agent.sources.cutters import make_cutter
    from agent.sources.rules import Rules

    rules = Rules(fields.name, fields.config)
    cutter = make_cutter(rules, Position())
    with remote_errors(file.url), file.open() as opened:
        content = _FinishedFile(Origin(fields.name, file.label, file.label), opened)
        while not cutter.at_end:
            if batch := cutter.cut(content, 0.0, finishing=True):
                yield fields.of_batch(batch, problems)
    if count := rules.counts["malformed"]:
        problems.add(f"{file.label}: a line is not in the format {fields.config.framing}", count)
    if content.archive and content.archive.damage:
        raise OSError(content.archive.damage)


def feed_records(
    file: Entry, schema: "Schema | None", fields: StreamFields, problems: Problems
) -> Iterator[Records]:
    from agent.archive.omniture import delivery_at
    from agent.sources.omniture.batches import batches_of
    from agent.sources.rules import Rules

    delivery, config = delivery_at(file), fields.config
    fields.schema = delivery.schema(schema, config.encoding, lookups=config.omniture.lookups)
    for batch in batches_of(
        delivery, Rules(fields.name, config), lambda name: Origin(fields.name, name, name)
    ):
        yield fields.of_batch(batch, problems)
