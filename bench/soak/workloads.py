"""The soaks, as workloads of the runner."""

from bench.destinations.durable_kafka import DurableTopic
from bench.samples import short_line
from bench.soak.rotation import MODES
from bench.soak.scenario import Soak
from bench.trial import Workload

SOAKS = {
    "soak": Workload(
        "logrotate, kill -9 and broker outages at once",
        Soak(records=5_400_000, rate=90_000),
        sample=short_line,
        files=len(MODES),
        destination=DurableTopic,
        has_peers=False,
        exactly_once=False,
    ),
}
