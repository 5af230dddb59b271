"""`fleet`."""

import time
from typing import TYPE_CHECKING

import click

from agent.cli.options import Duration, config_option, load
from agent.config.units import show_size
from agent.model import ConfigError, RunError, SinkError

if TYPE_CHECKING:
    from agent.config.kafka import KafkaConfig
    from agent.telemetry.heartbeat import Heartbeat, HostState


@click.command()
@config_option
@click.option("--lag", type=Duration(), default="60s", show_default=True, help="Further behind is lagging.")
@click.option("--since", type=Duration(), help="Read only this far back, rather than the whole topic.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object per host.")
def fleet(config_path: str, lag: float, since: float | None, as_json: bool) -> None:
    """List the hosts on the heartbeat topic, the silent, lagging and losing ones first."""
    import asyncio

    import msgspec

    from agent.config.kafka import KafkaConfig
    from agent.config.lanes import report_sink
    from agent.daemon.logs import printable
    from agent.telemetry.heartbeat import judge

    config = load(config_path)
    sink = config.heartbeat and report_sink(config, config.heartbeat, "heartbeat")
    if not config.heartbeat or not isinstance(sink, KafkaConfig):
        raise ConfigError("fleet needs a `heartbeat` that goes to a Kafka sink")
    now = time.time()
    try:
        beats = asyncio.run(_read(sink, since and now - since, config.heartbeat.interval))
    except SinkError as error:
        raise RunError(str(error)) from None
    hosts = sorted(
        (judge(beat, now, lag) for beat in beats.values()), key=lambda host: (not host.conditions, host.host)
    )
    for line in (
        (msgspec.json.encode(host).decode() for host in hosts) if as_json else map(printable, _table(hosts))
    ):
        click.echo(line)
    click.echo(f"{len(hosts)} hosts, {sum(bool(host.conditions) for host in hosts)} in trouble", err=True)


async def _read(sink: "KafkaConfig", start_time: float | None, interval: float) -> dict[str, "Heartbeat"]:
    from agent.sinks.kafka.reading import Reader
    from agent.telemetry.heartbeat import latest_beats

    beats: dict[str, Heartbeat] = {}
    strangers = 0
    async with Reader(sink) as reader:
        for partition, held in (await reader.offsets(sink.topic)).items():
            start = (
                await reader.offset_at(sink.topic, partition, int(start_time * 1000))
                if start_time
                else held.start
            )
            async for records in reader.read(
                sink.topic, partition, start if start >= 0 else held.stop, held.stop
            ):
                strangers += latest_beats((record.value or b"" for record in records), beats, interval)
    if strangers:
        click.echo(f"{strangers} records of {sink.topic} are not heartbeats", err=True)
    return beats


def _table(hosts: list["HostState"]) -> list[str]:
    width = max((len(host.host) for host in hosts), default=4)
    lines = [f"{'HOST':<{width}}  {'STATE':<14} {'HEARD':>9} {'LAG':>7} {'LOST':>10}  CONFIG"]
    for host in hosts:
        heard, lag = f"{host.silent_seconds:.0f}s ago", f"{host.lag_seconds:.0f}s"
        state = ",".join(host.conditions) or "ok"
        figures = f"{heard:>9} {lag:>7} {show_size(host.lost_bytes):>10}"
        lines.append(f"{host.host:<{width}}  {state:<14} {figures}  {host.config_hash}")
        lines += [f"  {problem}" for problem in host.problems]
    return lines
