"""The examples of docs/extending.md, run as they are written there."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("by_entry_point", [False, True])
def test_the_examples_work(site, kafka, by_entry_point):
    topic = kafka.create_topic(partitions=3)
    (site.root / "my_plugins.py").write_text("\n".join(blocks("python")))
    [config] = blocks("yaml")
    if by_entry_point:
        (site.root / "mine-1.dist-info").mkdir()
        (site.root / "mine-1.dist-info" / "METADATA").write_text("Name: mine\nVersion: 1\n")
        (site.root / "mine-1.dist-info" / "entry_points.txt").write_text(
            "[tailrace.sinks]\nsqlite = my_plugins:SqliteSink"
        )
        config = config.replace("'my_plugins:SqliteSink'", "sqlite")
    site.config.write_text(config)
    (site.root / "app.log").write_bytes(b"one;two\nlines;three")
    site.once(
        env=os.environ | {"PYTHONPATH": str(site.root), "KAFKA": kafka.address.split(",")[0], "TOPIC": topic}
    )
    records = [b"one", b"two\nlines", b"three"]
    with closing(sqlite3.connect(site.root / "records.db")) as database:
        assert [body for (body,) in database.execute("SELECT body FROM records")] == records
    assert [(message.partition, message.value) for message in kafka.consume(topic)] == [
        (2, record) for record in records
    ]


def test_a_plugin_that_cannot_be_loaded_is_named(site):
    site.configure({"out": {"type": "nowhere:Sink"}})
    assert "cannot load nowhere:Sink" in site.once(status=2).stderr
