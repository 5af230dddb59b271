"""The names and types of a feed's columns, and the tables that give names to its ids."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec

from agent.formats.omniture.rows import FeedError, cut_rows, row_texts, split_fields

ColumnType = Literal["string", "long", "unsigned", "decimal", "timestamp"]

MAX_COLUMNS = 10_000
HEADER_FILE = "column_headers.tsv"
# By column, also in its post_ form.
LOOKUP_FILES = {
    "browser": "browser.tsv",
    "carrier": "carrier.tsv",
    "color": "color_depth.tsv",
    "connection_type": "connection_type.tsv",
    "country": "country.tsv",
    "javascript": "javascript_version.tsv",
    "language": "languages.tsv",
    "os": "operating_systems.tsv",
    "ref_type": "referrer_type.tsv",
    "resolution": "resolution.tsv",
    "search_engine": "search_engines.tsv",
}
_UNSIGNED = re.compile(r"(?:post_)?(?:visid|hitid)_(?:high|low)").fullmatch
_NAME = re.compile(r'[^"\\]+').fullmatch


class Schema(msgspec.Struct, frozen=True):
    types: Mapping[str, ColumnType]  # in the order of a row's fields
    lookups: Mapping[str, tuple[str, Mapping[str, str]]] = {}  # by added column: its source, and names by id

    @property
    def columns(self) -> dict[str, ColumnType]:
        return {**self.types, **dict.fromkeys(self.lookups, "string")}

    def with_lookups(self, files: Mapping[str, bytes], charset: str) -> "Schema":
        lookups = {
            f"{column}_name": (column, _names_by_id(files[file], charset))
            for column in self.types
            if (file := LOOKUP_FILES.get(column.removeprefix("post_"), "")) in files
            and f"{column}_name" not in self.types
        }
        if not lookups:
            raise FeedError("lookups were asked for, but no lookup table for its columns came with it")
        return Schema(self.types, lookups)


class _Document(msgspec.Struct, rename="camel"):
    column_headers: str
    column_header_delimiter: str
    long_columns: list[str] = []
    decimal_columns: list[str] = []
    timestamp_columns: list[str] = []


def parse_schema(data: bytes) -> Schema:
    """The loader's schema JSON, whose strings may hold raw tabs."""
    try:
        document = msgspec.convert(json.loads(data, strict=False), _Document)
        types = _strings(
            re.split(document.column_header_delimiter, document.column_headers, maxsplit=MAX_COLUMNS)
        )
    except (ValueError, msgspec.ValidationError, re.error, OverflowError, RecursionError) as error:
        raise FeedError(f"not a schema: {error}") from None
    listed: dict[ColumnType, list[str]] = {
        "long": document.long_columns,
        "decimal": document.decimal_columns,
        "timestamp": document.timestamp_columns,
    }
    for kind, names in listed.items():
        for name in types.keys() & {name.strip().lower() for name in names}:
            types[name] = "unsigned" if kind == "long" and _UNSIGNED(name) else kind
    return Schema(types)


def parse_header(data: bytes) -> Schema:
    return Schema(_strings(data.decode("utf-8-sig", "replace").rstrip("\r\n").split("\t", MAX_COLUMNS)))


def _strings(headers: Iterable[str | None]) -> dict[str, ColumnType]:
    names = [(header or "").strip().lower() for header in headers]
    if len(names) > MAX_COLUMNS:
        raise FeedError(f"there are more than {MAX_COLUMNS} columns")
    for number, name in enumerate(names, 1):
        if not (_NAME(name) and name.isprintable()):
            raise FeedError(f"column {number} cannot be named {name[:60]!r}")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise FeedError(f"{count} columns are named {name!r}")
    return dict.fromkeys(names, "string")


def _names_by_id(data: bytes, charset: str) -> dict[str, str]:
    texts = row_texts(cut_rows(data, is_last=True).records, charset, keep_escapes=False)
    return {fields[0]: fields[1] for fields in split_fields(texts, keep_escapes=False) if len(fields) > 1}
