"""What the server's answer to a bulk request means for each record."""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from agent.model import SinkError, Verdict

_NO_ERRORS = re.compile(rb'\s*\{\s*(?:"\w*took"\s*:\s*\d+\s*,\s*)*"errors"\s*:\s*false')
_MAX_REASON = 500
# The server answers 400 to these too, but no change to the document would help.
_NOT_THE_DOCUMENT = re.compile(
    r"(index_closed|validation|invalid_index_name)_exception"
    r"|illegal_argument_exception: (no write index|pipeline with id|Validation Failed)"
)
_INDEX_IS_SHUT = ("index_closed_exception", "cluster_block_exception", "index_not_found_exception")
_DISK_IS_FULL = "[FORBIDDEN/12/"  # early releases of 7 answer 403 to this block, and later ones 429
# What a 429 says was needed, and what the server would allow if it had nothing else to do.
_NEED_AND_LIMIT = re.compile(
    r"(?:_operation_bytes=|size \[)(\d+)(?:, max_\w+_bytes=|\] bytes, which exceeds [a-z ]+\[)(\d+)"
)


class _Error(Struct):
    type: str = ""
    reason: str | None = None
    caused_by: "_Error | None" = None

    def __str__(self) -> str:
        return ": ".join(str(part) for part in (self.type, self.reason, self.caused_by) if part)


class Item(Struct):
    status: int
    error: _Error | str = ""

    @property
    def reason(self) -> str:
        return _describe(self.status, self.error)

    def verdict(self, index_is_current: bool) -> Verdict:
        error = str(self.error)
        if is_too_large(self.status, error):
            return Verdict.TOO_LARGE
        if error.startswith("fail_processor_exception"):  # a 500, but an ingest pipeline's decision
            return Verdict.REFUSED
        if self.status in (400, 403, 404) and error.startswith(_INDEX_IS_SHUT) and _DISK_IS_FULL not in error:
            # An old index may be shut for good, and one late event must not hold up all the others.
            return Verdict.RETRY if index_is_current else Verdict.REFUSED
        return Verdict.REFUSED if self.status == 400 and not _NOT_THE_DOCUMENT.match(error) else Verdict.RETRY


class _Reply(Struct):
    items: list[dict[str, Item]] = []
    error: _Error | str = ""


_decode = msgspec.json.Decoder(_Reply).decode


def failed_items(body: bytes, count: int) -> Iterator[tuple[int, Item]]:
    """With their places in the request. A conflict on our id means that the record is already there."""
    if _NO_ERRORS.match(body):
        return
    items = [item for action in _read(body).items for item in action.values()]
    if len(items) != count:
        raise SinkError("the answer is not a bulk reply; is this Elasticsearch?")
    for position, item in enumerate(items):
        if item.status not in (200, 201, 409):
            yield position, item


def is_too_large(status: int, reason: str) -> bool:
    """A 429 usually passes, but not when the request alone is over the server's memory for indexing."""
    sizes = _NEED_AND_LIMIT.search(reason) if status == 429 else None
    return status == 413 or bool(sizes and int(sizes[1]) > int(sizes[2]))


def describe_refusal(status: int, body: bytes) -> str:
    """Of a whole request."""
    hint = "credentials refused; check username and password, or api_key" if status in (401, 403) else ""
    return _describe(status, _read(body).error or hint)


def is_server_error_report(body: bytes) -> bool:
    """Rather than some other program's error page."""
    error = _read(body).error
    return isinstance(error, _Error) and bool(error.type)


def _read(body: bytes) -> _Reply:
    try:
        return _decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError):  # such as a proxy's error page
        return _Reply()


def _describe(status: int, error: _Error | str) -> str:
    """The server quotes the document, so its text is no safer than a log's."""
    text = f"HTTP {status}: {error}".removesuffix(": ")[:_MAX_REASON]
    return text if text.isprintable() else repr(text)[1:-1]
