"""What `check` finds out without starting anything."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from agent.chunkers.chunker import Chunker
from agent.chunkers.events import encode
from agent.chunkers.matching import NO_MATCH, Matcher
from agent.config.schema import STANDARD_STREAM, Example
from agent.config.units import show_size
from agent.daemon.plan import Plan
from agent.formats.extraction import ABSENT
from agent.sources.files.discovery import OwnFiles, Survey
from agent.sources.files.opening import open_log
from agent.sources.files.selection import Selection
from agent.trouble import describe


def describe_streams(plan: Plan) -> Iterator[str]:
    own_files = plan.own_files()
    for name, stream in plan.streams.items():
        yield f"stream {name} -> {', '.join(stream.lanes)}"
        if queue := stream.config.beanstalk:
            yield f"  tube {queue.tube} at {queue.server}"
        for pattern in stream.config.paths:
            yield f"  {pattern}"
            if pattern != STANDARD_STREAM:
                found = _matches(Selection.of(stream.config, [pattern]), own_files)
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


def failing_examples(plan: Plan) -> Iterator[str]:
    for name, stream in plan.streams.items():
        chunkers = stream.processor.chunking.chunkers
        for index, (key, config) in enumerate(stream.config.chunkers.items()):
            for example in config.examples:
                if problem := _judge(example, chunkers[index], chunkers[:index]):
                    yield f"streams.{name}.chunkers.{key}: the example {example.message!r} {problem}"


def _judge(example: Example, chunker: Chunker, earlier: Sequence[Chunker]) -> str | None:
    """An example is only a message, so an earlier chunker is a rival only if it has no other filters."""
    rivals = [other for other in earlier if other.filters in ({}, chunker.filters)]
    [group] = Matcher([candidate.pattern for candidate in (*rivals, chunker)]).match([example.message])
    if group.winner < 0:
        return "does not match" if group.winner == NO_MATCH else "runs into the step limit"
    if group.winner < len(rivals):
        return f"is taken first by {rivals[group.winner].name}"
    [(_, columns)] = chunker.fields(group, [example.message], time.time(), Counter())
    found = {field: value for field, (value,) in columns.items() if value is not ABSENT}
    for field, expected in example.fields.items():
        if found.get(field) != expected and found.get(field) != encode(expected).decode():
            return f"gives {field} = {found.get(field)!r}, not {expected!r}"
    return None
