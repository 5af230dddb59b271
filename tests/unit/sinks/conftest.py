import asyncio
import gc

import pytest
import uvloop


@pytest.fixture
def run():
    """Runs coroutines on one loop, and fails the test if anything was left for the loop to complain of."""
    complaints = []
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.get_loop().set_exception_handler(lambda _, context: complaints.append(context))
        yield runner.run
        runner.run(asyncio.sleep(0))
        gc.collect()
        assert not asyncio.all_tasks(runner.get_loop())
    assert not complaints


@pytest.fixture
def closing(run):
    """Returns the sink that it is given, and closes it after the test."""
    sinks = []

    def keep(sink):
        sinks.append(sink)
        return sink

    yield keep
    for sink in sinks:
        run(asyncio.wait_for(sink.close(), 1))
