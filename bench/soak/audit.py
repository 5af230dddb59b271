"""Have the shipper keep an audit during the soak, and let `audit verify` judge it afterwards."""

import json
import subprocess

from bench.destinations.durable_kafka import DurableTopic
from bench.errors import TrialFailed
from bench.figures import Figures, Metric
from bench.soak.config import Config, amended, command
from bench.trial import Trial
from tests.servers.kafka import Kafka

VERIFIED = Metric("Verified by the audit", ",.0f")
DECLARED = Metric("Bytes declared lost to copytruncate", ",.0f")


def with_audit(trial: Trial) -> Trial:
    assert isinstance(trial.destination, DurableTopic)
    topic = Kafka(trial.destination.address).create_topic("audit")

    def add_audit(config: Config) -> None:
        config["audit"] = {"sink": next(iter(config["sinks"])), "topic": topic}

    return amended(trial, add_audit)


def verify_audit(trial: Trial, destroyed_lines: int) -> Figures:
    """The one loss that it may find is of lines that logrotate destroyed."""
    done = subprocess.run(command(trial, "audit", "verify"), capture_output=True, text=True)
    if not done.stdout:
        raise TrialFailed(f"audit verify: {done.stderr}")
    report, declared = json.loads(done.stdout), 0
    for finding in report["findings"]:
        if destroyed_lines and (finding["kind"], finding["reason"]) == ("lost", "truncated"):
            declared += finding["end"] - finding["start"]
        elif finding["kind"] not in ("repeat", "unverifiable"):
            raise TrialFailed(f"audit verify: {finding}")
    if done.returncode and not declared:
        raise TrialFailed(f"audit verify exited with status {done.returncode}: {done.stderr}")
    if report["verified"] < (trial.logs.written - destroyed_lines) * 0.99:
        raise TrialFailed(f"audit verify found only {report['verified']:,} records")
    return {VERIFIED: report["verified"], DECLARED: declared}
