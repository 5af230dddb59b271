"""The heartbeat's message, and what a fleet's messages say. No I/O."""

from collections.abc import Iterable
from typing import Any

import msgspec

from agent.telemetry.snapshot import Snapshot, StreamState

MISSED_BEATS = 3  # before a host counts as silent


class StreamBeat(msgspec.Struct):
    """Counts are since the start. With several lanes, each figure is that of the worst one."""

    read: int = 0
    delivered: int = 0
    filtered: int = 0
    dead_lettered: int = 0
    lag_bytes: int = 0
    lag_seconds: float = 0.0
    lost_bytes: int = 0


class Heartbeat(msgspec.Struct, tag="heartbeat", kw_only=True):
    format_version: int = 1
    host: str
    version: str
    config_hash: str = ""
    time: float
    uptime_seconds: float
    interval_seconds: float
    streams: dict[str, StreamBeat]
    problems: list[str] = []


def heartbeat_of(snapshot: Snapshot, host: str, config_hash: str, interval: float) -> Heartbeat:
    problems = [
        f"{lane.problem.subject}: {lane.problem.cause}" for lane in snapshot.lanes.values() if lane.problem
    ]
    return Heartbeat(
        host=host,
        version=snapshot.version,
        config_hash=config_hash,
        time=round(snapshot.taken_at, 3),
        uptime_seconds=round(snapshot.taken_at - (snapshot.started_at or snapshot.taken_at), 3),
        interval_seconds=interval,
        streams={name: _stream_beat(state) for name, state in snapshot.streams.items()},
        problems=[problem.encode(errors="replace").decode() for problem in problems],
    )


def _stream_beat(state: StreamState) -> StreamBeat:
    flows = list(state.flows.values())
    slowest = min((flow.records for flow in flows), key=lambda books: books.read)
    return StreamBeat(
        slowest.read,
        slowest.delivered,
        slowest.filtered,
        max(flow.records.dead_lettered for flow in flows),
        max(flow.lag_bytes for flow in flows),
        round(max(flow.lag_seconds for flow in flows), 3),
        sum(state.lost_bytes.values()),
    )


class HostState(msgspec.Struct):
    host: str
    conditions: list[str]  # any of silent, lagging and losing
    silent_seconds: float
    lag_seconds: float
    lag_bytes: int
    lost_bytes: int
    version: str
    config_hash: str
    problems: list[str]


def latest_beats(messages: Iterable[bytes], beats: dict[str, Heartbeat], interval: float) -> int:
    """Enter each host's newest in `beats`, and return how many messages were no heartbeats."""
    strangers = 0
    for message in messages:
        try:
            fields = msgspec.json.decode(message, type=dict[str, Any])
            beat = (
                _from_singer(fields, interval)
                if "jvmuptime" in fields
                else msgspec.convert(fields, Heartbeat)
            )
        except (ValueError, LookupError, TypeError, RecursionError, msgspec.MsgspecError):
            strangers += 1
            continue
        if beat.host not in beats or beat.time >= beats[beat.host].time:
            beats[beat.host] = beat
    return strangers


def _from_singer(fields: dict[str, str], interval: float) -> Heartbeat:
    skipped = msgspec.json.decode(fields["skippedBytes"], type=dict[str, int], strict=False)
    streams = {name: StreamBeat(lost_bytes=size) for name, size in skipped.items()}
    return Heartbeat(
        host=str(fields["hostname"]),
        version=str(fields["version"]),
        time=int(fields["timestamp"]) / 1000,
        uptime_seconds=int(fields["jvmuptime"]) / 1000,
        interval_seconds=interval,
        streams=streams | {"": StreamBeat(lag_seconds=float(fields["currentLatency"]) / 1000)},
    )


def judge(beat: Heartbeat, now: float, most_lag: float) -> HostState:
    streams = beat.streams.values()
    silence, lag = max(0.0, now - beat.time), max((stream.lag_seconds for stream in streams), default=0.0)
    lost = sum(stream.lost_bytes for stream in streams)
    tests = {
        "losing": lost > 0,
        "silent": silence > MISSED_BEATS * beat.interval_seconds,
        "lagging": lag > most_lag,
    }
    return HostState(
        beat.host, [condition for condition, holds in tests.items() if holds], round(silence, 3), lag,
        sum(stream.lag_bytes for stream in streams), lost, beat.version, beat.config_hash, beat.problems,
    )  # fmt: skip
