"""The feeds of one stream, on this machine."""

import os
from collections import OrderedDict
from typing import IO

from agent.config.schema import STANDARD_STREAM, StreamConfig
from agent.formats.compression import compression_of
from agent.formats.omniture.rows import FeedError
from agent.formats.omniture.schema import HEADER_FILE, Schema
from agent.model import Origin
from agent.sources.files.opening import open_log
from agent.sources.omniture.delivery import Delivery, is_data_file
from agent.sources.omniture.packing import kind_of

_SCHEMAS_KEPT = 64
_ARCHIVE_ENDINGS = ".tar", ".tar.gz", ".tgz", ".zip"


def local_delivery(path: str) -> Delivery:
    directory, name = os.path.split(os.path.abspath(path))

    def open_file(name: str) -> IO[bytes]:
        return open(open_log(os.path.join(directory, name)), "rb")

    return Delivery(name, open_file)


class Feeds:
    def __init__(self, config: StreamConfig, given: Schema | None) -> None:
        self._config = config
        self._given = given
        self._schemas: OrderedDict[str, Schema] = OrderedDict()  # by origin

    def schema_of(self, origin: Origin) -> Schema | None:
        if origin.path == STANDARD_STREAM:
            return self._given
        if not (schema := self._schemas.get(origin.id)):
            delivery = local_delivery(origin.path if origin.is_file else origin.log)
            if origin.is_file:
                delivery.kind = "rows"  # it may no longer be there under that name
            schema = delivery.schema(
                self._given, self._config.encoding, lookups=self._config.omniture.lookups
            )
            if schema:
                self._schemas[origin.id] = schema
                if len(self._schemas) > _SCHEMAS_KEPT:
                    self._schemas.popitem(last=False)
        return schema

    def admit(self, origin: Origin, head: bytes, *, is_tailed: bool) -> None:
        """Raise unless the file can be tailed for rows. `head` is its start, if that is being read."""
        name = os.path.basename(origin.path)
        if name == HEADER_FILE:
            raise FeedError("it holds a feed's header, not its rows; name only the data files")
        if name.endswith(_ARCHIVE_ENDINGS) or kind_of(head) != "rows" or compression_of(head):
            raise FeedError("an archive or manifest cannot be tailed; name it to `ship`, without --follow")
        if not self.schema_of(origin) and is_tailed and is_data_file(name.removesuffix(".gz")):
            raise FeedError(
                f"its rows wait for {HEADER_FILE} to arrive beside it; or give the stream a schema"
            )
