"""What a file's name says about the log that it may have been rotated from."""

import re
from functools import lru_cache
from typing import NamedTuple

from agent.formats.compression import EXTENSIONS

_DATE = r"(?:(?:19|20)\d\d[-_.]?[01]\d(?:[-_.]?[0-3]\d)?|[01]\d-[0-3]\d-20\d\d|1\d{9})(?:[-_.:T]?\d+){0,6}Z?"
_STAMP = rf"[-_.](?:(?P<date>{_DATE})|(?P<number>\d{{1,9}}))"
_AFTER_NAME = re.compile(rf"(?P<stem>.+?){_STAMP}(?P<extension>)", re.DOTALL)
_BEFORE_EXTENSION = re.compile(rf"(?P<stem>.+?){_STAMP}(?P<extension>\.[A-Za-z]\w*)", re.DOTALL)
_LAST_NUMBER = re.compile(r"(.+)[-_.]\d+", re.DOTALL)


class Lineage(NamedTuple):
    live_names: tuple[str, ...]  # of the logs that it may be a generation of, likeliest first
    doubtful: bool  # worker-2.log may as well be a neighbour of worker.log as its past
    age: tuple[int, ...]  # among generations with one modification time, lower is older


@lru_cache(maxsize=1 << 16)
def lineage(name: str) -> Lineage:
    plain = name.rpartition(".")[0] if name.endswith(EXTENSIONS) else name
    uncompressed = (plain,) if plain != name else ()
    match = _AFTER_NAME.fullmatch(plain) or _BEFORE_EXTENSION.fullmatch(plain)
    if not match:
        return Lineage(uncompressed, False, ())
    live = [match["stem"] + match["extension"]]
    # In app-20270102.log.1 or app.2027.1, what looks like the stamp may begin in the live name.
    if (shorter := _LAST_NUMBER.fullmatch(plain)) and shorter[1] not in live:
        live.append(shorter[1])
    age = tuple(map(int, re.findall(r"\d+", match["date"]))) if match["date"] else (-int(match["number"]),)
    after_extension = not match["extension"] and ("." in match["stem"] or plain[len(match["stem"])] == ".")
    return Lineage((*live, *uncompressed), not match["date"] and not after_extension, age)
