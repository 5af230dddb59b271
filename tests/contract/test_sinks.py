"""What every sink must do, through the real command."""

from contextlib import ExitStack

import pytest

from tests.contract.destinations import DESTINATIONS
from tests.installation import append, numbered
from tests.waiting import wait_until

FIRST, SECOND = numbered(0, 200), numbered(200, 1200)


@pytest.fixture(params=DESTINATIONS, ids=lambda kind: kind.__name__.lower())
def destination(request, site):
    with ExitStack() as stack:
        destination = request.param(request, stack)
        site.configure({"out": destination.sink}, max_record_bytes=destination.max_record_bytes)
        yield destination
        site.close()


def once(site, destination):
    run = site.spawn("run", "-c", site.config, "--once", stdout=destination.stdout)
    assert run.process.wait(90) == 0 and "Traceback" not in run.log, run.log


def expect(destination, lines):
    wait_until(lambda: len(destination.records()) >= len(lines), 40, f"{len(lines)} records", 0.05)
    records = destination.records()
    assert (records if destination.keeps_order else sorted(records)) == lines


@pytest.fixture
def daemon(site, destination):
    """A running agent that has delivered FIRST."""
    daemon = site.start(stdout=destination.stdout)
    append(site.log, FIRST)
    expect(destination, FIRST)
    return daemon


def test_an_outage_is_reported_and_loses_nothing(site, destination, daemon):
    destination.down()
    append(site.log, SECOND)
    daemon.wait_for_log("error: sink out")
    destination.up()
    expect(destination, FIRST + SECOND)
    daemon.wait_for_log("working again")
    daemon.stop()
    assert site.dead_letters() == []


def test_what_is_refused_for_a_while_is_sent_again_and_nothing_else_is(site, destination, daemon):
    with destination.refusing(daemon):
        append(site.log, SECOND)
        daemon.wait_for_log("error: sink out")
    expect(destination, FIRST + SECOND)
    daemon.stop()
    assert site.dead_letters() == []


def test_an_oversize_record_is_a_dead_letter_and_its_neighbours_ship(site, destination):
    append(site.log, FIRST)
    offset = site.log.stat().st_size
    append(site.log, [b"x" * (3 << 20), *SECOND])
    daemon = site.start(stdout=destination.stdout)
    expect(destination, FIRST + SECOND)
    daemon.stop()
    once(site, destination)
    expect(destination, FIRST + SECOND)
    assert [letter["offset"] for letter in site.dead_letters()] == [offset]


def test_a_shutdown_while_down_is_clean_and_the_next_run_delivers(site, destination, daemon):
    destination.down()
    append(site.log, SECOND)
    daemon.wait_for_log("error: sink out")
    daemon.stop()
    destination.up()
    once(site, destination)
    expect(destination, FIRST + SECOND)
    assert site.dead_letters() == []
