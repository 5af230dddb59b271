"""A state directory of format version 1, spelled out. Every later release must open it whole."""

import json
import sqlite3
import zlib
from contextlib import closing

from tests.installation import append


def file_record(site, file_id, name, inode, content, mark):
    anchor = [len(content), len(content), zlib.crc32(content)]
    path = str(site.logs / name)
    return {
        "id": file_id, "stream": "app", "name": path, "log": path, "path": path, "device": 1, "inode": inode,
        "order": 1, "fingerprint": {"head": anchor, "tails": [anchor]}, "marks": {"out": [mark, mark]},
        "size": len(content),
    }  # fmt: skip


def line(value):
    return json.dumps(value).encode() + b"\n"


def test_watermarks_spool_and_dead_letters_of_version_1(site):
    append(site.log, b"sent\nunsent\n")
    live = file_record(site, "a" * 24, "a.log", site.log.stat().st_ino, b"sent\n", 5)
    deleted = file_record(site, "b" * 24, "b.log", 0, b"sent\nspooled\n", 5)
    stream = {"name": "app", "paths": [f"{site.logs}/*.log"], "exclude": []}
    rows = [
        ("FileRecord", live["id"], live),
        ("FileRecord", deleted["id"], deleted),
        ("StreamRecord", "app", stream),
    ]
    for directory in "spool", "dead-letters":
        (site.state / directory).mkdir(parents=True)
    with closing(sqlite3.connect(site.state / "watermarks.db")) as database, database:
        database.execute(
            "CREATE TABLE records (kind TEXT, key TEXT, body BLOB, crc INTEGER, PRIMARY KEY (kind, key))"
        )
        database.execute("PRAGMA user_version = 1")
        for kind, key, body in rows:
            database.execute(
                "INSERT INTO records VALUES (?, ?, ?, ?)", (kind, key, line(body), zlib.crc32(line(body)))
            )
    header = {"format": "tailrace-spool", "version": 1, "start": 5, "file": deleted}
    append(site.state / "spool" / f"{deleted['id']}.spool", line(header) + b"spooled\n")
    origin = {"stream": "app", "id": "c" * 24, "path": str(site.log)}
    letter = {"time": 1.8e9, "sink": "out", "reason": "refused", "origin": origin, "offset": 0, "length": 6}
    letters = line({"format": "tailrace-dead-letters", "version": 1}) + line(letter) + b"buried\n"
    append(site.state / "dead-letters" / "20270102T000000-000000000.letters", letters)

    site.once()
    site.tailrace("dead-letters", "replay", "-c", site.config)
    assert sorted(site.shipped()) == [b"buried", b"spooled", b"unsent"]
