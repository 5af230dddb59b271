"""The text of a configuration: files of bounded size, and values that know where they were written."""

import os
from typing import Self

from agent.model import ConfigError
from agent.trouble import describe

MAX_FILE_BYTES = 4 << 20


class Scalar(str):
    """A value as it was typed. The schema decides its type, so `no` and `010` can stay text."""

    place: str
    is_literal = False  # YAML would take it for a number or a boolean
    is_block = False  # written under | or >, which add a line end
    is_bare = False  # a key with nothing after it, not even `null`

    @classmethod
    def at(cls, text: str, place: str) -> Self:
        scalar = cls(text)
        scalar.place = place
        return scalar


def read_limited(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {describe(error)}") from None
    if len(content) > MAX_FILE_BYTES:
        raise ConfigError(f"{path}: larger than the {MAX_FILE_BYTES >> 20} MiB that a configuration may be")
    return content


def list_directory(path: str) -> list[str]:
    """The paths in it that are not hidden, in order. Unlike a glob, it says when it cannot read."""
    try:
        return [os.path.join(path, name) for name in sorted(os.listdir(path)) if not name.startswith(".")]
    except OSError as error:
        raise ConfigError(f"{path}: {describe(error)}") from None
