"""What the source asks of beanstalkd, a run of jobs at a time. Every call blocks."""

from collections.abc import Sequence
from typing import NamedTuple

import greenstalk

from agent.beanstalk import Session

_BATCH_BYTES = 512 << 10
_ROUND_BYTES = 16 << 20  # what one run of reserves may bring, were every job as large as can be
_RESERVE_NOW = b"reserve-with-timeout 0\r\n"


class Jobs(NamedTuple):
    server_id: str
    ids: list[int]
    bodies: list[bytes]


def reserve(tube: str, most: int, wait_seconds: int, session: Session) -> Jobs:
    """Wait for one job, then add those that are ready behind it."""
    jobs = Jobs(session.server_id, [], [])
    try:
        first = session.client.reserve(wait_seconds)
    except greenstalk.TimedOutError:
        return jobs
    jobs.ids.append(first.id)
    jobs.bodies.append(first.body)
    wanted = min(most - 1, session.client.stats_tube(tube)["current-jobs-ready"])
    per_round = max(1, _ROUND_BYTES // max(1, session.max_job_bytes))
    while wanted > 0 and sum(map(len, jobs.bodies)) < _BATCH_BYTES:
        count = min(wanted, per_round)
        wanted -= count
        session.send([_RESERVE_NOW * count])
        for _ in range(count):
            status, *values = session.reply().split()
            if status == b"RESERVED":
                jobs.ids.append(int(values[0]))
                jobs.bodies.append(session.body(int(values[1])))
            elif status not in (b"TIMED_OUT", b"DEADLINE_SOON"):  # another worker has had the rest
                raise ValueError(status)
    return jobs


def delete(ids: Sequence[int], session: Session) -> None:
    _for_each(b"delete %d\r\n", b"DELETED", ids, session)


def touch(ids: Sequence[int], session: Session) -> None:
    _for_each(b"touch %d\r\n", b"TOUCHED", ids, session)


def shortest_ttr(ids: Sequence[int], session: Session) -> int:
    session.send([b"stats-job %d\r\n" % job for job in ids])
    ttrs = []
    for _ in ids:
        status, _space, size = session.reply().partition(b" ")
        if status == b"OK":
            ttrs.append(int(session.body(int(size)).partition(b"\nttr: ")[2].partition(b"\n")[0]))
    return min(ttrs, default=1)


def _for_each(command: bytes, success: bytes, ids: Sequence[int], session: Session) -> None:
    session.send([command % job for job in ids])
    # NOT_FOUND: its time ran out and another worker has it, which makes a repeat and loses nothing.
    if unexpected := {session.reply() for _ in ids} - {success, b"NOT_FOUND"}:
        raise ValueError(unexpected.pop())
