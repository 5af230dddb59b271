"""Tailrace is told what to ship and where. Everything else is left at its default."""

import yaml

from bench.destinations import Destination
from bench.destinations.bulk import BulkEndpoint
from bench.destinations.durable_kafka import DurableTopic
from bench.destinations.file import OutputFile
from bench.destinations.kafka import KafkaTopic
from bench.errors import Unsupported
from bench.job import Job


def configure(job: Job) -> list[str]:
    sinks = {f"out{n}": _sink(job, each) for n, each in enumerate([job.destination, *job.others])}
    config: dict[str, object] = {
        "state_dir": str(job.directory / "state"),
        "sinks": sinks,
        "streams": {"bench": {**_stream(job), "sinks": list(sinks)}},
    }
    if job.processing.reports and isinstance(job.destination, KafkaTopic):
        for report in "heartbeat", "audit":
            config[report] = {"sink": "out0", "topic": job.destination.cluster.create_topic(report, 1)}
    path = job.directory / "tailrace.yaml"
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return ["run", "-c", str(path)]


def _stream(job: Job) -> dict[str, object]:
    processing = job.processing
    stream: dict[str, object] = {"paths": [job.glob], "format": processing.format}
    if processing.multiline_start:
        stream["multiline"] = {"start": processing.multiline_start}
    if processing.redact:
        stream["redact"] = list(processing.redact)
    if processing.chunkers:
        stream["chunkers"] = {chunker.name: {"regex": chunker.regex} for chunker in processing.chunkers}
    return stream


def _sink(job: Job, destination: Destination) -> dict[str, object]:
    match destination:
        case KafkaTopic(address=address, name=topic) | DurableTopic(address=address, name=topic):
            compression = job.processing.compression
            return {"type": "kafka", "brokers": [address], "topic": topic, "compression": compression}
        case BulkEndpoint(host=host, server_port=port, index_prefix=prefix):
            return {"type": "elasticsearch", "servers": [f"http://{host}:{port}"], "index_prefix": prefix}
        case OutputFile(path=path):
            return {"type": "file", "path": str(path)}
    raise Unsupported(f"no sink for {type(destination).__name__}")
