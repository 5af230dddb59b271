"""Read the audit topic, and read back every batch that it names."""

from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple

from agent.config.kafka import KafkaConfig
from agent.config.lanes import report_sink
from agent.config.schema import Config
from agent.daemon.plan import Plan
from agent.model import ConfigError, RunError, SinkError
from agent.sinks.kafka.reading import MissingTopic, Reader, Record, fit_checksum
from agent.telemetry.audit.chains import Kind
from agent.telemetry.audit.report import Claim, Evidence, Report

_WORTH_A_NEW_FETCH = 5000  # offsets between two batches

_Fault = tuple[Kind, str] | None


class _Batch(NamedTuple):
    start: int
    stop: int
    checksum: int


_Partitions = dict[tuple[str, int], dict[_Batch, list[Claim]]]  # by topic and partition


async def verify_audit(config: Config, since: float, host: str | None) -> Report:
    if not config.audit:
        raise ConfigError("the configuration has no `audit` section")
    if not isinstance(sink := report_sink(config, config.audit, "audit"), KafkaConfig):
        raise ConfigError("audit.sink: `audit verify` reads only from Kafka")
    try:
        evidence = await _read_entries(sink, Evidence(since, host))
        report, lanes = evidence.report(), Plan(config).lanes
        for lane, partitions in _by_lane(evidence).items():
            await _judge_lane(lanes.get(lane) or config.sinks.get(lane.partition("{")[0]), partitions, report)
    except SinkError as error:
        raise RunError(str(error)) from None
    if not report.files and not report.findings:
        raise RunError(f"topic {sink.topic} has no audit entries that match, so nothing was verified")
    return report


async def _read_entries(sink: KafkaConfig, evidence: Evidence) -> Evidence:
    async with Reader(sink) as reader:
        for partition, held in (await reader.offsets(sink.topic)).items():
            has_expired = held.start > 0
            async for records in reader.read(sink.topic, partition, held.start, held.stop):
                for record in records:
                    evidence.add(partition, record.offset, record.value or b"", has_expired)
    return evidence


def _by_lane(evidence: Evidence) -> dict[str, _Partitions]:
    lanes: dict[str, _Partitions] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for entry, held in evidence.claims():
        batch = _Batch(held.first_offset, held.first_offset + held.count, held.checksum)
        lanes[entry.lane][held.topic, held.partition][batch].append((entry, held))
    return lanes


async def _judge_lane(sink: object, partitions: _Partitions, report: Report) -> None:
    if not isinstance(sink, KafkaConfig):
        for claims in (claims for batches in partitions.values() for claims in batches.values()):
            report.judge_batch(claims, ("unverifiable", "this configuration has no such Kafka sink"))
        return
    async with Reader(sink) as reader:
        offsets: dict[str, dict[int, range]] = {}
        for (topic, partition), batches in partitions.items():
            if topic not in offsets:
                try:
                    offsets[topic] = await reader.offsets(topic)
                except MissingTopic:
                    offsets[topic] = {}
            held, readable = offsets[topic].get(partition, range(0)), []
            for batch in sorted(batches):
                if fault := _out_of_reach(batch, held):
                    report.judge_batch(batches[batch], fault)
                else:
                    readable.append(batch)
            for run in _runs(readable):
                async for batch, fault in _read_back(reader, topic, partition, run):
                    if fault and batch.start < (await reader.offsets(topic))[partition].start:
                        fault = "unverifiable", "they expired while they were read"
                    report.judge_batch(batches[batch], fault)


def _out_of_reach(batch: _Batch, held: range) -> _Fault:
    if batch.start < 0:
        return "unverifiable", "the broker took them for a repeat, and gave no offset"
    if batch.start < held.start:
        return "unverifiable", "they have expired"
    if batch.stop > held.stop:
        return "missing", f"the partition ends before offset {held.stop}"
    return None


def _runs(batches: list[_Batch]) -> Iterator[deque[_Batch]]:
    run: deque[_Batch] = deque()
    for batch in batches:
        if run and batch.start - run[-1].stop > _WORTH_A_NEW_FETCH:
            yield run
            run = deque()
        run.append(batch)
    if run:
        yield run


async def _read_back(
    reader: Reader, topic: str, partition: int, run: deque[_Batch]
) -> AsyncIterator[tuple[_Batch, _Fault]]:
    window: list[Record] = []
    async for records in reader.read(topic, partition, run[0].start, max(batch.stop for batch in run)):
        window += records
        while run and run[0].stop <= records[-1].offset + 1:
            yield run[0], _compare(run.popleft(), window)
        window = [record for record in window if record.offset >= run[0].start] if run else []
    for batch in run:
        yield batch, _compare(batch, window)


def _compare(batch: _Batch, window: list[Record]) -> _Fault:
    records = [record for record in window if batch.start <= record.offset < batch.stop]
    if len(records) < batch.stop - batch.start:
        return "missing", f"Kafka holds {len(records)} of them"
    return ("altered", "their checksum differs") if not fit_checksum(records, batch.checksum) else None
