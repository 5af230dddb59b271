"""Replace what must not leave the machine. A record that cannot be checked is replaced whole."""

import json
import re
from itertools import compress, count, repeat
from operator import contains

from agent.formats.extraction import has_long_record, in_pieces, join_texts
from agent.formats.patterns import END, CutOff, Joined, Pattern
from agent.model import pick

# A surrogate pair, any other code point, or a backslash and what follows it.
_ESCAPE = re.compile(
    r"\\(?:u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|u(?i:(?!d[89a-f])[0-9a-f]{4})|.)"
)


class Redactor:
    def __init__(self, pattern: Pattern, replacement: str) -> None:
        self._pattern = pattern
        self._replacement = replacement
        self._template = re.sub(r"([\\$:}])", r"\\\1", replacement)
        self._joined = None
        if body := pattern.for_replacing():
            self._joined = Joined(rf"\G(?:{body}|[^{END}]*+\K({END}))")

    def redact(self, texts: list[str]) -> list[str]:
        rows = list(compress(count(), map(contains, texts, repeat(self._pattern.literals[0]))))
        results = texts.copy()
        suspects = in_pieces(pick(texts, rows), self._at_once if self._joined else None, self._alone)
        for row, text in zip(rows, suspects):
            results[row] = text
        return results

    def _at_once(self, texts: list[str]) -> list[str] | None:
        assert self._joined
        subject = join_texts(texts)
        if has_long_record(subject, texts):
            return None
        template = f"${{{len(self._pattern.names) + 1}:+{END}:{self._template}}}"
        results = (self._joined.sub(template.encode(), subject) or b"").decode().split(END)
        return results[:-1] if len(results) == len(texts) + 1 else None

    def _alone(self, text: str) -> list[str]:
        try:
            return [self._pattern.replace(text, self._template)]
        except CutOff:
            return [self._replacement]


def without_escapes(line: str) -> str:
    """A JSON writer may spell `@` as \\u0040, which no pattern would expect. All else stays as it is."""
    return _ESCAPE.sub(_plain, line) if "\\u" in line or "\\/" in line else line


def _plain(escape: re.Match[str]) -> str:
    if len(escape[0]) == 2:
        return "/" if escape[0] == "\\/" else escape[0]
    return json.dumps(json.loads(f'"{escape[0]}"'), ensure_ascii=False)[1:-1]
