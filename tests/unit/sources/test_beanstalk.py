import asyncio
import time
from types import SimpleNamespace

from agent.config.beanstalk import BeanstalkSourceConfig
from agent.config.schema import StreamConfig
from agent.sources.beanstalk import BeanstalkSource
from agent.sources.rules import Rules
from tests.servers.beanstalkd import Beanstalkd


class RecordingOutlet:
    def __init__(self, most_records=None):
        self.lanes = {"a": SimpleNamespace(hungry=True), "b": SimpleNamespace(hungry=True)}
        self.most_records = most_records
        self.deliveries = []

    def deliver(self, batch, position, receipts):
        self.deliveries.append(SimpleNamespace(batch=batch, position=position, receipts=receipts))


async def read_all(server, outlet):
    config = BeanstalkSourceConfig(server=server.address)
    source = BeanstalkSource("s", config, Rules("s", StreamConfig(beanstalk=config, sinks={"a": {}})), outlet)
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


def test_job_numbers_that_start_over_get_another_origin():
    async def first_batch(server):
        server.put([b"same"])
        outlet = RecordingOutlet()
        await (await read_all(server, outlet)).close(0)
        return outlet.deliveries[0].batch

    with Beanstalkd() as server:
        before = asyncio.run(first_batch(server))
        server.restart()
        after = asyncio.run(first_batch(server))
    assert before.offsets() == after.offsets() == [1]
    assert before.origin.id != after.origin.id
