"""What `check` finds out without starting anything."""

import os
from collections.abc import Iterator

from agent.config.schema import STANDARD_STREAM
from agent.config.units import show_size
from agent.daemon.plan import Plan
from agent.sources.files.discovery import OwnFiles, Survey
from agent.sources.files.globs import Selection
from agent.sources.files.opening import open_log
from agent.trouble import describe


def describe_streams(plan: Plan) -> Iterator[str]:
    for name, stream in plan.streams.items():
        yield f"stream {name} -> {', '.join(stream.lanes)}"
        for pattern in stream.config.paths:
            yield f"  {pattern}"
            if pattern != STANDARD_STREAM:
                found = _matches(Selection([pattern], stream.config.exclude), plan.own_files())
                yield from [f"    {path}: {note}" for path, note in sorted(found.items())] or [
                    "    no files yet"
                ]


def _matches(selection: Selection, own_files: OwnFiles) -> dict[str, str]:
    survey = Survey(selection, {}, own_files)
    notes = {path: f"not read, {reason}" for path, reason in survey.passed_over.items()}
    notes |= {path: f"CANNOT BE READ: {cause}" for path, cause in survey.errors.items()}
    for sighting in survey.sightings.values():
        if sighting.matched:
            try:
                os.close(open_log(sighting.name))
                notes[sighting.name] = show_size(sighting.status.st_size)
            except OSError as error:
                notes[sighting.name] = f"CANNOT BE READ: {describe(error)}"
    return notes
