"""Settings of what the agent says about itself: the heartbeat and the audit."""

from typing import Literal

from agent.config.sections import Section
from agent.config.values import Interval, Topic


class ReportSection(Section, kw_only=True):
    sink: str
    topic: Topic | None = None  # replaces a Kafka sink's own


class HeartbeatConfig(ReportSection, kw_only=True):
    interval: Interval = 10.0
    format: Literal["tailrace", "singer"] = "tailrace"


class AuditConfig(ReportSection, kw_only=True):
    interval: Interval = 1.0
