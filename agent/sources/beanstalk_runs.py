"""Which run of a beanstalkd server a job belongs to, so that Elasticsearch knows it when it comes again.

A job's number is unique only within one run: a restart may give it out anew, even with a binlog.
A job that outlives a restart keeps its number, and must keep its run too. In doubt it goes to the
later run, which at worst makes a second copy.
"""

import hashlib
import math
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from agent.beanstalk import Session
from agent.sources import beanstalk_jobs
from agent.sources.beanstalk_jobs import Jobs

DIRECTORY_NAME = "beanstalk"
_RUNS_KEPT = 8
_TICK = 1.0  # the server gives ages in whole seconds


class Runs:
    """When each run was last seen alive, as the time of an empty file that workers and later agents share."""

    def __init__(self, server: str, state_dir: str | None) -> None:
        self._server = server
        self._directory = Path(state_dir, DIRECTORY_NAME, _digest(server)) if state_dir else None
        self._current = ""
        self._first_new = math.inf  # every job that outlived the restart has a lower number

    def split(self, jobs: Jobs, session: Session) -> dict[str, Jobs]:
        """By the name of their run. Blocks, but asks the server only about jobs that may be old."""
        host = _digest(session.hostname)
        current = f"{host}-{_digest(f'{self._server} {session.server_id}')}"
        if current != self._current:
            self._current, self._first_new = current, math.inf
        self._mark_alive(jobs.seen_at)
        doubtful = [job for job in jobs.ids if job < self._first_new]
        if not doubtful:
            return {current: jobs}
        # The address may have led to another host before, whose numbers have nothing to do with these.
        earlier = {
            run: at for run, at in self._last_seen().items() if run.startswith(host) and run != current
        }
        births = beanstalk_jobs.births_before_start(doubtful, session) if earlier else {}
        self._first_new = min([self._first_new, *(job for job in doubtful if job not in births)])
        runs: dict[str, Jobs] = {}
        for job, body in zip(jobs.ids, jobs.bodies):
            run = run_of(births[job], earlier) if job in births else None
            share = runs.setdefault(run or current, Jobs(jobs.seen_at, [], []))
            share.ids.append(job)
            share.bodies.append(body)
        return runs

    def _mark_alive(self, at: float) -> None:
        if self._directory:
            path = self._directory / self._current
            with suppress(OSError):  # a full disk must not stop the stream
                if not path.exists():
                    self._directory.mkdir(parents=True, exist_ok=True)
                    path.touch()
                os.utime(path, (at, at))

    def _last_seen(self) -> dict[str, float]:
        """Oldest first. Forgets all but the latest few."""
        if not self._directory:
            return {}
        try:
            seen = sorted((path.stat().st_mtime, path.name) for path in self._directory.iterdir())
            for _, name in seen[:-_RUNS_KEPT]:
                (self._directory / name).unlink(missing_ok=True)
        except OSError:
            return {}
        return {name: at for at, name in seen[-_RUNS_KEPT:]}


def run_of(born_by: float, last_seen: Mapping[str, float]) -> str | None:
    """The first run that surely had the job, or else the last, if that may have."""
    for run, at in last_seen.items():
        if born_by <= at:
            return run
    *_, latest = last_seen
    return latest if born_by <= last_seen[latest] + _TICK else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
