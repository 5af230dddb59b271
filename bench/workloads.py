"""Everything that the runner can measure. A new workload is one more entry here."""

from dataclasses import replace
from typing import Any

from bench import samples
from bench.destinations.bulk import BulkEndpoint
from bench.destinations.file import OutputFile
from bench.destinations.kafka import FarKafkaTopic
from bench.job import Chunker, Processing
from bench.scenarios.backlog import Backlog
from bench.scenarios.latency import Latency
from bench.scenarios.one_sink_down import OneSinkDown
from bench.scenarios.outage import Outage
from bench.scenarios.steady import Steady
from bench.soak.workloads import SOAKS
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
TOOK = Chunker("took", r"(?<step>\w+) took (?<ms>\d+) ms", "%-:word% %step:word% took %ms:number% ms%-:rest%")
APPLICATION = (
    Chunker(
        "served", r" (?<level>[A-Z]+) +\[(?<thread>\S+)\] .* served (?<what>\w+) in (?<ms>\d+) ms", share=0.8
    ),
    Chunker("failed", r" (?<level>[A-Z]+) +\[(?<thread>\S+)\] (?<class>\S+) - \S+ request failed", share=0.2),
)
EVENT_START = "^[0-9]{4}-"
FEWER, LONG = Backlog(records=2_000_000), Backlog(records=100_000)

RAW = Workload("180-byte access lines, as they are", Backlog(records=10_000_000))
REGEX = Workload("access lines, 11 captures to JSON", Backlog(), Processing(chunkers=(ACCESS,)))
JSON = Workload(
    "200-byte JSON lines, with the default fields", Backlog(), Processing("json"), samples.json_line
)
SYSLOG = Workload("RFC 3164 lines to JSON", Backlog(), Processing("syslog"), samples.syslog_line)
CRI = Workload(
    "access lines of 100 pods to JSON", Backlog(), Processing("cri"), samples.in_cri(samples.access_line), 100
)
THRIFT = Workload(
    "200-byte payloads in Thrift frames", Backlog(), Processing("thrift"), samples.payload, has_peers=False
)


def _like(base: Workload, difference: str, **changes: Any) -> Workload:
    return replace(base, description=f"{base.description}; {difference}", **changes)


def _many_chunkers(count: int) -> Workload:
    messages = Messages(count)
    description = f"application messages through {count} chunkers to JSON"
    return Workload(description, Backlog(), Processing(chunkers=messages.chunkers), messages.line)


def _in_bulk(base: Workload) -> Workload:
    return _like(base, "to a bulk endpoint", destination=BulkEndpoint)


WORKLOADS = {
    "raw": RAW,
    "raw-tiny": Workload("40-byte lines, as they are", Backlog(records=10_000_000), sample=samples.tiny_line),
    "raw-long": Workload("20 kB lines, as they are", LONG, sample=samples.long_access_line),
    "raw-files": _like(RAW, "in 10,000 files", files=10_000),
    "raw-far": _like(RAW, "to a broker 20 ms away", destination=FarKafkaTopic),
    "zstd": _like(RAW, "with zstd", processing=Processing(compression="zstd")),
    "regex": REGEX,
    "regex-tiny": Workload(
        "40-byte lines, 2 captures to JSON", Backlog(), Processing(chunkers=(TOOK,)), samples.tiny_line
    ),
    "regex-long": _like(REGEX, "20 kB each", scenario=LONG, sample=samples.long_access_line),
    "regex-unicode": _like(REGEX, "not ASCII", scenario=FEWER, sample=samples.unicode_access_line),
    "regex-quotes": _like(REGEX, "full of quotes", scenario=FEWER, sample=samples.quoted_access_line),
    "regex-miss": replace(
        REGEX, description="lines that the regex does not match", sample=samples.syslog_line
    ),
    "chunkers-30": _many_chunkers(30),
    "chunkers-120": _many_chunkers(120),
    "syslog": SYSLOG,
    "json": JSON,
    "json-long": Workload("20 kB JSON lines, not ASCII", LONG, JSON.processing, samples.long_json_line),
    "multiline": Workload(
        "a 20-frame trace in every fifth event",
        Backlog(),
        Processing(multiline_start=EVENT_START),
        samples.java_event,
    ),
    "cri": CRI,
    "docker": _like(
        CRI,
        "as Docker writes them",
        scenario=FEWER,
        processing=Processing("docker"),
        sample=samples.docker_line,
    ),
    "everything": Workload(
        "CRI, multiline, chunkers and redaction, to Kafka and a file, with an audit",
        Backlog(records=1_000_000),
        Processing(
            "cri", EVENT_START, APPLICATION, redact=(r"token in \d+", r"no (?:token|session)"), reports=True
        ),
        samples.in_cri(samples.java_event),
        files=20,
        others=(OutputFile,),
    ),
    "bulk": _in_bulk(REGEX),
    "bulk-json": _in_bulk(JSON),
    "bulk-syslog": _in_bulk(SYSLOG),
    "bulk-cri": _in_bulk(CRI),
    "file": _like(RAW, "into a file", destination=OutputFile),
    "file-cri": _like(CRI, "into a file", scenario=FEWER, destination=OutputFile),
    "thrift": THRIFT,
    "thrift-keyed": _like(THRIFT, "with 1,000 distinct keys", keys=1000),
    "raw-audit": _like(
        RAW, "with a heartbeat and an audit", processing=Processing(reports=True), has_peers=False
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
    **SOAKS,
}
