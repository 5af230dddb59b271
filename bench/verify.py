"""Checks that what a destination holds is what the logs hold, fields included."""

import json
import re
import socket
from collections.abc import Callable
from datetime import datetime

from bench.errors import TrialFailed
from bench.job import Processing
from bench.logs import Logs

_SERIAL = re.compile(rb"rid=(\d{9})")
# Shippers differ on whether the domain is part of the host's name.
_HOST = socket.gethostname().partition(".")[0]


def _syslog_fields(record: str) -> dict[str, object]:
    host, tag, message = record[16:].split(" ", 2)
    program, _, process = tag.removesuffix("]:").partition("[")
    header = {"timestamp": record[:15], "source_host": host, "program": program, "processid": process}
    return {**header, "message": message}


def _cri_fields(record: str) -> dict[str, object]:
    time, stream, _ = record.split(" ", 2)
    message = "\n".join(line.split(" ", 3)[3] for line in record.split("\n"))
    return {"timestamp": datetime.fromisoformat(time), "stream": stream, "message": message}


def _docker_fields(record: str) -> dict[str, object]:
    return _cri_fields("{time} {stream} F {log}".format_map(json.loads(record)).removesuffix("\n"))


# For each format, the fields that a record carries by itself.
OWN_FIELDS: dict[str, Callable[[str], dict[str, object]]] = {
    "text": lambda record: {"message": record},
    "json": json.loads,
    "syslog": _syslog_fields,
    "cri": _cri_fields,
    "docker": _docker_fields,
}


def serial_of(value: bytes) -> int | None:
    return int(found[1]) if (found := _SERIAL.search(value)) else None


def verify(values: list[bytes], logs: Logs, processing: Processing, is_peer: bool) -> None:
    if not values:
        raise TrialFailed("the destination retained nothing to check")
    is_right = _event_check(logs, processing, is_peer) if processing.is_json else bytes.__eq__
    seen = set()
    for value in values:
        if (serial := serial_of(value)) is None or serial >= logs.written:
            raise TrialFailed(f"a record arrived that was never written: {value!r}")
        if serial in seen:
            raise TrialFailed(f"record {serial} arrived twice")
        seen.add(serial)
        if not is_right(value, logs.record(serial)):
            raise TrialFailed(f"a record arrived wrong\n    {logs.record(serial)!r}\n    {value!r}")


def _event_check(logs: Logs, processing: Processing, is_peer: bool) -> Callable[[bytes, bytes], bool]:
    patterns = [(chunker.name, re.compile(chunker.python_regex)) for chunker in processing.chunkers]
    files = set(map(str, logs.paths))

    def expected_fields(record: bytes) -> dict[str, object]:
        text = record.decode()
        for secret in processing.redact:
            text = re.sub(secret, "[REDACTED]", text)
        fields = OWN_FIELDS[processing.format](text)
        for name, pattern in patterns:
            if match := pattern.search(str(fields["message"])):
                captures = {key: text for key, text in match.groupdict().items() if text is not None}
                return {"chunker": name, **captures, **fields}
        return fields

    def is_right(value: bytes, record: bytes) -> bool:
        expected = expected_fields(record)
        try:
            event = json.loads(value)
            time = datetime.fromisoformat(event.pop("timestamp", None) or event["time"])
            if processing.format == "syslog":  # which has no year, and shippers guess differently
                event["timestamp"] = f"{time:%b %e %T}"
            if processing.is_container:
                # Fluent Bit rounds `timestamp`, but keeps the header's text beside it.
                event["timestamp"] = datetime.fromisoformat(event.pop("time", time.isoformat()))
                event.pop("_p", None)
                if "log" in event:  # it may keep the line end
                    event["message"] = event.pop("log").removesuffix("\n")
            has_origin = (
                time.tzinfo is not None
                and ("source_host" in expected or event.pop("source_host").partition(".")[0] == _HOST)
                and event.pop("file") in files
            )
        except (ValueError, KeyError, TypeError):
            return False
        if is_peer and len(patterns) > 1 and "chunker" not in event:
            expected.pop("chunker", None)  # it cannot say which of several patterns matched
        elif is_peer and len(patterns) == 1 and "chunker" not in expected:
            event.pop("chunker", None)  # nor that its only one did not
        return has_origin and event == expected

    return is_right
