"""A snapshot in the forms that Singer's monitoring expects: its heartbeat, and Ostrich's /stats.txt."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping

from agent.telemetry.snapshot import Flow, Snapshot

_STUCK_SECONDS = 600
_DISTRIBUTION = "average", "count", "maximum", "minimum", "p50", "p90", "p95", "p99", "p999", "p9999", "sum"


class SingerView:
    def __init__(
        self, snapshot: Snapshot, host: str, log_names: Mapping[str, str], topics: Mapping[str, str]
    ) -> None:
        """`log_names` is by stream, and `topics` by lane."""
        self._snapshot = snapshot
        self.host = host.partition(".")[0]
        self._logs = {log_names.get(name, name): state for name, state in snapshot.streams.items()}
        self._topics = topics
        self._errors = sum(lane.errors for lane in snapshot.lanes.values())
        self._files = sum(state.files for state in self._logs.values())
        self._latency = {
            name: int(1000 * max(flow.lag_seconds for flow in state.flows.values()))
            for name, state in self._logs.items()
        }
        self._stuck = sum(lag > _STUCK_SECONDS * 1000 for lag in self._latency.values())
        self._skipped = {name: sum(state.lost_bytes.values()) for name, state in self._logs.items()}

    def _kafka_flows(self) -> Iterator[tuple[str, str, Flow]]:
        for name, state in self._logs.items():
            yield from (
                (name, self._topics[key], flow) for key, flow in state.flows.items() if key in self._topics
            )

    def heartbeat(self) -> bytes:
        snapshot = self._snapshot
        writes: Counter[str] = Counter()
        for _, topic, flow in self._kafka_flows():
            writes[topic] += flow.records.delivered
        beat = {
            "currentLatency": float(max(self._latency.values(), default=0)),
            "hostname": self.host,
            "jvmuptime": int(1000 * (snapshot.taken_at - (snapshot.started_at or 0))),
            "kafkaWrites": _texts(writes),
            "latency": _texts({name: _distribution(lag) for name, lag in self._latency.items()}),
            "numLogStreams": self._files,
            "numStuckLogStreams": self._stuck,
            "processorExceptions": self._errors,
            "skippedBytes": _texts(self._skipped),
            "timestamp": int(1000 * snapshot.taken_at),
            "version": snapshot.version,
        }
        return _texts(beat).encode()

    def stats_text(self) -> str:
        counters = {"singer.processor.exception": self._errors}
        for name, topic, flow in self._kafka_flows():
            tags = f"topic={topic} host={self.host} logname={name} drain=false"
            counters[f"singer.writer.num_kafka_messages_delivery_success {tags}"] = flow.records.delivered
            counters[f"singer.writer.num_kafka_messages_delivery_failure {tags}"] = flow.records.dead_lettered
        counters |= {f"singer.reader.skipped_bytes log={name}": size for name, size in self._skipped.items()}
        gauges = {
            "singer.monitor.num_logstreams_processed": self._files,
            "singer.processor.stuck_processors": self._stuck,
        }
        gauges |= {f"current.processor.latency log={name}": lag for name, lag in self._latency.items()}
        metrics = {f"processor.latency log={name}": _distribution(lag) for name, lag in self._latency.items()}
        sections: dict[str, Mapping[str, object]] = {
            "counters": counters,
            "gauges": gauges,
            "labels": {},
            "metrics": metrics,
        }
        return "".join(
            f"{title}:\n" + "".join(f"  {key}: {entries[key]}\n" for key in sorted(entries))
            for title, entries in sections.items()
        )


def _texts(values: Mapping[str, object]) -> str:
    """Singer writes every value as a string."""
    return json.dumps(
        {key: str(value) for key, value in values.items()}, sort_keys=True, separators=(",", ":")
    )


def _distribution(sample: int) -> str:
    """Of the one sample that a snapshot is."""
    return "(" + ", ".join(f"{key}={1 if key == 'count' else sample}" for key in _DISTRIBUTION) + ")"
