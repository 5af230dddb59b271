import asyncio
import shutil
import time
from types import SimpleNamespace

import pytest

from agent.config.beanstalk import BeanstalkSourceConfig
from agent.config.schema import StreamConfig
from agent.sources import beanstalk_jobs
from agent.sources.beanstalk import BeanstalkSource
from agent.sources.beanstalk_runs import run_of
from agent.sources.rules import Rules
from tests.servers.beanstalkd import Beanstalkd
from tests.waiting import wait_until


class RecordingOutlet:
    def __init__(self, most_records=None):
        self.lanes = {lane: SimpleNamespace(hungry=True, paused=False) for lane in "ab"}
        self.most_records = most_records
        self.deliveries = []

    def deliver(self, batch, position, receipts):
        self.deliveries.append(SimpleNamespace(batch=batch, position=position, receipts=receipts))


def make_source(server, outlet, state_dir=None):
    config = BeanstalkSourceConfig(server=server.address)
    rules = Rules("s", StreamConfig(beanstalk=config, sinks={"a": {}}), state_dir)
    return BeanstalkSource("s", config, rules, outlet)


async def read_all(server, outlet, state_dir=None):
    source = make_source(server, outlet, state_dir)
    source.finish()
    await asyncio.wait_for(source.run(), 15)
    return source


def test_a_rewind_repeats_to_one_lane_what_it_has_not_stored():
    async def scenario(server):
        outlet = RecordingOutlet(most_records=2)
        source = await read_all(server, outlet)
        first, second = outlet.deliveries
        first.receipts["a"].stored(first.position)
        source.rewind("a")
        (again,) = outlet.deliveries[2:]
        assert (again.batch.records, list(again.receipts)) == ([b"3"], ["a"])
        first.receipts["b"].stored(first.position)
        second.receipts["b"].stored(second.position)
        await source.close(time.monotonic() + 15)

    with Beanstalkd() as server:
        server.put([b"1", b"2", b"3"])
        asyncio.run(scenario(server))
        with server.client() as client:
            assert client.reserve(15).body == b"3"
        assert server.count() == 1


def test_a_job_that_arrives_for_a_reserve_begun_before_a_pause_goes_back(monkeypatch):
    outlet, reserve = RecordingOutlet(), beanstalk_jobs.reserve
    lane = outlet.lanes["a"]

    def pausing(*arguments):
        monkeypatch.undo()
        lane.paused, lane.hungry = True, False
        server.put([b"held"])
        return reserve(*arguments)

    def is_back():
        with server.client() as client:
            stats = client.stats_job(1) if server.count() else {}
        return stats.get("reserves") and stats["state"] == "ready"

    async def scenario():
        source = make_source(server, outlet)
        running = asyncio.create_task(source.run())
        await asyncio.to_thread(wait_until, lambda: outlet.deliveries or is_back())
        assert not outlet.deliveries
        lane.paused, lane.hungry = False, True
        source.finish()
        source.wake()
        await asyncio.wait_for(running, 15)
        assert [each.batch.records for each in outlet.deliveries] == [[b"held"]]
        await source.close(0)

    monkeypatch.setattr(beanstalk_jobs, "reserve", pausing)
    with Beanstalkd() as server:
        asyncio.run(scenario())


def identities(server, state_dir):
    """What document ids are made of, for each job. The jobs stay in the tube."""

    async def look():
        outlet = RecordingOutlet()
        await (await read_all(server, outlet, str(state_dir))).close(0)
        return [(each.batch.origin.id, job) for each in outlet.deliveries for job in each.batch.offsets()]

    found = asyncio.run(look())
    wait_until(lambda: not server.count(states=["reserved"]), what="the jobs to return")
    return found


@pytest.mark.parametrize("restarts", [1, 2])
@pytest.mark.parametrize("binlog", [None, "binlog"])
def test_a_job_number_given_out_again_has_another_origin(tmp_path, binlog, restarts):
    with Beanstalkd(binlog and tmp_path / binlog) as server:
        server.put([b"same"])
        [(origin, job)] = identities(server, tmp_path)
        server.stop()
        if binlog:  # as after a power cut, but worse
            shutil.rmtree(tmp_path / binlog)
            (tmp_path / binlog).mkdir()
        server.start()
        if restarts == 2:
            wait_until(lambda: server.stats()["uptime"] >= 1)
        server.put([b"same"])
        if restarts == 2:
            server.restart()
            server.put([b"same"] * (not binlog))
        [(later_origin, later_job)] = identities(server, tmp_path)
    assert later_job == job and later_origin != origin


def test_a_job_keeps_its_identity_through_restarts_of_the_server(tmp_path):
    with Beanstalkd(tmp_path / "binlog") as server:
        known = []
        for _ in range(3):
            server.put([b"same"])
            found = identities(server, tmp_path)
            assert found[:-1] == known and found[-1][0] not in dict(known)
            known = found
            # Ages are in whole seconds, so a run shorter than that cannot be told from the next.
            later = time.time() + 1.1
            wait_until(lambda later=later: time.time() > later)
            assert identities(server, tmp_path) == known
            server.restart()


@pytest.mark.parametrize(("born_by", "run"), [(10, "a"), (10.5, "b"), (20.9, "b"), (21.1, None)])
def test_in_doubt_a_job_goes_to_the_later_run(born_by, run):
    assert run_of(born_by, {"a": 10, "b": 20}) == run
