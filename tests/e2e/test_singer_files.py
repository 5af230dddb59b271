"""What a stream with `singer` settings does with files: watermarks, match modes and deciders."""

import json
import os

import pytest

from agent.config.singer_options import DeciderConfig
from agent.daemon.deciders import share_of
from tests.installation import append, numbered


def configure(site, singer=None, **stream):
    settings = {"paths": f"{site.logs}/*", "name_regex": r"a\.log", "generations": "prefix"} | stream
    site.configure(singer={"log_name": "team.web"} | (singer or {}), **settings)


@pytest.fixture
def generations(site):
    paths = [site.logs / name for name in ("a.log.old", "a.log.1", "a.log")]
    for age, path in enumerate(paths):
        append(path, numbered(age * 2, age * 2 + 2))
        os.utime(path, (1000 + age, 1000 + age))
    append(site.logs / "b.log", [b"another stream's"])
    return paths


def write_watermark(site, inode, offset):
    text = json.dumps({"1": {"rec": {"1": {"i64": inode}}}, "2": {"i64": offset}})
    (site.logs / ".team.web.a.log").write_text(text)
    return text


def test_it_resumes_after_singer_once_and_leaves_the_watermark_alone(site, generations):
    configure(site)
    text = write_watermark(site, generations[1].stat().st_ino, 13)
    site.once()
    site.once()
    assert site.shipped() == numbered(3, 6)
    assert (site.logs / ".team.web.a.log").read_text() == text


@pytest.mark.parametrize("watermark", ["none", "unknown inode", "damaged"])
def test_without_a_usable_watermark_it_starts_at_the_oldest_file(site, generations, watermark):
    configure(site)
    if watermark == "unknown inode":
        write_watermark(site, 1, 13)
    elif watermark == "damaged":
        (site.logs / ".team.web.a.log").write_text('{"1":')
    site.once()
    assert site.shipped() == numbered(0, 6)


def test_exact_takes_no_older_file_and_deletes_none_but_still_follows_a_rotation(site, generations):
    configure(site, generations="exact", delete_after="0")
    site.once()
    append(site.log, [b"late"])
    site.log.rename(f"{site.log}.2")
    append(site.log, [b"new"])
    site.once()
    site.once()
    assert site.shipped() == [*numbered(4, 6), b"late", b"new"]
    assert len(os.listdir(site.logs)) == 5


def test_a_decider_at_zero_pauses_without_discarding(site):
    deciders = site.root / "deciders"
    deciders.write_text('{"web": 0}')
    configure(site, {"decider": {"name": "web", "file": str(deciders), "sampling": "message"}})
    append(site.log, numbered(0, 1000))
    assert "paused" in site.once(status=1).stderr
    daemon = site.start()
    daemon.wait_for_log("paused by its decider")
    assert site.shipped() == []
    deciders.write_text('{"web": 50}')
    daemon.wait_for_log("resumed by its decider")
    site.tailrace("drain", "-c", site.config)
    assert 400 < len(site.shipped()) < 600


@pytest.mark.parametrize(
    ("sampling", "values", "share"),
    [
        ("none", {}, 1),
        ("none", {"d": 1}, 1),
        ("message", {"d": 25}, 0.25),
        ("instance", {"d": 40}, 0),
        ("instance", {"d": 41}, 1),
        ("none", {"singer_disable_team_web___web_eu___decider": 100}, 0),
        ("none", {"singer_disable_team_web___web_us___decider": 100}, 1),
    ],
)
def test_shares(sampling, values, share):
    assert (
        share_of(DeciderConfig(name="d", sampling=sampling), "team.web", values, "web-eu-1.example", lot=40)
        == share
    )
