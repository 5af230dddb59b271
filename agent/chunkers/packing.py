"""Captures that nothing looks at go into their events without becoming objects of their own.

They are one column, under the name of the first, whose values are ready JSON that runs on over the
others: `"GET","path":"/","protocol":"HTTP/1.1"`.
"""

from collections.abc import Collection, Sequence

import msgspec

from agent.chunkers.events import encode
from agent.formats.extraction import FIELD, SPARE, Extraction, Extractor, Texts, sort_out
from agent.formats.lines import split_at

_FEWEST_PACKED = 5  # with fewer, the passes over the text cost more than the objects
SLOT, SKIPPED_SLOT = f"{SPARE}b", f"{SPARE}.0b"
_FIELD = FIELD.encode()
_ESCAPED = bytes([*range(32), *b'"\\'])
_TO_FORMAT = bytes.maketrans(SPARE.encode(), b"%")
_TO_FORMAT_OR_NUL = bytes.maketrans(SPARE.encode() + _ESCAPED, b"%" + bytes(len(_ESCAPED)))
_decode_text = msgspec.json.Decoder(str).decode


class Packer:
    """PCRE2 writes the captures as a format for `%`, which puts the keys between them."""

    def __init__(self, extractor: Extractor, packed: list[str]) -> None:
        """The first of `packed` takes part in every match."""
        self._extractor = extractor
        self._first, *others = packed
        self._loose = [name for name in extractor.pattern.names if name not in packed]
        slots = [SLOT + extractor.reference(name) for name in (self._first, *self._loose)]
        slots[1:1] = (extractor.reference(name, SLOT, SKIPPED_SLOT) for name in others)
        self._template = "".join(["$*MARK", *slots, SLOT]).encode()
        keys = [b'",%b:"' % encode(name) for name in others]
        self._fillers = (_FIELD + b'"', *keys, b'"' + _FIELD, *[_FIELD] * len(self._loose))

    def run(self, texts: Texts, rows: Sequence[int]) -> Extraction:
        if not (cells := fill_in(self._extractor, texts, self._template, self._fillers)):
            return self._extractor.run(texts, rows)
        stride = len(self._loose) + 2  # a mark, the packed captures, and each of the others
        columns = {name: _unescape(cells[number::stride]) for number, name in enumerate(self._loose, 2)}
        packed = {self._first: list(map(msgspec.Raw, cells[1::stride]))}
        return sort_out(rows, b"".join(cells[::stride]).decode(), {**packed, **columns})


def packing(extractor: Extractor, needed: Collection[str]) -> Packer | Extractor:
    """What gives the captures in `needed` as columns of text, and the others in the cheapest way."""
    free = [name for name in extractor.pattern.names if name not in needed]
    first = next(filter(extractor.certain_names.__contains__, free), None)
    if first is None or len(free) < _FEWEST_PACKED:
        return extractor
    return Packer(extractor, [first, *(name for name in free if name != first)])


def fill_in(extractor: Extractor, texts: Texts, template: bytes, fillers: tuple[bytes, ...]) -> list[bytes]:
    """The template for each text: escaped, filled, and cut at FIELD. Empty if some text needs care."""
    if not (written := extractor.rewrite(texts, template)):
        return []
    try:
        filled = _as_format(written) % (fillers * len(texts))
    except TypeError:  # a text holds the separator, and so counted as two
        return []
    return split_at(filled, _FIELD, 2 * len(texts))


def _as_format(written: bytes) -> bytes:
    if b"%" in written:
        written = written.replace(b"%", b"%%")
    plain = written.translate(_TO_FORMAT_OR_NUL)
    return encode(written.decode())[1:-1].translate(_TO_FORMAT) if 0 in plain else plain


def _unescape(column: list[bytes]) -> list[str]:
    """By way of `split`, which gives the one object that stands for ABSENT."""
    return _decode_text(b'"%b"' % encode(FIELD)[1:-1].join(column)).split(FIELD)
