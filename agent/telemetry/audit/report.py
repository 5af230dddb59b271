"""Weigh the audit topic's entries, and what Kafka holds of their batches. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf, nextafter

import msgspec

from agent.model import RunError
from agent.telemetry.audit.chains import Blind, Finding, Kind, finding, judge_chain
from agent.telemetry.audit.entries import FORMAT_VERSION, AnyEntry, Dropped, FileEntry, Holding, Stored

Claim = tuple[Stored, Holding]


class Report(msgspec.Struct):
    hosts: int = 0
    files: int = 0
    records: int = 0  # that Kafka acknowledged
    verified: int = 0  # those of them that it holds unchanged
    filtered: int = 0
    dead_lettered: int = 0
    findings: list[Finding] = []

    def judge_batch(self, claims: Iterable[Claim], fault: tuple[Kind, str] | None) -> None:
        for entry, held in claims:
            if not fault:
                self.verified += held.records
                continue
            last = held.first_offset + held.count - 1
            reason = f"{held.topic}/{held.partition} offsets {held.first_offset}-{last}: {fault[1]}"
            # The reads of a container log run ahead of its range.
            start, end = max(entry.start, held.start), min(entry.end, held.end)
            span = (start, end) if start < end else (held.start, held.end)
            self.findings.append(finding(fault[0], entry, *span, reason))


class Evidence:
    """Takes the audit topic's records, in order within each partition."""

    def __init__(self, since: float, host: str | None) -> None:
        self._since, self._host = since, host
        self._decoder = msgspec.json.Decoder(AnyEntry)
        self._seen: set[str] = set()
        self._chains: dict[tuple[str, str, str], list[FileEntry]] = defaultdict(list)
        self._blinds: dict[str, list[Blind]] = defaultdict(list)  # by host
        self._partitions: set[tuple[str, int]] = set()
        self._findings: list[Finding] = []

    def add(self, partition: int, offset: int, value: bytes, has_expired: bool) -> None:
        """`has_expired` says that the partition has lost its first records."""
        try:
            entry: AnyEntry = self._decoder.decode(value)
        except (msgspec.DecodeError, UnicodeDecodeError):
            reason = f"the audit topic's record {partition}:{offset} is not an entry"
            self._findings.append(Finding("unverifiable", reason, ""))
            return
        if entry.version > FORMAT_VERSION:
            raise RunError(
                f"{entry.host} writes audit entries of version {entry.version}; use a newer Tailrace"
            )
        if self._host not in (None, entry.host):
            return
        if has_expired and (entry.host, partition) not in self._partitions:
            self._partitions.add((entry.host, partition))
            self._blinds[entry.host].append(
                Blind(-inf, nextafter(entry.time, -inf), "its audit entries have expired")
            )
        if entry.time < self._since or entry.id in self._seen:
            return
        self._seen.add(entry.id)
        if isinstance(entry, Dropped):
            reason = f"{entry.entries} audit entries were dropped while the audit topic took none"
            self._blinds[entry.host].append(Blind(entry.since, entry.until, reason))
            self._findings.append(Finding("unverifiable", reason, entry.host))
            if entry.losses:
                self._findings.append(
                    Finding("lost", f"{entry.losses} dropped entries told of loss", entry.host)
                )
        else:
            self._chains[entry.host, entry.file, entry.lane].append(entry)

    def _stored(self) -> Iterator[Stored]:
        return (entry for chain in self._chains.values() for entry in chain if isinstance(entry, Stored))

    def claims(self) -> Iterator[Claim]:
        return ((entry, holding) for entry in self._stored() for holding in entry.batches)

    def report(self) -> Report:
        """Of the ranges. The batches are still to be judged."""
        files = {(host, file) for host, file, _ in self._chains}
        report = Report(len({host for host, _ in files}), len(files), findings=list(self._findings))
        early = [Blind(-inf, self._since, _BEFORE_SINCE)] if self._since else []
        for (host, _, _), chain in self._chains.items():
            found = judge_chain(chain, early + self._blinds[host])
            report.findings += (each for each in found if each.reason != _BEFORE_SINCE)
        for entry in self._stored():
            report.records += sum(holding.records for holding in entry.batches)
            report.filtered += entry.filtered
            report.dead_lettered += entry.dead_lettered
        return report


_BEFORE_SINCE = "it was not asked about"
