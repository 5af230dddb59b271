"""A worker process: an agent with only the Beanstalk streams, and no watermarks."""

import asyncio
import select
import socket
import sys
from bisect import bisect_right
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import accumulate

import msgspec

from agent.daemon.agent import Agent
from agent.daemon.launch import shortcomings
from agent.daemon.logs import start_logging
from agent.daemon.plan import Plan
from agent.daemon.process import run_loop
from agent.daemon.snapshot import take_snapshot
from agent.daemon.taps import Tap
from agent.daemon.worker_messages import (
    TAPPED_BYTES,
    Ended,
    Granted,
    Measured,
    Orders,
    Report,
    Tapped,
    Wishes,
    receive,
)
from agent.state.disk import json_line
from agent.state.store import Store


def send(parent: socket.socket, report: Report) -> None:
    with suppress(ConnectionError):  # it has died, and we are stopping
        parent.sendall(json_line(msgspec.to_builtins(report)))


class Liaison:
    """Does what the parent wishes, and keeps it informed."""

    def __init__(self, parent: socket.socket, agent: Agent) -> None:
        self._parent = parent
        self._agent = agent
        self._taps: dict[str, Tap] = {}
        self._missed: Counter[str] = Counter()
        self._room = select.poll()  # a parent that is not listening must not hold us up
        self._room.register(parent, select.POLLOUT)

    def listen(self) -> None:
        if wishes := receive(self._parent):
            self._grant(wishes)
        else:
            asyncio.get_running_loop().remove_reader(self._parent.fileno())
            self._agent.stop()

    def _grant(self, wishes: Wishes) -> None:
        for name, outlet in self._agent.outlets.items():
            for key, valve in outlet.lanes.items():
                valve.paused = (name, key) in wishes.paused
            if name in wishes.tapped and name not in self._taps:
                self._taps[name] = Tap(outlet.processor, partial(self._show, name))
        for name in self._taps.keys() - wishes.tapped:
            self._taps.pop(name).close()
        self._agent.wake()
        self.report()
        send(self._parent, Granted())

    def _show(self, stream: str, events: list[bytes]) -> None:
        count = bisect_right(list(accumulate(map(len, events))), TAPPED_BYTES) if self._room.poll(0) else 0
        self._missed[stream] += len(events) - count
        if count:
            send(
                self._parent,
                Tapped(stream, [event.decode() for event in events[:count]], self._missed.pop(stream)),
            )

    def report(self) -> None:
        if self._room.poll(0):
            send(self._parent, Measured(take_snapshot(self._agent)))


async def serve(parent: socket.socket, plan: Plan, timeout: float | None) -> None:
    agent = Agent(plan, Store(None))
    liaison = Liaison(parent, agent)
    asyncio.get_running_loop().add_reader(parent.fileno(), liaison.listen)
    parent.setblocking(True)  # the loop has undone this
    liaison.listen()  # no job is taken from a stream that is paused already
    agent.on_tick.append(liaison.report)
    agent.open_queues()
    if timeout is not None:
        agent.finish(timeout)
    await agent.run()
    send(parent, Measured(take_snapshot(agent)))
    send(parent, Ended(shortcomings(agent, is_one_pass=timeout is not None)))


def main() -> None:
    parent = socket.socket(fileno=int(sys.argv[1]))
    parent.setblocking(True)
    orders: Orders | None = receive(parent)
    if not orders:
        sys.exit(1)  # the parent died first
    start_logging(orders.log_level, orders.config.log_format)
    try:
        run_loop(serve(parent, Plan(orders.config), orders.timeout))
    except BrokenPipeError:
        send(parent, Ended(["nothing is reading standard output"]))


if __name__ == "__main__":
    main()
