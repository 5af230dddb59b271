"""Match the schema that a file was written with to Boom's own, field by field and by name."""

import json
from functools import lru_cache
from typing import Any

from msgspec import Struct

from agent.formats.boom.datums import BoomError, Reader, reader_for

_LONG, _TEXT = ("long", "int"), ("string", "bytes")
_BLOCK_FIELDS = {"second": _LONG, "createTime": _LONG, "blockNumber": _LONG, "logLines": ("array",)}
_LINE_FIELDS: dict[str, tuple[str, ...]] = {"ms": _LONG, "eventId": _LONG, "message": _TEXT}
_HAS_DEFAULT = "eventId"


class Resolved(Struct, frozen=True):
    has_event_id: bool
    in_usual_order: bool  # Boom's fields and no others, as LogDriver and KaBoom write them
    read_record: Reader


@lru_cache(maxsize=16)
def resolve(text: bytes) -> Resolved:
    try:
        schema = json.loads(text)
        block = _fields(schema, _BLOCK_FIELDS)
        line = _fields(block["logLines"]["items"], _LINE_FIELDS)
        usual_line = [name for name in _LINE_FIELDS if name in line]
        usual = list(block) == list(_BLOCK_FIELDS) and list(line) == usual_line
        return Resolved(_HAS_DEFAULT in line, usual, reader_for(schema, {}))
    except BoomError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise BoomError("its schema is not Boom's") from None


def _fields(record: Any, wanted: dict[str, tuple[str, ...]]) -> dict[str, Any]:
    types = {field["name"]: field["type"] for field in record["fields"]}
    for name, kinds in wanted.items():
        if name not in types:
            if name != _HAS_DEFAULT:
                raise BoomError(f"its schema is not Boom's: it has no field {name}")
        elif (types[name]["type"] if isinstance(types[name], dict) else types[name]) not in kinds:
            raise BoomError(f"its schema is not Boom's: {name} is not of type {kinds[0]}")
    return types
