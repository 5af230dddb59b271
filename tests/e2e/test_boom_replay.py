"""`format: boom`, on archives written by Apache Avro's own library."""

import json
import time

import avro.schema
import pytest
from avro.datafile import DataFileWriter
from avro.io import DatumWriter

from agent.formats.boom.schema import SCHEMA
from tests.installation import append


def write_archive(path, blocks, second=1_344_429_296):
    with DataFileWriter(
        open(path, "wb"), DatumWriter(), avro.schema.parse(SCHEMA.decode()), "deflate"
    ) as writer:
        ends = []
        for messages in blocks:
            lines = [{"ms": 7, "eventId": 0, "message": message} for message in messages]
            writer.append(
                {"second": second, "createTime": 1, "blockNumber": len(ends) + 1, "logLines": lines}
            )
            ends.append(writer.sync())
    return ends


def test_events_carry_their_own_time_and_a_growing_archive_resumes_between_blocks(site):
    ends = write_archive(site.root / "whole", [["one", "two\nlines"], ["three"]])
    content = (site.root / "whole").read_bytes()
    site.configure(format="boom")
    append(site.log, content[: ends[0] + 5])
    daemon = site.start()
    site.tailrace("ping", "-c", site.config)
    daemon.stop()
    append(site.log, content[ends[0] + 5 :])
    site.once()
    assert [(event["timestamp"], event["message"]) for event in site.events()] == [
        ("2012-08-08T12:34:56.007Z", message) for message in ("one", "two\nlines", "three")
    ]
    assert site.dead_letters() == []


def test_damaged_and_torn_blocks_are_dead_letters_and_the_rest_ships(site):
    ends = write_archive(site.log, [["one"], ["two"], ["three"], ["four"]])
    content = bytearray(site.log.read_bytes()[:-3])
    content[ends[0] + 2 : ends[0] + 6] = b"\xff" * 4
    site.log.write_bytes(content)
    site.configure(format="boom")
    site.once()
    site.once()
    assert [event["message"] for event in site.events()] == ["one", "three"]
    assert [letter["offset"] for letter in site.dead_letters()] == [ends[0], ends[2]]


def test_another_kind_of_file_is_named(site):
    append(site.log, [b"plain text"])
    assert "a.log: not a Boom file" in site.tailrace("ship", site.log, "--format", "boom", status=1).stderr


def test_equal_lines_stay_distinct_documents(site, opensearch):
    prefix = f"boom{time.time_ns()}"
    write_archive(site.log, [["same"] * 500] * 3, int(time.time()))
    site.tailrace("ship", site.log, "--format", "boom", "--to", f"es+{opensearch.url}/{prefix}")
    assert len(opensearch.documents(f"{prefix}*")) == 1500


@pytest.mark.parametrize("dialect", ["logdriver", "kaboom"])
def test_the_original_writers_files_replay(site, shared_data, dialect):
    archive = shared_data / "boom" / f"zookeeper400.{dialect}.bm"
    expected = [json.loads(line) for line in archive.with_suffix(".expected.jsonl").read_text().splitlines()]
    done = site.tailrace("ship", "-", "--format", "boom", input=archive.read_bytes())
    assert [json.loads(line)["message"] for line in done.stdout.splitlines()] == [
        row["message"] for row in expected
    ]
