"""From records to the columns that a job reads."""

import time
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import msgspec

from agent.archive.stats.job import Problems, Records
from agent.chunkers.events import is_plain_key
from agent.config.schema import StreamConfig
from agent.formats.framing import NOT_A_RECORD
from agent.model import Batch, ConfigError, Origin

if TYPE_CHECKING:
    from agent.formats.omniture.schema import Schema

Report = Callable[[int, str], None]  # a row, and what is wrong with it

_NOT_AN_OBJECT = msgspec.DecodeError, RecursionError, ArithmeticError


def outer_keys(keys: Sequence[str]) -> tuple[str, ...]:
    """`a.b` is either a key of its own or a path that starts at `a`."""
    if odd := [key for key in keys if not is_plain_key(key)]:
        raise ConfigError(f"{odd[0]!r} cannot be the name of a field")
    return tuple(sorted({*keys, *(key.partition(".")[0] for key in keys)}))


def with_paths(outer: Mapping[str, Sequence[Any]], keys: Sequence[str]) -> dict[str, Sequence[Any]]:
    columns = {key: outer[key] for key in keys}
    for key in keys:
        first, *path = key.split(".")
        if path:
            values = outer[first]
            for step in path:
                values = [value.get(step) if type(value) is dict else None for value in values]
            columns[key] = [nested if own is None else own for own, nested in zip(outer[key], values)]
    return columns


def json_columns(lines: list[bytes], keys: Sequence[str], report: Report) -> Records:
    names = outer_keys(keys)
    decode = _decoder(names)
    try:
        objects = list(map(decode, lines))
    except (*_NOT_AN_OBJECT, UnicodeError):
        objects = []
        for row, line in enumerate(lines):
            try:
                objects += [decode(line.decode("utf-8-sig", "replace"))] if line.strip() else []
            except _NOT_AN_OBJECT as error:
                cause = "a CR alone does not end a line" if b"}\r{" in line else error
                report(row, f"the line is not a JSON object: {cause}")
    outer = {name: list(map(attrgetter(f"f{index}"), objects)) for index, name in enumerate(names)}
    return Records(len(objects), with_paths(outer, keys))


@cache
def _decoder(names: tuple[str, ...]) -> Callable[[bytes | str], Any]:
    """It passes over all other keys without making objects of them."""
    rename = {f"f{index}": name for index, name in enumerate(names)}
    wanted = msgspec.defstruct("Wanted", [(field, object, None) for field in rename], rename=rename, gc=False)
    return msgspec.json.Decoder(wanted, float_hook=Decimal).decode


class StreamFields:
    """The fields that a stream's events would have, less the time of reading."""

    def __init__(self, name: str, config: StreamConfig, keys: Sequence[str]) -> None:
        from agent.chunkers.processor import Processor, Routing, Shape

        self.name, self.config, self._keys = name, config, keys
        self.schema: Schema | None = None  # of the Omniture feed that is being read
        routing = Routing({"": Shape("raw", outer_keys(keys))}, [""], {})
        schema_of = (lambda _: self.schema) if config.framing == "omniture" else None
        self._processor = Processor(name, config, routing, schema_of)

    def columns(
        self,
        path: str,
        records: list[bytes],
        offsets: Callable[[], Sequence[int]],
        defaults: Mapping[str, Any] | None = None,
    ) -> Records:
        """`defaults` has columns that captures may replace."""
        known = {key: column for key, column in (defaults or {}).items() if key != "message"}
        batch = Batch(Origin(self.name, path, path), 0, 0, records, offsets, time.time(), columns=known)
        return self.of_batch(batch, Problems())

    def of_batch(self, batch: Batch, problems: Problems) -> Records:
        parcel = self._processor.process(batch, [""])[""]
        for reject in parcel.rejects:
            reason = reject.reason.removeprefix(NOT_A_RECORD)
            problems.add(f"{batch.origin.path}: at offset {reject.offset}: {reason}")
        return Records(len(parcel.rows), with_paths(parcel.fields, self._keys))

    def faults(self) -> dict[str, int]:
        counts = self._processor.counts
        notes = {
            "malformed": "a record is not in the stream's format",
            "unconverted": "a capture does not fit its type",
            "cut_off": "a regex takes too many steps on a record",
        }
        return {note: counts[key] for key, note in notes.items() if counts[key]}
