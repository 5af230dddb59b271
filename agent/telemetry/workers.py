"""What worker processes have reported."""

from agent.telemetry.snapshot import Snapshot


class WorkerTotals:
    def __init__(self) -> None:
        self.restarts = 0
        self.latest: dict[int, Snapshot] = {}  # by process id
        self._departed: Snapshot | None = None  # the counters of all that have gone

    def retire(self, process: int) -> None:
        if last := self.latest.pop(process, None):
            if self._departed:
                last.add_counters(self._departed)
            self._departed = last

    def add_to(self, snapshot: Snapshot) -> None:
        snapshot.worker_restarts = self.restarts
        if self._departed:
            snapshot.add_counters(self._departed)
        for latest in self.latest.values():
            snapshot.add_counters(latest)
            snapshot.add_conditions(latest)


# One for the process, since a reload replaces the pool of workers and their counters must go on.
worker_totals = WorkerTotals()
