import gc
import subprocess
import sys
from unittest.mock import Mock

import pytest

from agent.daemon import cycles

FAILING_SENDS = """
import asyncio, gc, weakref
from agent.daemon.process import run_loop

class Batch: ...

def send(batch):
    try:
        raise OSError
    except OSError as error:
        kept = error

async def main():
    for _ in range(2):
        batches = [Batch() for _ in range(100)]
        alive = weakref.WeakSet(batches)
        gc.collect()
        while batches:
            send(batches.pop())
        assert alive
        async with asyncio.timeout(30):
            while alive:
                await asyncio.sleep(0.01)

run_loop(main())
"""


def test_batches_that_only_an_exception_holds_are_freed():
    subprocess.run([sys.executable, "-c", FAILING_SENDS], check=True, timeout=90)


@pytest.mark.parametrize(
    ("count", "cost", "found", "delay"),
    [
        ((20, 0, 0), 0.1, None, 2),
        ((500, 0, 0), 0.001, 9, 2),
        ((20, 1, 0), 0.02, 9, 4),
        ((500, 0, 0), 0.02, 0, 40),
    ],
)
def test_an_idle_agent_pays_nothing_and_a_large_one_collects_seldom(monkeypatch, count, cost, found, delay):
    collector = Mock(gc, **{"get_count.return_value": count, "collect.return_value": found})
    monkeypatch.setattr(cycles, "gc", collector)
    monkeypatch.setattr(cycles, "time", Mock(**{"thread_time.side_effect": [0, cost]}))
    assert cycles.collect_if_grown() == pytest.approx(delay)
    assert collector.collect.called == (found is not None)
