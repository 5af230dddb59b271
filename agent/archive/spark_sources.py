"""Boom archives and Omniture feeds as Spark data sources."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow
from msgspec.structs import astuple
from pyspark.sql import types
from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.pandas.types import to_arrow_schema

from agent.archive.finding import Finder, Period
from agent.archive.omniture import feed_columns, listed_files, read_feed
from agent.archive.scanning import Query, scan
from agent.archive.search import shares_of
from agent.archive.storage import Entry, expand, without_secrets
from agent.formats.omniture.rows import CHARSET
from agent.formats.omniture.schema import HEADER_FILE
from agent.model import ConfigError, RunError

Options = Mapping[str, str]

_BOOM_COLUMNS = ["timestamp", "message", "eventId", "createTime", "blockNumber", "lineNumber"]
_FEED_TYPES = {
    "string": types.StringType(),
    "long": types.LongType(),
    "unsigned": types.DecimalType(20, 0),
    "decimal": types.DecimalType(38, 18),
    "timestamp": types.TimestampNTZType(),
}


def register(spark: Any) -> None:
    """Teaches a SparkSession the formats `boom` and `omniture`."""
    spark.dataSource.register(BoomSource)
    spark.dataSource.register(OmnitureSource)


class BoomSource(DataSource):  # type: ignore[misc]
    @classmethod
    def name(cls) -> str:
        return "boom"

    def schema(self) -> str:
        message = "binary" if _flag(self.options, "binary") else "string"
        return ", ".join(f"{name} {message if name == 'message' else 'long'}" for name in _BOOM_COLUMNS)

    def reader(self, schema: Any) -> "_BoomReader":
        return _BoomReader(self.options, schema)


class OmnitureSource(DataSource):  # type: ignore[misc]
    @classmethod
    def name(cls) -> str:
        return "omniture"

    def schema(self) -> Any:
        layout, feeds = _layout(self.options), _feeds(self.options)
        kinds = {name: kind for feed in feeds for name, kind in feed_columns(feed, **layout).items()}
        return types.StructType([types.StructField(name, _FEED_TYPES[kind]) for name, kind in kinds.items()])

    def reader(self, schema: Any) -> "_OmnitureReader":
        return _OmnitureReader(self.options, schema)


class _Reader(DataSourceReader):  # type: ignore[misc]
    def __init__(self, options: Options, schema: Any) -> None:
        self._options = options
        self._schema = to_arrow_schema(schema)

    def _damaged(self, *what: str) -> None:
        if not _flag(self._options, "skipDamaged"):
            raise RunError(": ".join(what))

    def _batch(self, columns: Mapping[str, list[Any]]) -> Any:
        arrays = []
        for field in self._schema:
            try:
                arrays.append(pyarrow.array(columns[field.name], field.type))
            except (pyarrow.ArrowException, OverflowError) as error:
                raise RunError(f"a value of {field.name} does not fit {field.type}: {error}") from None
        return pyarrow.record_batch(arrays, schema=self._schema)


class _BoomReader(_Reader):
    @property
    def _period(self) -> Period:
        return Period(_epoch_ms(self._options, "since"), _epoch_ms(self._options, "until"))

    def partitions(self) -> list[Any]:
        finder = Finder(self._period)
        files = list(finder.at_paths(_paths(self._options)))
        if finder.problems:
            raise RunError("\n".join(finder.problems))
        return [InputPartition(share) for share in shares_of(files) or [[]]]

    def read(self, partition: Any) -> Iterator[Any]:
        is_text = not _flag(self._options, "binary")
        for piece in partition.value:
            for found in scan(piece, Query(self._period)):
                if isinstance(found, str):
                    self._damaged(found)
                    continue
                columns = dict(zip(_BOOM_COLUMNS, astuple(found)))
                if is_text:
                    columns["message"] = [message.decode(errors="replace") for message in found.messages]
                yield self._batch(columns)


class _OmnitureReader(_Reader):
    def partitions(self) -> list[Any]:
        return [InputPartition(feed) for feed in _feeds(self._options)]

    def read(self, partition: Any) -> Iterator[Any]:
        options = _layout(self._options)
        options["keep_escapes"] = _flag(self._options, "keepEscapes")
        batches = read_feed(partition.value, wanted=self._schema.names, problems=self._damaged, **options)
        return map(self._batch, batches)


def _feeds(options: Options) -> list[Entry]:
    """Each once, even if it is named both by itself and by a manifest."""
    feeds: dict[str, Entry] = {}
    for path in _paths(options):
        files = [entry for entry in expand(path) if not entry.is_directory and entry.name != HEADER_FILE]
        if not files:
            raise ConfigError(f"{without_secrets(path)} names no data file, archive or manifest")
        feeds |= {file.identity: file for file in files}
    listed = {
        (feed.path.removesuffix(feed.name), name) for feed in feeds.values() for name in listed_files(feed)
    }
    return [feed for feed in feeds.values() if (feed.path.removesuffix(feed.name), feed.name) not in listed]


def _layout(options: Options) -> dict[str, Any]:
    return {
        "schema": options.get("schema"),
        "charset": options.get("charset", CHARSET),
        "lookups": _flag(options, "lookups"),
    }


def _paths(options: Options) -> list[str]:
    paths: list[str] = [options["path"]] if "path" in options else json.loads(options.get("paths", "[]"))
    if not paths:
        raise ConfigError("give load() a path")
    return paths


def _flag(options: Options, name: str) -> bool:
    if (text := options.get(name, "false").lower()) not in ("true", "false"):
        raise ConfigError(f"option {name} must be true or false")
    return text == "true"


def _epoch_ms(options: Options, name: str) -> int | None:
    try:
        return int(options[name]) if name in options else None
    except ValueError:
        raise ConfigError(f"option {name} must be epoch milliseconds") from None
