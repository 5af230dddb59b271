"""The events of plain text, joined from pieces of ready JSON: no record or capture becomes a `str`.

An event is `{"message":"`, the escaped record, its *fragment*, and what the whole batch shares. A
fragment ends the message and adds what a chunker found: `","user":"ann","chunker":"login"`.
"""

from collections.abc import Sequence
from itertools import repeat

from agent.chunkers.events import Constants, encode, encode_events
from agent.chunkers.packing import SKIPPED_SLOT, SLOT, fill_in
from agent.formats.extraction import FIELD, SPARE, Extraction, Extractor, Texts, sort_out
from agent.formats.lines import split_at

FRAGMENT = "_fragment"  # the only column that a splicer gives
_FIELD, _SPARE = FIELD.encode(), SPARE.encode()


def fragment_of(constants: Constants) -> bytes:
    return _as_fragment(encode(constants.values))


def _as_fragment(members: bytes) -> bytes:
    return b'"' if members == b"{}" else b'",' + members[1:-1]


class Splicer:
    def __init__(self, extractor: Extractor, label: Constants) -> None:
        self._extractor = extractor
        self._label = label
        names = extractor.pattern.names
        slots = (extractor.reference(name, SLOT, SKIPPED_SLOT) for name in names)
        self._template = "".join(["$*MARK", SLOT, *slots, SLOT]).encode()
        keys = (b'",%b:"' % encode(name) for name in names)
        self._fillers = (_FIELD, *keys, fragment_of(label) + _FIELD)

    def run(self, texts: Texts, rows: Sequence[int]) -> Extraction:
        if cells := fill_in(self._extractor, texts, self._template, self._fillers):
            return sort_out(rows, b"".join(cells[::2]).decode(), {FRAGMENT: cells[1::2]})
        found = self._extractor.run(texts, rows)
        if found.columns:
            fragments = list(map(_as_fragment, encode_events(found.columns, self._label)))
        else:
            fragments = [fragment_of(self._label)] * len(found.hits)
        found.columns = {FRAGMENT: fragments}
        return found


def splice(records: list[bytes], fragments: list[bytes], shared: Constants) -> list[bytes]:
    """The records are valid UTF-8."""
    tail = fragment_of(shared)[1:] + b"}"
    return list(map(b"".join, zip(repeat(b'{"message":"'), _escaped(records), fragments, repeat(tail))))


def _escaped(records: list[bytes]) -> list[bytes]:
    joined = _SPARE.join([b"", *records, b""])
    quoted = encode(joined.decode())
    if len(quoted) == len(joined) + 2:
        return records
    pieces = split_at(quoted, _SPARE, len(records))[1:-1]
    return pieces if len(pieces) == len(records) else [encode(each.decode())[1:-1] for each in records]
