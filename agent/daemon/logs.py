"""The agent's own log, on standard error."""

import json
import logging
import re
import sys
import time

_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

LINES_PER_MINUTE = 60  # of one kind


def printable(text: str) -> str:
    """File names and log text are other people's input; on a terminal they must stay text."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"tailrace: {record.levelname.lower()}: {printable(record.message)}"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        from agent.formats.timestamps import rfc3339

        event = {
            "timestamp": rfc3339(record.created),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        return json.dumps(
            event | ({"traceback": self.formatException(record.exc_info)} if record.exc_info else {})
        )


class RateLimit(logging.Filter):
    """Each kind of line has its own allowance, so that a flood of one hides no other."""

    def __init__(self) -> None:
        self._minutes: dict[object, tuple[float, int]] = {}  # when each began, and its lines

    def filter(self, record: logging.LogRecord) -> bool:
        kind, now = (record.pathname, record.lineno), time.monotonic()
        began, lines = self._minutes.get(kind, (now, 0))
        if now - began >= 60:
            if lines > LINES_PER_MINUTE:
                record.msg = f"{record.msg} ({lines - LINES_PER_MINUTE} such lines before it were left out)"
            began, lines = now, 0
        self._minutes[kind] = began, lines + 1
        if lines + 1 == LINES_PER_MINUTE:
            record.msg = f"{record.msg} (more such lines this minute are left out)"
        return lines < LINES_PER_MINUTE


def start_logging(level: int | str, log_format: str = "text") -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter() if log_format == "json" else _TextFormatter())
    logger = logging.getLogger("tailrace")
    logger.handlers, logger.filters, logger.propagate = [handler], [RateLimit()], False
    logger.setLevel(level)
