"""The dead letter that a record over the limit becomes."""

from typing import IO

from agent.config.units import show_size
from agent.model import Reject


def too_large(offset: int, size: int, body: IO[bytes], limit: int) -> Reject:
    return Reject(offset, f"a record of {size} bytes is over max_record_bytes ({show_size(limit)})", body)
