"""Files that have lost their name: spool what is unsent, then let go. And `delete_after`."""

import logging
import os
import time
from collections.abc import Mapping
from contextlib import suppress

from agent.model import Gauge
from agent.sources.files.roster import Roster
from agent.sources.files.tracked import TrackedFile
from agent.trouble import Troubles, describe

log = logging.getLogger("tailrace")

LINGER_SECONDS = 5.0  # for a last write, where the system will not say whether a writer is left
STALL_SECONDS = 10.0  # a file that the spool cannot take stays open while its sinks are no slower


def is_still_held(file: TrackedFile, roster: Roster) -> bool:
    """Whether a descriptor or the spool still has it. If so, a read that failed may be tried again."""
    record = file.record
    if file.changed and file.descriptor is not None and not record.compression:
        with suppress(OSError):
            if not file.observe(os.fstat(file.descriptor)):
                file.close()
    if file.changed and file.spooled and not os.path.exists(file.spooled.path):
        roster.unspool(file)
    if file.descriptor is None:
        if not file.spooled:
            file.deleted_at, file.sealed = None, False
            return False
        if not file.sealed and not record.compression:  # its descriptor was needed for another file
            roster.lose_after(file, file.spooled.end, "deleted")
        file.sealed = True
    file.changed = False
    return True


def note_growth(file: TrackedFile, now: float) -> bool:
    """Returns whether it is worth another read."""
    if file.descriptor is None or file.sealed:
        return False
    has_writer = file.has_writer()  # asked first: with no writer, the size that follows is final
    status, before = os.fstat(file.descriptor), file.record.size
    if not file.record.compression and not file.observe(status):
        file.deleted_at, file.changed = None, True
        return False
    if file.record.size > before:
        file.deleted_at = now
    lingered = now - (file.deleted_at or 0) >= LINGER_SECONDS
    file.sealed = not status.st_nlink and (lingered if has_writer is None else not has_writer)
    return file.sealed or file.record.size > before


def secure(file: TrackedFile, roster: Roster, lanes: Mapping[str, Gauge], troubles: Troubles) -> bool:
    """Take one step towards closing it without loss. Returns whether another should follow at once."""
    spool, record = roster.spool, file.record
    if not spool or file.descriptor is None or file.changed:
        return False
    if file.finished:
        roster.unspool(file)
        return False
    size = os.fstat(file.descriptor).st_size
    stored = min(mark.offset for mark in record.marks.values())
    if file.spooled and not record.compression and stored >= file.spooled.end > file.spooled.start:
        roster.unspool(file)
    try:
        file.spooled = file.spooled or spool.create(
            record, 0 if record.compression or roster.rules.is_boom else stored
        )
        if file.spooled.end < size and spool.extend(file.spooled, file.descriptor, size):
            return True
        troubles.resolve("spool")
    except OSError as error:
        troubles.report("spool", describe(error))
    kept = file.spooled.end if file.spooled else stored
    if not file.sealed:
        return False
    if kept >= size:
        file.close()
        return False
    waiting = [lanes[lane] for lane, cursor in file.cursors.items() if cursor.unread]
    if waiting and all(lane.stalled_for() > STALL_SECONDS for lane in waiting):
        _abandon(file, roster, kept)
    return False


def _abandon(file: TrackedFile, roster: Roster, kept: int) -> None:
    """Its blocks must not fill the disk for as long as a sink is down."""
    if file.spooled and not file.record.compression:
        start = max(file.spooled.start, kept - roster.rules.max_record_bytes)
        kept = start + file.read_raw(start, kept - start).rfind(b"\n") + 1  # a torn record is lost too
    roster.lose_after(file, file.record.size if file.record.compression else kept, "spool_full")
    file.close()
    if not file.spooled:
        file.record.missing_since, file.changed, file.misses = time.time(), True, 2


def delete_if_due(file: TrackedFile, roster: Roster, age: float, troubles: Troubles) -> None:
    record = file.record
    is_rotated = record.path != record.log and file is not roster.logs[record.log][-1]
    if (
        not is_rotated
        or record.skipped
        or record.started_late
        or file.changed
        or file.damage
        or file.deleted_at is not None
    ):
        return
    if not file.finished or not file.signature or time.time() - file.signature[1] / 1e9 < age:
        return
    # Should we crash right after the unlink, the watermarks must not claim that something is lost.
    if not roster.store.commit(durable=True):
        return
    folder, name = os.path.split(record.path)
    try:
        # Through one descriptor, so that a link swapped in after the check cannot turn the unlink elsewhere.
        directory = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            status = os.lstat(name, dir_fd=directory)
            if (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns) == (
                *file.key,
                *file.signature[:2],
            ):
                os.unlink(name, dir_fd=directory)
                log.info("%s: deleted, as every sink has all of it", record.path)
        finally:
            os.close(directory)
    except FileNotFoundError:
        pass
    except OSError as error:
        troubles.report(f"delete_after in {os.path.dirname(record.path)}", describe(error))
