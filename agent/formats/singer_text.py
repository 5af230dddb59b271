"""Text as Singer's reader gives it: line ends kept, then filter, transform, prefixes and grouping."""

import io
import re
import time
from contextlib import suppress
from itertools import accumulate

import pcre2
from msgspec import Struct

from agent.formats.extraction import Extractor
from agent.formats.framing import END_COLUMN, Ending, Framer, Frames
from agent.formats.lines import Lines
from agent.formats.patterns import RECORD_STEPS, Pattern, PatternError, compile_limited
from agent.formats.thrift import text_messages
from agent.model import pick


def whole_match(regex: str) -> Extractor:
    Pattern(regex)  # for an error that quotes it as it was written
    return Extractor(Pattern(rf"\A(?s:{regex})\z"), captures=False)


class Transform:
    """Replaces a whole message in which the regex is found."""

    def __init__(self, regex: str, template: str, ending: str) -> None:
        Pattern(regex)
        self._compiled = compile_limited(regex, RECORD_STEPS)
        self._parts = re.split(r"\$([0-9]+)", template + ending)  # text and group numbers by turns
        if (highest := max(map(int, self._parts[1::2]), default=0)) > self._compiled.groups:
            raise PatternError(f"has no group for ${highest}")

    def apply(self, message: bytes) -> bytes:
        with suppress(pcre2.LibraryError):  # cut off, and so not found
            if match := self._compiled.search(message.decode(errors="replace")):
                parts = self._parts.copy()
                parts[1::2] = [match[int(number)] or "" for number in parts[1::2]]
                return "".join(parts).encode()
        return message


class TextOptions(Struct, kw_only=True):
    keep: Extractor | None
    transform: Transform | None
    prepend_timestamp: bool
    prepend_hostname: bool
    delimiter: str
    messages_per_record: int
    max_group_bytes: int
    trim_newline: bool
    text_message: bool
    zone: str | None


class SingerText:
    """For one file, in `charset`. `messages` says where each message starts."""

    def __init__(self, messages: Framer, charset: str, options: TextOptions, host: str, path: str) -> None:
        self.is_text, self.quiet_after = messages.is_text, messages.quiet_after
        self._messages, self._charset, self._options = messages, charset, options
        self._host, self._path = host, path

    def frame(self, data: bytes, ending: Ending) -> Frames:
        options = self._options
        records, starts, ends, consumed = self._cut(data, ending)
        count = len(records)
        if self._charset != "utf-8":
            records = [record.decode(self._charset, "replace").encode() for record in records]
        if b"\0" in data:
            records = [record.lstrip(b"\0") for record in records]
        if options.keep and records:
            found = options.keep.run([record.decode(errors="replace") for record in records])
            rows = sorted([*found.hits, *found.cut_off])
            records, starts, ends = pick(records, rows), pick(starts, rows), pick(ends, rows)
        filtered = count - len(records)
        if options.transform:
            records = list(map(options.transform.apply, records))
        if prefix := self._prefix():
            records = [prefix + record for record in records]
        if options.messages_per_record > 1 and records:
            groups = self._groups(records, ends, consumed)
            records = [b"".join(records[first:after]) for first, after in groups]
            starts, ends = [starts[first] for first, _ in groups], [ends[after - 1] for _, after in groups]
        if options.trim_newline:
            records = [record.removesuffix(b"\n") for record in records]
        if options.text_message:
            records = text_messages(records, self._host, self._path, options.zone)
        return Frames(records, consumed, starts.copy, {END_COLUMN: ends}, filtered=filtered)

    def end_of_record(self, data: bytes) -> tuple[int, bool]:
        return self._messages.end_of_record(data)

    def _cut(self, data: bytes, ending: Ending) -> tuple[list[bytes], list[int], list[int], int]:
        """The messages with their line ends, their starts and ends, and how much is consumed."""
        if isinstance(self._messages, Lines):
            consumed = data.rfind(b"\n") + 1
            lines = io.BytesIO(data).readlines()
            if consumed < len(data) and ending is not Ending.FINAL:
                lines.pop()
            bounds = list(accumulate(map(len, lines), initial=0))
            return lines, bounds[:-1], bounds[1:], consumed
        inner = self._messages.frame(data, ending)
        starts = list(inner.starts())
        ends = [*starts[1:], len(data) if ending is Ending.FINAL else inner.consumed] if starts else []
        return [data[start:end] for start, end in zip(starts, ends)], starts, ends, inner.consumed

    def _prefix(self) -> bytes:
        options = self._options
        parts = [str(time.time_ns() // 10**6)] * options.prepend_timestamp
        parts += [self._host] * options.prepend_hostname
        return "".join(part + options.delimiter for part in parts).encode(errors="replace")

    def _groups(self, messages: list[bytes], ends: list[int], consumed: int) -> list[tuple[int, int]]:
        """An unfinished message stays alone, since it may ship again."""
        firsts, size, options = [0], len(messages[0]), self._options
        for row in range(1, len(messages)):
            size += len(messages[row])
            is_full = row - firsts[-1] == options.messages_per_record or size > options.max_group_bytes
            if is_full or ends[row] > consumed:
                firsts.append(row)
                size = len(messages[row])
        return list(zip(firsts, [*firsts[1:], len(messages)]))
