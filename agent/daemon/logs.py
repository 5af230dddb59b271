"""The agent's own log, on standard error."""

import logging
import re
import sys

_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """File names and log text are other people's input; on a terminal they must stay text."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"tailrace: {record.levelname.lower()}: {printable(record.message)}"


def start_logging(level: int) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_TextFormatter())
    logger = logging.getLogger("tailrace")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(level)
