"""Log a lasting problem once when it starts and once when it ends."""

import logging
import time

log = logging.getLogger("tailrace")

REMINDER_SECONDS = 60.0


class Troubles:
    """The problems that one component has now, by subject."""

    def __init__(self) -> None:
        self.causes: dict[str, str] = {}
        self.since: dict[str, float] = {}
        self._logged: dict[str, tuple[str, float]] = {}

    def report(self, subject: str, cause: str) -> None:
        now = time.time()
        self.causes[subject] = cause
        self.since.setdefault(subject, now)
        logged_cause, logged_at = self._logged.get(subject, ("", 0.0))
        if cause != logged_cause and now - logged_at >= REMINDER_SECONDS:
            self._logged[subject] = cause, now
            log.error("%s: %s", subject, cause)

    def resolve(self, subject: str) -> None:
        if subject in self.causes:
            log.info("%s: working again after %.0fs", subject, time.time() - self.since[subject])
            self.forget(subject)

    def forget(self, subject: str) -> None:
        for table in self.causes, self.since, self._logged:
            table.pop(subject, None)

    def lines(self) -> list[str]:
        return [f"{subject}: {cause}" for subject, cause in self.causes.items()]


def describe(error: BaseException) -> str:
    """The cause of an error, without Python's decoration."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) or type(error).__name__
