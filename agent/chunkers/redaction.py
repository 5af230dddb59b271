"""Replace what must not leave the machine. A record that cannot be checked is replaced whole."""

import re
from contextlib import suppress

import msgspec

from agent.chunkers.events import decode_exactly, encode
from agent.formats.extraction import has_long_record, in_pieces
from agent.formats.patterns import END, CutOff, Joined, Pattern


class Redactor:
    def __init__(self, pattern: Pattern, replacement: str) -> None:
        self._pattern = pattern
        self._replacement = replacement
        self._template = re.sub(r"([\\$:}])", r"\\\1", replacement)
        self._joined = None
        if body := pattern.for_replacing():
            self._joined = Joined(rf"\G(?:{body}|[^{END}]*+\K({END}))")

    def redact(self, texts: list[str]) -> list[str]:
        return in_pieces(texts, self._at_once if self._joined else None, self._alone)

    def _at_once(self, texts: list[str]) -> list[str] | None:
        assert self._joined
        subject = END.join([*texts, ""])
        if self._pattern.literals[0] not in subject:
            return texts
        if has_long_record(subject, texts):
            return None
        template = f"${{{len(self._pattern.names) + 1}:+{END}:{self._template}}}"
        results = (self._joined.sub(template, subject) or "").split(END)
        return results[:-1] if len(results) == len(texts) + 1 else None

    def _alone(self, text: str) -> list[str]:
        try:
            return [self._pattern.replace(text, self._template)]
        except CutOff:
            return [self._replacement]


def without_escapes(line: str) -> str:
    """A JSON writer may spell `@` as \\u0040, which no pattern would expect."""
    if "\\u" in line or "\\/" in line:
        with suppress(msgspec.DecodeError, RecursionError):
            return encode(decode_exactly(line)).decode()
    return line
