"""A container's record may begin in one generation and end in the next."""

from functools import partial

from agent.sources.cutter import Seam
from agent.sources.files.roster import Roster
from agent.sources.files.tracked import Changed, Cursor, TrackedFile
from agent.state.records import Carried


def seam_of(file: TrackedFile, roster: Roster) -> Seam:
    """Ask before reading: once its successor has begun, a read finds all that the file will hold."""
    seam = Seam(file.record.inherited, file.record.handed_over)
    successor = _neighbour(file, roster, 1)
    if successor and successor.is_unread and not successor.record.inherited and has_begun(successor):
        seam.hand_over = partial(_hand_over, file, successor, roster)
    return seam


def holder_before(cursor: Cursor, roster: Roster) -> Cursor | None:
    """The lane's cursor in the generation before, if that has open records for this one."""
    file = cursor.file
    before = _neighbour(file, roster, -1) if file.is_unread and not file.record.inherited else None
    holder = before.cursors.get(cursor.lane) if before and not before.changed else None
    return holder if holder and holder.cutter.due is not None else None


def has_begun(file: TrackedFile) -> bool:
    try:
        return bool(file.record.size or file.read_raw(0, 1))
    except (Changed, OSError):
        return False  # the next scan sorts it out


def _neighbour(file: TrackedFile, roster: Roster, step: int) -> TrackedFile | None:
    files = [other for other in roster.logs[file.record.log] if other.cursors]
    index = files.index(file) + step
    return files[index] if 0 <= index < len(files) else None


def _hand_over(
    file: TrackedFile,
    successor: TrackedFile,
    roster: Roster,
    carried: list[Carried],
    taken: list[tuple[int, int]],
) -> None:
    # Both are saved before any watermark that passes these bytes can be.
    successor.record.inherited, file.record.handed_over = carried, taken
    successor.save()
    file.save()
    roster.store.commit(durable=True)
