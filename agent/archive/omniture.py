"""Read an Omniture feed, on this machine or behind a URL, as batches of typed columns.

Values are str, int, Decimal or datetime (without a zone), and None for an empty field.
A feed that cannot be read, or does not agree with its manifest, raises FeedError, an OSError.
"""

import posixpath
from collections.abc import Callable, Collection, Iterator
from typing import IO, Any

from agent.archive.storage import Entry, expand, without_secrets
from agent.formats.omniture.columns import to_columns
from agent.formats.omniture.rows import CHARSET, FeedError, require_narrow, row_texts, split_fields
from agent.formats.omniture.schema import ColumnType, Schema, parse_schema
from agent.model import ConfigError
from agent.sources.omniture.delivery import MAX_ROW_BYTES, Delivery
from agent.sources.omniture.packing import read_table

_NO_HEADER = Schema({"message": "string"})


def feed_columns(
    url: str | Entry, *, schema: str | Schema | None = None, charset: str = CHARSET, lookups: bool = False
) -> dict[str, ColumnType]:
    """The columns that `read_feed` gives, in order. With no header and no schema, only `message`."""
    return (_schema_of(delivery_at(url), schema, charset, lookups) or _NO_HEADER).columns


def read_feed(
    url: str | Entry,
    *,
    schema: str | Schema | None = None,
    charset: str = CHARSET,
    keep_escapes: bool = False,
    lookups: bool = False,
    wanted: Collection[str] | None = None,
    problems: Callable[[str, str], None],
) -> Iterator[dict[str, list[Any]]]:
    """`schema` is the path or URL of a schema JSON. A bad row is left out, and told to `problems`.

    A wanted column that the feed lacks is all None. If none is wanted the first is given, to count by.
    """
    delivery = delivery_at(url)
    found = _schema_of(delivery, schema, charset, lookups)
    known = (found or _NO_HEADER).columns
    names = dict.fromkeys(known if wanted is None else wanted or list(known)[:1])
    is_inside_row = False
    for span in delivery.rows(charset):
        if span.oversize is not None:
            if not is_inside_row:
                problems(_where(span.file, span.start), f"the row is over {MAX_ROW_BYTES >> 20}MiB")
            is_inside_row = not span.ends_row
            continue
        texts = row_texts(span.rows, span.charset, keep_escapes=keep_escapes)
        rows = split_fields(texts, keep_escapes=keep_escapes) if found else [[text] for text in texts]
        columns, faults = to_columns(rows, found or _NO_HEADER, names)
        for index, cause in faults.items():
            problems(_where(span.file, span.offsets[index]), cause)
        if count := len(rows) - len(faults):
            yield {name: columns.get(name) or [None] * count for name in names}


def listed_files(url: str | Entry) -> list[str]:
    """The names of the files beside a manifest that reading it covers. Empty for any other feed."""
    return [file.name for file in delivery_at(url).listed]


def load_schema(url: str) -> Schema:
    try:
        with _entry(url).open() as file:
            return parse_schema(read_table(file))
    except OSError as error:
        raise ConfigError(f"schema {without_secrets(url)}: {error.strerror or error}") from None


def _where(file: str, offset: int) -> str:
    return f"{file if file.isprintable() else repr(file)}, byte {offset}"


def _schema_of(delivery: Delivery, schema: str | Schema | None, charset: str, lookups: bool) -> Schema | None:
    try:
        require_narrow(charset)
    except (LookupError, FeedError) as error:
        raise ConfigError(f"charset: {error}") from None
    given = load_schema(schema) if isinstance(schema, str) else schema
    return delivery.schema(given, charset, lookups=lookups)


def _entry(url: str) -> Entry:
    entries = expand(url)
    if len(entries) != 1 or entries[0].is_directory:
        raise FeedError(
            f"{without_secrets(url)} is not one file" if entries else f"no file {without_secrets(url)}"
        )
    return entries[0]


def delivery_at(url: str | Entry) -> Delivery:
    entry = _entry(url) if isinstance(url, str) else url

    def open_file(name: str) -> IO[bytes]:
        path = entry.path if name == entry.name else posixpath.join(posixpath.dirname(entry.path), name)
        try:
            return Entry(path, False, -1, entry.url).open()
        except FileNotFoundError:
            raise FileNotFoundError("no such file") from None
        except Exception as error:  # each of fsspec's back ends has exceptions of its own
            raise OSError(without_secrets(str(error))) from None

    return Delivery(entry.name, open_file)
