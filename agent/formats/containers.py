"""The lines in which container runtimes wrap what a container writes."""

import re
from operator import attrgetter
from typing import Literal, Protocol

import msgspec

from agent.formats.lines import split_lines

_TIME = rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)"
_is_time = re.compile(_TIME).fullmatch
_match_cri = re.compile(rb"(%b) (stdout|stderr) ([FP])(?::[^ ]*)?(?: |\Z)" % _TIME).match
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_STREAMS = {b"stdout": "stdout", b"stderr": "stderr"}

Piece = tuple[str, str, bytes, bool]  # time, container stream, text, and whether that ends its line
Unwrapped = tuple[list[str], list[str], list[bytes]]  # times, container streams, texts


class Wrapping(Protocol):
    def unwrap(self, line: bytes) -> Piece | None:
        """None if the line is malformed."""

    def unwrap_all(self, lines: bytes) -> Unwrapped | None:
        """For lines that each end in a newline; drops the CR of a CRLF. None if any needs a closer look."""


class Cri:
    def unwrap(self, line: bytes) -> Piece | None:
        if not (match := _match_cri(line)):
            return None
        return match[1].decode(), match[2].decode(), line[match.end() :], match[3] == b"F"

    def unwrap_all(self, lines: bytes) -> Unwrapped | None:
        columns = list(zip(*[line.split(b" ", 3) for line in split_lines(lines)[:-1]]))
        if len(columns) < 4:
            return None
        times, streams, tags, texts = columns
        joined = b"\n".join(times)
        if tags.count(b"F") < len(tags) or not _STREAMS.keys() >= set(streams) or not _are_times(joined):
            return None
        records = [text.removesuffix(b"\r") for text in texts] if b"\r" in lines else list(texts)
        return joined.decode().split("\n"), list(map(_STREAMS.__getitem__, streams)), records


class _DockerLine(msgspec.Struct, gc=False):
    log: str
    stream: Literal["stdout", "stderr"]
    time: str


_decode_docker = msgspec.json.Decoder(_DockerLine).decode
_NOT_DOCKER = msgspec.DecodeError, UnicodeError, RecursionError


class Docker:
    def unwrap(self, line: bytes) -> Piece | None:
        try:
            entry = _decode_docker(line)
        except _NOT_DOCKER:
            return None
        if not _is_time(entry.time.encode()):
            return None
        return entry.time, entry.stream, entry.log.encode().removesuffix(b"\n"), entry.log.endswith("\n")

    def unwrap_all(self, lines: bytes) -> Unwrapped | None:
        try:
            entries = list(map(_decode_docker, split_lines(lines)[:-1]))
        except _NOT_DOCKER:
            return None
        times = list(map(attrgetter("time"), entries))
        texts = [entry.log[:-1].removesuffix("\r").encode() for entry in entries if entry.log.endswith("\n")]
        joined = "\n".join(times).encode()
        if not len(texts) == len(entries) == joined.count(b"\n") + 1 or not _are_times(joined):
            return None
        return times, list(map(attrgetter("stream"), entries)), texts


def _are_times(lines: bytes) -> bool:
    """Without their digits, thousands of times have only a few shapes."""
    return all(map(_is_time, set(lines.translate(_DIGITS_TO_ZERO).split(b"\n"))))
