"""A worker process: an agent with only the Beanstalk streams, and no watermarks."""

import asyncio
import pickle
import socket
import sys
from contextlib import suppress

import msgspec

from agent.daemon.agent import Agent
from agent.daemon.launch import shortcomings
from agent.daemon.logs import start_logging
from agent.daemon.plan import Plan
from agent.daemon.process import run_loop
from agent.daemon.workers import Ended, Orders, Report
from agent.state.store import Store


def send(parent: socket.socket, report: Report) -> None:
    with suppress(ConnectionError):  # it has died, and we are stopping
        parent.sendall(msgspec.json.encode(report) + b"\n")


async def serve(parent: socket.socket, plan: Plan, timeout: float | None) -> None:
    loop = asyncio.get_running_loop()
    agent = Agent(plan, Store(None))

    def dismissed() -> None:
        loop.remove_reader(parent.fileno())
        agent.stop()

    loop.add_reader(parent.fileno(), dismissed)  # all that follows the orders is the end
    agent.open_queues()
    if timeout is not None:
        agent.finish(timeout)
    await agent.run()
    send(parent, Ended(shortcomings(agent, is_one_pass=timeout is not None)))


def main() -> None:
    parent = socket.socket(fileno=int(sys.argv[1]))
    parent.setblocking(True)
    try:
        with parent.makefile("rb") as reader:
            orders: Orders = pickle.load(reader)
    except (EOFError, pickle.UnpicklingError, ConnectionError):
        sys.exit(1)  # the parent died first
    start_logging(orders.log_level)
    try:
        run_loop(serve(parent, Plan(orders.config), orders.timeout))
    except BrokenPipeError:
        send(parent, Ended(["nothing is reading standard output"]))


if __name__ == "__main__":
    main()
