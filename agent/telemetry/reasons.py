"""Why a stream does not read a path."""

import os

from agent.sources.files.discovery import Survey
from agent.sources.files.opening import open_log
from agent.sources.files.selection import Selection
from agent.trouble import describe

OLD_GENERATION = "it is an old generation, rotated before the stream's first run"


def why_not_read(path: str, selection: Selection, survey: Survey) -> str | None:
    """None if nothing stands in the way."""
    real = os.path.realpath(path)
    names = path, real
    if reason := next((survey.passed_over[name] for name in names if name in survey.passed_over), None):
        return "it is excluded by `exclude`" if reason == "excluded" else f"it {reason}"
    for place, cause in survey.errors.items():
        if place in names:
            return _unreadable(cause)
        if path.startswith(place + "/") and selection.takes(path):
            return f"the directory {place} cannot be read: {cause}"
    sighting = next((each for each in survey.sightings.values() if each.path == real), None)
    if not sighting and not any(map(selection.takes, names)):
        return "no glob matches it: " + ", ".join(glob.pattern for glob in selection.globs)
    try:
        os.close(open_log(path))
        status = os.stat(path)
    except FileNotFoundError:
        return "a glob would match it, but there is no such file"
    except OSError as error:
        return _unreadable(describe(error))
    if not sighting and (twin := survey.sightings.get((status.st_dev, status.st_ino))):
        return f"it is a hard link to {twin.path}, which is read instead"
    if sighting and sighting.doubtful and not sighting.matched:
        return f"no glob matches it, and it is not known to be a generation of {sighting.log}"
    return None


def _unreadable(cause: str) -> str:
    return f"it {cause}" if cause.startswith("is ") else f"it cannot be read: {cause}"
