"""What the source asks of beanstalkd, a run of jobs at a time. Every call blocks."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import greenstalk

from agent.beanstalk import Session

_BATCH_BYTES = 512 << 10
_ROUND_BYTES = 16 << 20  # what one run of reserves may bring, were every job as large as can be
_RESERVE_NOW = b"reserve-with-timeout 0\r\n"
_LOOKS_PER_SECOND = 50


class Jobs(NamedTuple):
    seen_at: float  # the server was running after this time
    ids: list[int]
    bodies: list[bytes]


def reserve(tube: str, most: int, wait_seconds: int, session: Session) -> Jobs:
    """Wait for one job, then add those that are ready behind it."""
    try:
        first = session.client.reserve(wait_seconds)
    except greenstalk.TimedOutError:
        return Jobs(0.0, [], [])
    jobs = Jobs(time.time(), [first.id], [first.body])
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
    return min(_job_stat(b"ttr", ids, session).values(), default=1)


def births_before_start(ids: Sequence[int], session: Session) -> dict[int, float]:
    """The jobs that are surely older than the server's run, each with a time by which it had been put."""
    births: dict[int, float] = {}
    for _ in range(_LOOKS_PER_SECOND):
        ages = _job_stat(b"age", ids, session)
        now, uptime = time.time(), session.client.stats()["uptime"]
        births |= {job: now - age for job, age in ages.items() if age > uptime}
        # Both are in whole seconds. Where they are equal, the older is the first to go up.
        if not (ids := [job for job, age in ages.items() if age == uptime]):
            break
        time.sleep(1 / _LOOKS_PER_SECOND)
    return births


def _job_stat(name: bytes, ids: Sequence[int], session: Session) -> dict[int, int]:
    session.send([b"stats-job %d\r\n" % job for job in ids])
    found = {}
    for job in ids:
        status, _space, size = session.reply().partition(b" ")
        if status == b"OK":
            found[job] = int(session.body(int(size)).partition(b"\n%b: " % name)[2].partition(b"\n")[0])
    return found


def _for_each(command: bytes, success: bytes, ids: Sequence[int], session: Session) -> None:
    session.send([command % job for job in ids])
    # NOT_FOUND: its time ran out and another worker has it, which makes a repeat and loses nothing.
    if unexpected := {session.reply() for _ in ids} - {success, b"NOT_FOUND"}:
        raise ValueError(unexpected.pop())
