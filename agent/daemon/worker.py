"""A worker process: an agent with only the Beanstalk streams, and no watermarks."""

import asyncio
import pickle
import select
import socket
import sys
from contextlib import suppress

import msgspec

from agent.daemon.agent import Agent
from agent.daemon.launch import shortcomings
from agent.daemon.logs import start_logging
from agent.daemon.plan import Plan
from agent.daemon.process import run_loop
from agent.daemon.snapshot import take_snapshot
from agent.daemon.workers import Ended, Measured, Orders, Report
from agent.state.disk import json_line
from agent.state.store import Store


def send(parent: socket.socket, report: Report) -> None:
    with suppress(ConnectionError):  # it has died, and we are stopping
        parent.sendall(json_line(msgspec.to_builtins(report)))


async def serve(parent: socket.socket, plan: Plan, timeout: float | None) -> None:
    loop = asyncio.get_running_loop()
    agent = Agent(plan, Store(None))

    def dismissed() -> None:
        loop.remove_reader(parent.fileno())
        agent.stop()

    room = select.poll()
    room.register(parent, select.POLLOUT)

    def report() -> None:
        if room.poll(0):  # a parent that is not listening must not hold us up
            send(parent, Measured(take_snapshot(agent)))

    loop.add_reader(parent.fileno(), dismissed)  # all that follows the orders is the end
    parent.setblocking(True)  # the loop has undone this
    agent.on_tick.append(report)
    agent.open_queues()
    if timeout is not None:
        agent.finish(timeout)
    await agent.run()
    send(parent, Measured(take_snapshot(agent)))
    send(parent, Ended(shortcomings(agent, is_one_pass=timeout is not None)))


def main() -> None:
    parent = socket.socket(fileno=int(sys.argv[1]))
    parent.setblocking(True)
    try:
        with parent.makefile("rb") as reader:
            orders: Orders = pickle.load(reader)
    except (EOFError, pickle.UnpicklingError, ConnectionError):
        sys.exit(1)  # the parent died first
    start_logging(orders.log_level, orders.config.log_format)
    try:
        run_loop(serve(parent, Plan(orders.config), orders.timeout))
    except BrokenPipeError:
        send(parent, Ended(["nothing is reading standard output"]))


if __name__ == "__main__":
    main()
