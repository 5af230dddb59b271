"""Boom files made by Apache Avro's own library."""

import json

import avro.schema
from avro.datafile import DataFileWriter
from avro.io import DatumWriter

MS, MESSAGE = {"name": "ms", "type": "long"}, {"name": "message", "type": "string"}
EVENT_ID = {"name": "eventId", "type": "int", "default": 0}
LOGDRIVER, KABOOM = [MS, EVENT_ID, MESSAGE], [MS, MESSAGE]


def record(second, *messages, created=1, number=1, ms=0, **more):
    lines = [{"ms": ms, "message": message} | more for message in messages]
    return {"second": second, "createTime": created, "blockNumber": number, "logLines": lines}


def write_boom(path, records, line_fields=KABOOM, codec="deflate"):
    """Each record gets an Avro block. Returns where each block starts."""
    lines = {"type": "array", "items": {"type": "record", "name": "line", "fields": line_fields}}
    fields = [{"name": name, "type": "long"} for name in ("second", "createTime", "blockNumber")]
    schema = {"type": "record", "name": "logBlock", "fields": [*fields, {"name": "logLines", "type": lines}]}
    path.parent.mkdir(parents=True, exist_ok=True)
    offsets = []
    with DataFileWriter(path.open("wb"), DatumWriter(), avro.schema.parse(json.dumps(schema)), codec) as file:
        for each in records:
            offsets.append(file.sync())
            file.append(each)
    return offsets
