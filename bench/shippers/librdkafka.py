"""The producer settings of both peers, which send through librdkafka."""

from bench.job import Job


def producer_settings(job: Job) -> dict[str, str]:
    return {
        "acks": "all",
        "enable.idempotence": "true",
        "message.timeout.ms": "0",  # never give up on a record
        "compression.codec": job.processing.compression,
        "linger.ms": "0" if job.urgent else "100",
        "socket.nagle.disable": "true",
    }
