"""A batch's records, parsed as far as their format goes."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, Protocol

import msgspec

from agent.chunkers.events import Columns, Constants, encode, encode_events, extend_objects, overlay
from agent.formats.extraction import ABSENT, Texts
from agent.formats.syslog import Syslog
from agent.formats.timestamps import TimeParser
from agent.model import pick


class Table(Protocol):
    @property
    def messages(self) -> Texts:
        """What chunkers search."""

    @property
    def without_message(self) -> Sequence[int]:
        """The rows that no chunker may take."""

    @property
    def names(self) -> Collection[str] | None:
        """Of all the fields that the records carry; None if they are not known."""

    @property
    def malformed(self) -> Sequence[int]:
        """The rows that were meant to be JSON and are not."""

    def own(self, key: str) -> list[Any] | None:
        """The column of a field that the records themselves carry; None if none does."""

    def events(self, rows: Sequence[int], captures: Columns, constants: Constants) -> list[bytes]:
        """Own fields win over captures, and captures over constants."""


class Parser(Protocol):
    def parse(self, records: list[bytes], now: float) -> Table: ...


def decode_all(records: Sequence[bytes], counts: Counter[str] | None = None) -> list[str]:
    try:
        return list(map(bytes.decode, records))
    except UnicodeDecodeError:
        texts = [record.decode(errors="replace") for record in records]
    if counts is not None:
        counts["undecodable"] += sum(text.encode() != record for text, record in zip(texts, records))
    return texts


def repaired(records: list[bytes], joined: bytes, counts: Counter[str]) -> list[bytes]:
    """With U+FFFD for what is not UTF-8. `joined` has them all, with something ASCII between them."""
    try:
        if not joined.isascii():
            joined.decode()
    except UnicodeDecodeError:
        return [text.encode() for text in decode_all(records, counts)]
    return records


class ColumnTable:
    malformed = without_message = ()

    def __init__(self, messages: list[Any], own: Columns) -> None:
        self.messages = messages
        self.names = ["message", *own]
        self.own = own.get
        self._own = own

    def events(self, rows: Sequence[int], captures: Columns, constants: Constants) -> list[bytes]:
        messages = self._texts(rows)
        columns = {"message": messages} | captures
        if "message" in captures:
            columns["message"] = overlay(captures["message"], messages)
        for key, column in self._own.items():
            values = pick(column, rows)
            columns[key] = overlay(values, captures[key]) if key in captures else values
        return encode_events(columns, constants)

    def _texts(self, rows: Sequence[int]) -> list[str]:
        return pick(self.messages, rows)


class TextTable(ColumnTable):
    """Its messages are valid UTF-8, and are decoded only for events that cannot be spliced."""

    def _texts(self, rows: Sequence[int]) -> list[str]:
        return list(map(bytes.decode, pick(self.messages, rows)))


class TextParser:
    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts

    def parse(self, records: list[bytes], now: float) -> Table:
        return TextTable(repaired(records, b"\n".join(records), self._counts), {})


class SyslogParser:
    def __init__(self, counts: Counter[str], times: TimeParser) -> None:
        self._counts = counts
        self._syslog = Syslog(times)

    def parse(self, records: list[bytes], now: float) -> Table:
        columns = self._syslog.parse(decode_all(records, self._counts), now)
        self._counts["malformed"] = self._syslog.malformed
        return ColumnTable(columns["message"], columns)


_decode_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_NOT_AN_OBJECT = msgspec.DecodeError, RecursionError


class JsonTable:
    """The objects stay bytes. Only the fields that something asks about are decoded."""

    names = None

    def __init__(
        self, objects: list[bytes], views: list[Any], names: dict[str, str], malformed: list[int]
    ) -> None:
        self.malformed = malformed
        self._objects = objects
        self._views = views
        self._names = names
        self._columns: Columns = {}
        self._dicts: list[dict[str, msgspec.Raw]] = []

    @cached_property
    def messages(self) -> Sequence[str]:
        messages = self.own("message").copy()
        for row in self.without_message:
            messages[row] = ""
        return messages

    @cached_property
    def without_message(self) -> Sequence[int]:
        messages = self.own("message")
        return [row for row, message in enumerate(messages) if type(message) is not str or message is ABSENT]

    def own(self, key: str) -> list[Any]:
        if key not in self._columns:
            if key in self._names:
                self._columns[key] = list(map(attrgetter(self._names[key]), self._views))
            else:
                self._dicts = self._dicts or list(map(_decode_keys, self._objects))
                self._columns[key] = [fields.get(key, ABSENT) for fields in self._dicts]
        return self._columns[key]

    def events(self, rows: Sequence[int], captures: Columns, constants: Constants) -> list[bytes]:
        own = {key: pick(self.own(key), rows) for key in captures | constants.encoded}
        return extend_objects(pick(self._objects, rows), own, captures, constants)


class JsonParser:
    def __init__(
        self, counts: Counter[str], read: Collection[str], noticed: Collection[str], trim: bool
    ) -> None:
        """The values of the fields in `read` are needed, and of those in `noticed` only their presence."""
        self._counts = counts
        self._trim = trim
        self._names = {key: f"f{number}" for number, key in enumerate({*read, *noticed})}
        fields = [
            (name, Any if key in read else msgspec.Raw, msgspec.field(default=ABSENT, name=key))
            for key, name in self._names.items()
        ]
        self._decode = msgspec.json.Decoder(msgspec.defstruct("View", fields, gc=False)).decode

    def parse(self, records: list[bytes], now: float) -> Table:
        objects = list(map(bytes.strip, records))
        joined = b" ".join(objects)
        objects = repaired(objects, joined, self._counts)  # the decoder does not look inside strings it skips
        malformed: list[int] = []
        try:
            views = list(map(self._decode, objects))
        except _NOT_AN_OBJECT:
            views = [self._view(objects, row, records[row], malformed) for row in range(len(objects))]
            self._counts["malformed"] += len(malformed)
        if b"\n" in joined or b"\r" in joined:  # in valid JSON these can only be layout
            objects = [line.replace(b"\n", b" ").replace(b"\r", b" ") for line in objects]
        table = JsonTable(objects, views, self._names, malformed)
        if self._trim:
            _trim_messages(objects, table.own("message"))
        return table

    def _view(self, objects: list[bytes], row: int, record: bytes, malformed: list[int]) -> Any:
        try:
            return self._decode(objects[row])
        except _NOT_AN_OBJECT:
            malformed.append(row)
            objects[row] = encode({"message": record.decode(errors="replace")})
            return self._decode(objects[row])


def _trim_messages(objects: list[bytes], messages: list[Any]) -> None:
    for row, message in enumerate(messages):
        if type(message) is str and message is not ABSENT and message[:1].isspace():
            messages[row] = message.lstrip()
            objects[row] = encode(_decode_keys(objects[row]) | {"message": messages[row]})
