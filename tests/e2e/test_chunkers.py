import json
import time

from tests.installation import append, lines_of, numbered
from tests.waiting import wait_until


def test_parse_prints_redacted_events_and_hits_and_touches_nothing(site):
    site.configure(redact="secret", chunkers={"took": {"regex": r"took (?<ms>\d+)", "types": {"ms": "int"}}})
    append(site.root / "sample", [b"secret took 5", b"other"])
    done = site.tailrace("parse", "-c", site.config, "--stream", "app", "sample")
    first, second = map(json.loads, done.stdout.splitlines())
    assert (first["message"], first["ms"], second["message"]) == ("[REDACTED] took 5", 5, "other")
    assert [line.split()[:2] for line in done.stderr.splitlines()[1:]] == [["took", "1"], ["(no", "match)"]]
    assert not site.state.exists() and not site.out.exists()


def test_check_runs_the_examples(site):
    good = {"message": "took 5", "fields": {"ms": 5}}
    took = {"regex": r"took (?<ms>\d+)", "types": {"ms": "int"}, "examples": [good]}
    site.configure(chunkers={"early": "error", "took": took})
    site.tailrace("check", "-c", site.config)
    took["examples"] = ["took x", "error took 1", {"message": "took 5", "fields": {"ms": 6}}]
    site.configure(chunkers={"early": "error", "took": took})
    report = site.tailrace("check", "-c", site.config, status=2).stderr
    for problem in "does not match", "is taken first by early", "gives ms = 5, not 6":
        assert problem in report


def test_f42_a_runaway_regex_ships_its_line_marked_and_other_streams_go_on(site):
    other = site.root / "other"
    sinks = {
        name: {"type": "file", "path": str(path)} for name, path in [("out", site.out), ("other", other)]
    }
    streams = {
        "slow": {"paths": str(site.log), "chunkers": {"c": r"^(?<all>(\w+\s?)+)$"}, "sinks": "out"},
        "live": {"paths": str(site.logs / "b.log"), "sinks": "other"},
    }
    site.configure(sinks, streams)
    site.start()
    append(site.log, [b"fine", *[b"word " * 2000 + b"!"] * 50, b"fine"])
    append(site.logs / "b.log", numbered(0, 10))
    wait_until(lambda: lines_of(other) == numbered(0, 10) and len(site.shipped()) == 52)
    assert [event.get("regex_cut_off", False) for event in site.events()] == [False, *[True] * 50, False]


def test_a_rate_limit_delays_and_drops_nothing(site):
    site.configure(rate_limit="200/s")
    append(site.log, numbered(0, 160))
    began = time.monotonic()
    site.once()
    assert site.shipped() == numbered(0, 160)
    assert time.monotonic() - began > 0.5  # a lower bound, which no slow machine can break


def test_a_replayed_dead_letter_is_redacted_and_routed(site):
    secure = site.root / "secure"
    sinks = {
        name: {"type": "file", "path": str(path), "encoding": "raw"}
        for name, path in [("out", site.out), ("secure", secure)]
    }
    settings = {
        "paths": str(site.log),
        "redact": r"\d{4}",
        "chunkers": {"c": {"regex": "card", "sinks": "secure"}},
        "sinks": "out",
    }
    site.configure(sinks, {"app": settings | {"max_record_bytes": 5}})
    append(site.log, [b"card 1234"])
    site.once()
    site.configure(sinks, {"app": settings})
    site.tailrace("dead-letters", "replay", "-c", site.config)
    assert (site.shipped(), lines_of(secure), site.dead_letters()) == ([], [b"card [REDACTED]"], [])
