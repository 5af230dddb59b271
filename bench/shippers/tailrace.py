"""Tailrace is told what to ship and where. Everything else is left at its default."""

import yaml

from bench.destinations.kafka import KafkaTopic
from bench.errors import Unsupported
from bench.job import Job


def configure(job: Job) -> list[str]:
    config = {
        "state_dir": str(job.directory / "state"),
        "sinks": {"out": _sink(job)},
        "streams": {"bench": _stream(job)},
    }
    path = job.directory / "tailrace.yaml"
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return ["run", "-c", str(path)]


def _stream(job: Job) -> dict[str, object]:
    processing = job.processing
    stream: dict[str, object] = {"paths": [job.glob], "format": processing.format, "sinks": ["out"]}
    if processing.multiline_start:
        stream["multiline"] = {"start": processing.multiline_start}
    if processing.chunkers:
        stream["chunkers"] = {chunker.name: {"regex": chunker.regex} for chunker in processing.chunkers}
    return stream


def _sink(job: Job) -> dict[str, object]:
    match job.destination:
        case KafkaTopic(address=address, name=topic):
            compression = job.processing.compression
            return {"type": "kafka", "brokers": [address], "topic": topic, "compression": compression}
    raise Unsupported(f"no sink for {type(job.destination).__name__}")
