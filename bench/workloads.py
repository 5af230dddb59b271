"""Everything that the runner can measure. A new workload is one more entry here."""

from bench.destinations.bulk import BulkEndpoint
from bench.destinations.durable_kafka import DurableTopic
from bench.destinations.file import OutputFile
from bench.job import Chunker, Processing
from bench.samples import cri_line, java_event, json_line, payload, short_line, syslog_line
from bench.scenarios.backlog import Backlog
from bench.scenarios.latency import Latency
from bench.scenarios.one_sink_down import OneSinkDown
from bench.scenarios.outage import Outage
from bench.scenarios.steady import Steady
from bench.soak.rotation import MODES
from bench.soak.scenario import Soak
from bench.templates import Messages
from bench.trial import Workload

ACCESS = Chunker(
    "access",
    regex=(
        r"^(?<client>\S+) (?<ident>\S+) (?<user>\S+) \[(?<when>[^\]]+)\] "
        r'"(?<method>\S+) (?<path>\S+) (?<protocol>[^"]+)" (?<status>\d+) (?<bytes>\d+) '
        r'"(?<referer>[^"]*)" "(?<agent>[^"]*)"'
    ),
    lognorm=(
        "%client:word% %ident:word% %user:word% [%when:char-to:]%] "
        '"%method:word% %path:word% %protocol:char-to:"%" %status:number% %bytes:number% '
        '"%referer:char-to:"%" "%agent:char-to:"%"'
    ),
)


def _many_chunkers(count: int) -> Workload:
    messages = Messages(count)
    return Workload(
        f"application messages through {count} chunkers to JSON",
        Backlog(records=2_000_000),
        Processing(chunkers=messages.chunkers),
        sample=messages.line,
    )


WORKLOADS = {
    "raw": Workload("180-byte access lines, as they are", Backlog()),
    "zstd": Workload("the same lines, with zstd", Backlog(), Processing(compression="zstd")),
    "regex": Workload("access lines, 11 captures to JSON", Backlog(), Processing(chunkers=(ACCESS,))),
    "chunkers-30": _many_chunkers(30),
    "chunkers-120": _many_chunkers(120),
    "syslog": Workload("RFC 3164 lines to JSON", Backlog(), Processing(format="syslog"), sample=syslog_line),
    "json": Workload(
        "200-byte JSON lines, with the default fields", Backlog(), Processing(format="json"), sample=json_line
    ),
    "bulk": Workload(
        "access lines, 11 captures to a bulk endpoint",
        Backlog(),
        Processing(chunkers=(ACCESS,)),
        destination=BulkEndpoint,
    ),
    "bulk-json": Workload(
        "JSON lines to a bulk endpoint",
        Backlog(),
        Processing(format="json"),
        sample=json_line,
        destination=BulkEndpoint,
    ),
    "file": Workload("access lines into a file, as they are", Backlog(), destination=OutputFile),
    "multiline": Workload(
        "a 20-frame trace in every fifth event",
        Backlog(),
        Processing(multiline_start="^[0-9]{4}-"),
        sample=java_event,
    ),
    "cri": Workload(
        "access lines of 100 pods to JSON", Backlog(), Processing(format="cri"), sample=cri_line, files=100
    ),
    "thrift": Workload(
        "200-byte payloads in Thrift frames",
        Backlog(),
        Processing(format="thrift"),
        sample=payload,
        has_peers=False,
    ),
    "thrift-keyed": Workload(
        "the same, with 1,000 distinct keys",
        Backlog(),
        Processing(format="thrift"),
        sample=payload,
        keys=1000,
        has_peers=False,
    ),
    "raw-audit": Workload(
        "raw, with a heartbeat and an audit", Backlog(), Processing(reports=True), has_peers=False
    ),
    "latency": Workload("append to consumer, 50 lines/s", Latency(rate=50), partitions=1),
    "trickle": Workload(
        "10,000 lines/s over 100 of 1,000 files", Steady(rate=10_000, busy_files=100), files=1000
    ),
    "idle": Workload("1,000 files that do not grow", Steady(rate=0, busy_files=0), files=1000),
    "outage": Workload("a large backlog with the broker down", Outage(backlog_bytes=2_000_000_000)),
    "one-sink-down": Workload(
        "one sink's rate while another is down", OneSinkDown(backlog_bytes=1_000_000_000), has_peers=False
    ),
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
