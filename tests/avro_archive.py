"""Read an archive with Apache Avro's own library."""

from datetime import UTC, datetime

from avro.datafile import DataFileReader
from avro.io import DatumReader


def stamped(milliseconds, message):
    time = datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds")
    return b"%b %b" % (time.encode(), message)


def rows_of(file):
    """Time, createTime, blockNumber, lineNumber and message."""
    with DataFileReader(file, DatumReader()) as records:
        return [
            (record["second"] * 1000 + line["ms"], record["createTime"], record["blockNumber"], number,
             line["message"].encode())
            for record in records
            for number, line in enumerate(record["logLines"], 1)
        ]  # fmt: skip


def archived(root):
    """Time and message, in the format's order."""
    rows = sorted(row for path in root.rglob("*.bm") for row in rows_of(path.open("rb")))
    return [(row[0], row[-1]) for row in rows]
