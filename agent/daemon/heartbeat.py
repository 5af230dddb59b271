"""Send the heartbeat. One that fails is not kept: the next says all that it would have."""

import asyncio
import hashlib
import os

import msgspec

from agent.config.kafka import KafkaConfig
from agent.config.schema import Config
from agent.config.values import SecretText
from agent.daemon.agent import Agent
from agent.daemon.messenger import Messenger
from agent.daemon.snapshot import take_snapshot
from agent.model import SinkError
from agent.telemetry.heartbeat import heartbeat_of
from agent.telemetry.singer_stats import SingerView
from agent.telemetry.snapshot import Snapshot
from agent.trouble import Troubles

_RECHECK_SECONDS = 1.0


def config_hash(config: Config) -> str:
    """Leaves secrets out: a hash of one can be searched for it."""
    text = msgspec.json.encode(
        config, enc_hook=lambda value: "" if isinstance(value, SecretText) else str(value)
    )
    return hashlib.sha256(text).hexdigest()[:12]


def singer_view(agent: Agent, snapshot: Snapshot) -> SingerView:
    names = {
        name: stream.singer.log_name for name, stream in agent.plan.config.streams.items() if stream.singer
    }
    topics = {key: sink.topic for key, sink in agent.sink_configs.items() if isinstance(sink, KafkaConfig)}
    return SingerView(snapshot, os.uname().nodename, names, topics)


async def send_heartbeats(agent: Agent) -> None:
    messenger, troubles = Messenger(agent, lambda: agent.plan.config.heartbeat), Troubles()
    try:
        while True:
            if not (settings := agent.plan.config.heartbeat):
                await asyncio.sleep(_RECHECK_SECONDS)  # a reload may bring one
                continue
            snapshot, host = take_snapshot(agent), os.uname().nodename
            if settings.format == "singer":
                view = singer_view(agent, snapshot)
                host, message = view.host, view.heartbeat()
            else:
                beat = heartbeat_of(snapshot, host, config_hash(agent.plan.config), settings.interval)
                message = msgspec.json.encode(beat)
            try:
                await messenger.send([message], key=host.encode())
                troubles.resolve("heartbeat")
            except SinkError as error:
                troubles.report("heartbeat", str(error))
            await asyncio.sleep(settings.interval)
    finally:
        await messenger.close()
