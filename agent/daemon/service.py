"""What a daemon has beyond a single pass: the control socket, HTTP, reloads and word to systemd."""

import asyncio
import signal
import time
from http import HTTPStatus

from agent.daemon import control
from agent.daemon.agent import Agent
from agent.daemon.heartbeat import send_heartbeats, singer_view
from agent.daemon.notify import Notifier
from agent.daemon.operations import Operations
from agent.daemon.plan import ConfigSource
from agent.daemon.reload import Reloader
from agent.daemon.snapshot import take_snapshot
from agent.model import RunError


async def attach_services(agent: Agent, source: ConfigSource | None) -> Notifier:
    """Binds its sockets before any file is read, so that a busy port stops the start."""
    config, notifier = agent.plan.config, Notifier()

    def tell_systemd() -> None:
        if agent.stopping:
            notifier.stopping(agent.plan.config.shutdown_timeout)
        notifier.tick()

    agent.on_tick.append(tell_systemd)
    agent.services.append(lambda: send_heartbeats(agent))
    reload = _cannot_reload
    if source:
        reloader = Reloader(agent, source.path, source.load, notifier)
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reloader.request)
        agent.services.append(reloader.watch)
        reload = reloader.reload
    if config.http:
        from agent.telemetry.http import HttpServer, Response

        server = HttpServer(
            config.http,
            lambda: take_snapshot(agent),
            lambda: time.monotonic() - agent.ticked_at,
            lambda: not agent.stopping,
        )
        server.routes["/stats.txt"] = lambda: Response(
            HTTPStatus.OK, singer_view(agent, server.snapshot()).stats_text().encode()
        )
        await server.bind()
        agent.services.append(server.serve)
    if config.state_dir:
        agent.services.append(Operations(agent, control.listen(config.state_dir), reload).serve)
    return notifier


async def _cannot_reload() -> str:
    raise RunError("this agent was started by `ship`, and has no configuration to reload")
