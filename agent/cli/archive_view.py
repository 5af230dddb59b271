"""How `cat` and `grep` show lines, and where they put them."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, repeat

import msgspec

from agent.archive.matching import Terms
from agent.daemon.logs import printable
from agent.formats.boom.columns import Columns
from agent.formats.patterns import CutOff, Pattern, PatternError
from agent.formats.timestamps.output import TimeFormatter
from agent.model import ConfigError

PART_BYTES = 256 << 20
_PAST_ASCII = re.compile(r"[^\0-~]").findall
_COLOURED = "\x1b[1;31m$0\x1b[0m"


class _JsonLine(msgspec.Struct, rename="camel", gc=False):
    timestamp: int
    message: str
    event_id: int
    create_time: int
    block_number: int
    line_number: int


def as_json(columns: Columns, *, on_terminal: bool) -> list[bytes]:
    timestamps, messages, *numbers = msgspec.structs.astuple(columns)
    texts = [message.decode("utf-8", "replace") for message in messages]
    encoded = msgspec.json.Encoder().encode_lines(list(map(_JsonLine, timestamps, texts, *numbers)))
    return (escaped_json(encoded.decode()).encode() if on_terminal else encoded).splitlines(keepends=True)


def escaped_json(lines: str) -> str:
    """JSON leaves some control characters as they are."""
    for each in set(_PAST_ASCII(lines)):
        if printable(each) != each:
            lines = lines.replace(each, f"\\u{ord(each):04x}")
    return lines


def as_text(
    columns: Columns, *, times: TimeFormatter, on_terminal: bool, colour: Terms | None
) -> list[bytes]:
    messages = [message.removesuffix(b"\n") for message in columns.messages]
    if on_terminal:
        messages = [printable(message.decode("utf-8", "backslashreplace")).encode() for message in messages]
    if colour:
        messages = [_highlight(message, colour) for message in messages]
    return list(map(b"".join, zip(times.format(columns.timestamps), repeat(b" "), messages, repeat(b"\n"))))


def _highlight(message: bytes, terms: Terms) -> bytes:
    with suppress(CutOff, UnicodeDecodeError):
        if pattern := _any_of(terms):
            return pattern.replace(message.decode(), _COLOURED).encode()
    return message


@lru_cache(maxsize=1)
def _any_of(terms: Terms) -> Pattern | None:
    try:
        return Pattern(terms.with_flags(f"(?|{'|'.join(f'(?:{regex})' for regex in terms.regexes)})"))
    except PatternError:  # too many for one regex
        return None


def prepare_parts(directory: str) -> None:
    os.makedirs(directory, exist_ok=True)
    if any(name.startswith("part-") for name in os.listdir(directory)):
        raise ConfigError(f"{directory} already holds part files")


def write_parts(texts: Iterable[bytes], directory: str) -> None:
    remaining: Iterator[bytes] = iter(texts)
    for number, first in enumerate(remaining):
        with open(os.path.join(directory, f"part-{number:05}"), "xb") as part:
            for text in chain([first], remaining):
                part.write(text)
                if part.tell() >= PART_BYTES:
                    break
