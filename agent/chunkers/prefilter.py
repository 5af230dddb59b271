"""Find in one pass which patterns could match each record, by a piece of text that each requires."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from agent.formats.extraction import Texts, in_pieces, join_texts
from agent.formats.patterns import END, Joined, Pattern

_KEY_LENGTH, _SHORTEST_KEY = 16, 3
# A key is looked for at each occurrence of its first character, so rare ones are cheapest.
_COMMON_FIRST = " 0123456789:.eat-/rosinclpd_mu,hgfb[]=ykvw"


class Prefilter:
    def __init__(self, patterns: Sequence[Pattern]) -> None:
        windows = list(map(_windows, patterns))
        shared = Counter(window for own in windows for window in own)

        def cost(window: str) -> tuple[int, int, int, int, str]:
            rarity = _COMMON_FIRST.find(window[0]) % (len(_COMMON_FIRST) + 1)
            return -min(len(window), 5), shared[window], -rarity, -len(window), window

        keys = [min(own, key=cost, default=None) for own in windows]
        self._unkeyed = {index for index, key in enumerate(keys) if key is None}
        distinct = sorted({key for key in keys if key})
        # At one place only the longest key is reported, so it speaks for the keys that begin it.
        owners = defaultdict(list)
        for index, key in enumerate(keys):
            owners[key].append(index)
        self._meaning = [
            [index for end in range(len(found)) for index in owners.get(found[: end + 1], ())]
            for found in distinct
        ]
        firsts = re.escape("".join({key[0] for key in distinct}))
        trie = _trie([(key, number) for number, key in enumerate(distinct)])
        self._scan = Joined(
            rf"\G[^{END}{firsts}]*+(?:(?!{trie})[^{END}][^{END}{firsts}]*+)*+(?:{END}(*:;)|(?={trie})(?s:.))"
        )
        self._everything = frozenset(range(len(patterns)))
        self.is_useful = len(distinct) > 2

    def signatures(self, texts: Texts) -> list[str]:
        """For each text, a string that `candidates` explains. Many texts share one."""
        return in_pieces(texts, self._at_once, lambda text: ["*"])

    def _at_once(self, texts: Texts) -> list[str] | None:
        marks = self._scan.sub(b"$*MARK", join_texts(texts)) or b""
        signatures = marks.decode().split(";")
        signatures.pop()
        return signatures if len(signatures) == len(texts) else None

    def candidates(self, signature: str) -> frozenset[int]:
        if signature == "*":
            return self._everything
        return frozenset(
            self._unkeyed.union(*(self._meaning[int(number)] for number in signature.split(",")[:-1]))
        )


def _windows(pattern: Pattern) -> set[str]:
    runs = [run for run in pattern.literals if END not in run]
    return {run[start : start + _KEY_LENGTH] for run in runs for start in range(len(run) - _SHORTEST_KEY + 1)}


def _trie(keys: list[tuple[str, int]]) -> str:
    branches: dict[str, list[tuple[str, int]]] = {}
    for key, number in keys:
        branches.setdefault(key[:1], []).append((key[1:], number))
    ending = [f"(*:{number},)" for _, number in branches.pop("", [])]
    options = [re.escape(first) + _trie(rests) for first, rests in branches.items()] + ending
    return options[0] if len(options) == 1 else f"(?:{'|'.join(options)})"
