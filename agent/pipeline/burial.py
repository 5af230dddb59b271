"""A lane's way to the dead letters."""

import asyncio
import io
import logging
import time
from collections.abc import Sequence

from agent.formats.thrift_frames import WHOLE_FRAME, with_envelope
from agent.model import Origin, Parcel, Reject
from agent.state.dead_letters import DeadLetters
from agent.trouble import describe

log = logging.getLogger("tailrace")

Letters = list[tuple[Origin, Reject]]

_LOG_SECONDS = 10.0


class Burial:
    def __init__(self, lane: str, dead_letters: DeadLetters) -> None:
        self._lane = lane
        self._dead_letters = dead_letters
        self._logged_at = -_LOG_SECONDS

    async def attempt(self, letters: Letters) -> str | None:
        """Returns why none could be written, if so."""
        try:
            await asyncio.to_thread(self._dead_letters.write, self._lane, letters)
        except OSError as error:
            return describe(error)
        if time.monotonic() - self._logged_at >= _LOG_SECONDS:
            self._logged_at = time.monotonic()
            origin, first = letters[0]
            where = f"{origin.path} at byte {first.offset}" if origin.path else f"job {first.offset}"
            log.warning("sink %s: dead letter from %s: %s", self._lane, where, first.reason)
        return None


def as_letters(refused: list[tuple[Parcel, str]]) -> Letters:
    """The dead letter is the record, not its encoding, so that a replay takes the stream's way again."""
    rejects = []
    batch = None
    offsets: Sequence[int] = ()
    for parcel, reason in refused:
        if parcel.batch is not batch:
            batch, offsets = parcel.batch, parcel.batch.offsets()
        for row in parcel.rows:
            frame = with_envelope(batch.records[row], batch.columns, row)  # keeps its key
            why, body = (WHOLE_FRAME + reason, frame) if frame else (reason, batch.records[row])
            rejects.append((batch.origin, Reject(offsets[row], why, io.BytesIO(body))))
    return rejects
