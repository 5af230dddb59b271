"""Adaptive batching: how soon to attend to file events again."""

CPU_SHARE = 0.04
BURST_SECONDS = 0.02
QUIET_SECONDS = 0.005  # an agent with this much rest for each file written is quiet, whatever a line costs


class Pacer:
    """Events are attended to at once while that takes under CPU_SHARE of a core. Past that they
    wait and merge, for `max_delay` at most, since a larger batch costs hardly more than a small one."""

    def __init__(self, max_delay: float) -> None:
        self._deepest_debt = max_delay * CPU_SHARE
        self._credit = BURST_SECONDS
        self._then: tuple[float, float] | None = None
        self.resume_at = 0.0

    def attended(self, now: float, cpu_time: float, files: int) -> None:
        then, cpu_then = self._then or (now, cpu_time)
        is_quiet = now - self.resume_at >= QUIET_SECONDS * files
        credit = self._credit + (now - then) * CPU_SHARE - (0 if is_quiet else cpu_time - cpu_then)
        self._credit = max(-self._deepest_debt, min(BURST_SECONDS, credit))
        self._then = now, cpu_time
        self.resume_at = now + max(0.0, -self._credit) / CPU_SHARE
