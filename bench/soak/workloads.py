"""The soaks, as workloads of the runner."""

from bench.destinations.durable_kafka import DurableTopic
from bench.samples import short_line
from bench.soak.all_sinks import AllSinksSoak
from bench.soak.rotation import MODES
from bench.soak.scenario import Soak
from bench.trial import Workload


def _soak(description: str, scenario: Soak) -> Workload:
    return Workload(
        description,
        scenario,
        sample=short_line,
        files=len(MODES),
        destination=DurableTopic,
        has_peers=False,
        exactly_once=False,
    )


SOAKS = {
    "soak": _soak("logrotate, kill -9 and broker outages at once", Soak(records=5_400_000, rate=90_000)),
    "soak-all": _soak(
        "ten minutes of every sink, with logrotate, reloads and outages",
        AllSinksSoak(records=1_200_000, rate=2000),
    ),
}
