"""The bases of the configuration's types."""

from typing import ClassVar, Literal

from msgspec import Struct

MiB = 1 << 20
GiB = 1 << 30

Encoding = Literal["raw", "json"]


class Section(Struct, kw_only=True, omit_defaults=True):
    """A mapping with fixed keys. `__post_init__` may raise ValueError."""

    shorthand: ClassVar[str | None] = None  # the key that a single value, given for the whole, stands for


class SinkSection(Section, kw_only=True, tag_field="type"):
    def encoding_for(self, default: Encoding) -> Encoding:
        return default

    def wanted_fields(self) -> tuple[str, ...]:
        """The fields of each event that the sink needs beside its payload, in `Parcel.fields`."""
        return ()


class EncodedSinkSection(SinkSection, kw_only=True):
    """For a sink that takes either encoding."""

    encoding: Encoding | None = None

    def encoding_for(self, default: Encoding) -> Encoding:
        return self.encoding or default
