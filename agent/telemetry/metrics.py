"""A snapshot as Prometheus metrics. Every label's value comes from the configuration or from us."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from agent.pipeline.health import SEND_BUCKETS
from agent.telemetry.snapshot import Snapshot

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_BOOKS = {
    "read": "read and accounted for; the sum of delivered, filtered and dead-lettered",
    "delivered": "that the sink has stored",
    "filtered": "left out by a filter, or routed to other sinks",
    "dead_lettered": "kept as dead letters",
}

Rows = Iterable[tuple[tuple[str, ...], float]]


def render(snapshot: Snapshot) -> bytes:
    registry = CollectorRegistry()
    registry.register(SnapshotCollector(snapshot))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


class SnapshotCollector(Collector):
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def collect(self) -> Iterator[Metric]:
        for part in _flows, _streams, _lanes, _agent:
            yield from part(self._snapshot)


def _family(name: str, meaning: str, labels: str, rows: Rows) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"tailrace_{name}", meaning, labels=labels.split())
    for values, number in rows:
        family.add_metric(values, number)
    return family


def _flows(snapshot: Snapshot) -> Iterator[Metric]:
    flows = [
        ((name, key), flow) for name, stream in snapshot.streams.items() for key, flow in stream.flows.items()
    ]
    for unit, subject in ("records", "Records"), ("bytes", "Bytes of input"):
        for entry, meaning in _BOOKS.items():
            rows = [(labels, getattr(getattr(flow, unit), entry)) for labels, flow in flows]
            yield _family(f"{entry}_{unit}_total", f"{subject} {meaning}.", "stream sink", rows)
    for name, meaning in (
        ("lag_bytes", "Bytes of input that the sink has not stored."),
        ("lag_seconds", "Age of the oldest bytes that the sink has not stored."),
        ("paused", "1 while paused by an operator."),
    ):
        yield _family(name, meaning, "stream sink", [(labels, getattr(flow, name)) for labels, flow in flows])


def _streams(snapshot: Snapshot) -> Iterator[Metric]:
    streams = snapshot.streams.items()
    for name, attribute, label, meaning in (
        ("lost_bytes_total", "lost_bytes", "cause", "Bytes that were gone before they could be read."),
        ("chunker_hits_total", "chunker_hits", "chunker", "Matches, re-reads included."),
        ("oddities_total", "oddities", "kind", "Records or fields that could not be parsed as configured."),
    ):
        rows = [
            ((stream, key), count)
            for stream, state in streams
            for key, count in getattr(state, attribute).items()
        ]
        yield _family(name, meaning, f"stream {label}", rows)
    for name, attribute, meaning in (
        ("files", "files", "Files being followed."),
        ("pinned_bytes", "pinned_bytes", "Size of deleted files that are still held open."),
        ("unreadable_inputs", "unreadable", "Paths or queues that should be read and cannot be."),
    ):
        yield _family(
            name, meaning, "stream", [((key,), getattr(state, attribute)) for key, state in streams]
        )


def _lanes(snapshot: Snapshot) -> Iterator[Metric]:
    lanes = [((key,), lane) for key, lane in snapshot.lanes.items()]
    errors = [(labels, lane.errors) for labels, lane in lanes]
    yield _family("sink_errors_total", "Attempts that failed and are retried.", "sink", errors)
    failing = [(labels, lane.problem is not None) for labels, lane in lanes]
    yield _family("sink_failing", "1 from a failed attempt until one succeeds.", "sink", failing)
    latency = HistogramMetricFamily(
        "tailrace_send_duration_seconds", "Time that a send took.", labels=["sink"]
    )
    bounds = [*map(str, SEND_BUCKETS), "+Inf"]
    for labels, lane in lanes:
        latency.add_metric(labels, list(zip(bounds, accumulate(lane.sends))), lane.send_seconds)
    yield latency


def _agent(snapshot: Snapshot) -> Iterator[Metric]:
    yield _family("build_info", "The version, as a label.", "version", [((snapshot.version,), 1)])
    for name, meaning, value in (
        ("start_time_seconds", "When the agent started.", snapshot.started_at or 0),
        ("spool_bytes", "Unsent bytes of deleted files, kept in the spool.", snapshot.spool_bytes),
        ("dead_letter_disk_bytes", "Size of the dead letters on disk.", snapshot.dead_letter_bytes),
        ("open_files", "Log files held open.", snapshot.descriptors),
        ("polling", "1 if file events cannot be had, so that files are polled.", snapshot.polling),
        ("state_failing", "1 while watermarks cannot be saved.", snapshot.state_problem is not None),
        ("worker_restarts_total", "Workers that ended unasked.", snapshot.worker_restarts),
    ):
        yield _family(name, meaning, "", [((), value)])
