"""One send: a few bulk requests at once, and a verdict on each record."""

import asyncio
import logging
import sys
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import accumulate

from agent.config.elasticsearch import ElasticsearchConfig
from agent.model import Failure, Parcel, Sink, SinkError, Verdict
from agent.sinks.elasticsearch.bulk import Piece, cut_requests, encode
from agent.sinks.elasticsearch.cluster import Cluster
from agent.sinks.elasticsearch.indexes import Placement, current_index
from agent.sinks.elasticsearch.probe import probe_index
from agent.sinks.elasticsearch.replies import describe_refusal, failed_items, is_too_large

log = logging.getLogger("tailrace")

_LARGE_RECORD = 1024  # keeps a send to a few requests where `bulk_records` is the limit


class ElasticsearchSink(Sink):
    deadline = None  # each request has its own

    def __init__(self, config: ElasticsearchConfig) -> None:
        self._config = config
        self._max_records = config.bulk_records or sys.maxsize
        self._document_type = config.document_type
        self._cluster: Cluster | None = None
        request_bytes = min(config.bulk_bytes, self._max_records * _LARGE_RECORD)
        self.send_bytes = request_bytes * config.requests_in_flight

    async def send(self, parcels: Sequence[Parcel]) -> Sequence[Failure]:
        cluster = self._join()
        waiting = deque(cut_requests(parcels, self._config.bulk_bytes, self._max_records))
        failures: list[Failure] = []
        async with asyncio.TaskGroup() as group:
            for _ in range(min(len(waiting), self._config.requests_in_flight)):
                group.create_task(self._work_through(cluster, waiting, failures))
        return failures

    async def probe(self, patience: float) -> str:
        return await probe_index(self._join(), self._config, patience)

    async def close(self) -> None:
        cluster, self._cluster = self._cluster, None
        if cluster:
            await cluster.leave()

    def _join(self) -> Cluster:
        self._cluster = self._cluster or Cluster.join(self._config)
        return self._cluster

    async def _work_through(
        self, cluster: Cluster, waiting: deque[list[Piece]], failures: list[Failure]
    ) -> None:
        while waiting:
            pieces = waiting.popleft()
            try:
                failures += await self._request(cluster, pieces)
            except SinkError as error:
                for request in pieces, *waiting:  # those not yet sent would fare no better
                    failures += _fail(request, Verdict.RETRY, str(error))
                waiting.clear()

    async def _request(self, cluster: Cluster, pieces: list[Piece]) -> list[Failure]:
        document_type = self._document_type
        bodies, placements = zip(*(encode(self._config, piece.parcel, document_type) for piece in pieces))
        body = b"".join(bodies)
        del bodies  # or each request in flight would be held twice
        answer = await cluster.bulk(body, self._config.request_timeout)
        if answer.status == 200:
            return self._judge(answer.body, pieces, placements)
        reason = f"{answer.server}: {describe_refusal(answer.status, answer.body)}"
        if is_too_large(answer.status, reason):
            return _fail(pieces, Verdict.TOO_LARGE, f"{reason}: too large for one request")
        if document_type and "unknown parameter [_type]" in reason:
            if self._document_type:
                log.warning("%s has no document types, so %r has no effect", answer.server, document_type)
            self._document_type = None
            return await self._request(cluster, pieces)
        raise SinkError(reason)

    def _judge(self, reply: bytes, pieces: list[Piece], placements: Sequence[Placement]) -> list[Failure]:
        starts = list(accumulate((len(piece.parcel.payloads) for piece in pieces), initial=0))
        failed: dict[tuple[int, Verdict, str], list[int]] = {}
        for position, item in failed_items(reply, starts[-1]):
            which = bisect_right(starts, position) - 1
            piece, index, row = pieces[which], placements[which].name, position - starts[which]
            index = index if isinstance(index, str) else index[row]
            verdict = item.verdict(index == current_index(self._config, piece.parcel.batch.read_at))
            failed.setdefault((piece.number, verdict, f"{index}: {item.reason}"), []).append(
                piece.start + row
            )
        return [Failure(number, rows, verdict, reason) for (number, verdict, reason), rows in failed.items()]


def _fail(pieces: Iterable[Piece], verdict: Verdict, reason: str) -> list[Failure]:
    return [
        Failure(number, range(start, start + len(parcel.payloads)), verdict, reason)
        for number, start, parcel in pieces
    ]
