"""JSON events, built from columns without a dict per record."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import repeat
from typing import Any

import msgspec

from agent.formats.extraction import ABSENT

_encode = msgspec.json.Encoder(enc_hook=lambda text: "".join(text)).encode


@lru_cache(maxsize=4096)
def _row_type(keys: tuple[str, ...]) -> Any:
    fields = [(f"f{number}", Any, msgspec.field(default=ABSENT, name=key)) for number, key in enumerate(keys)]
    return msgspec.defstruct("Event", fields, gc=False, omit_defaults=True)


def encode_events(columns: Mapping[str, Iterable[Any]], defaults: Mapping[str, Any]) -> list[bytes]:
    """One object per row. An ABSENT value gives way to the default of that name, or is left out."""
    merged = dict(columns)
    for key, default in defaults.items():
        if key in merged:
            merged[key] = [default if value is ABSENT else value for value in merged[key]]
        else:
            merged[key] = repeat(msgspec.Raw(_encode(default)))
    return list(map(_encode, map(_row_type(tuple(merged)), *merged.values())))
