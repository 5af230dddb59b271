"""Find the input files, and the format of each."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from agent.archive.finding import Finder, Period
from agent.archive.stats.inputs import Input, Reading
from agent.archive.storage import Entry, expand, remote_errors, without_secrets
from agent.formats.charsets import charset_in_use, marked_charset
from agent.formats.compression import MAGIC_BYTES, compression_of
from agent.model import RunError

_MAGIC = {b"Obj\x01": "boom", b"SEQ\x06": "sequencefile", b"Datafeed-M": "omniture"}
_FEED_ENDINGS = ".tsv", ".tsv.gz", ".tar.gz", ".zip"


def find_inputs(locations: Sequence[str], reading: Reading) -> list[Input]:
    files: dict[str, Input] = {}
    for location in locations:
        try:
            if not (entries := expand(location)):
                raise OSError("no such file or directory")
            found = [_examine(file, reading) for file in _files(entries, set())]
        except OSError as error:
            raise RunError(f"{without_secrets(location)}: {error}") from None
        if any(file.format == "boom" for file in found) and any(entry.is_directory for entry in entries):
            # An archive also holds the copies that merges leave behind.
            real = {file.path for file in Finder(Period()).at_paths([location])}
            found = [file for file in found if file.format != "boom" or file.path in real]
        files |= {file.identity: file for file in found}
    return _without_companions(list(files.values()))


def _files(entries: Iterable[Entry], seen: set[str]) -> Iterator[Entry]:
    for entry in entries:
        if entry.is_directory and entry.identity not in seen:
            seen.add(entry.identity)
            children = [each for each in entry.children() if not each.name.startswith(("_", "."))]
            yield from _files([each for each in children if not each.name.endswith(".tmp")], seen)
        elif entry.size and not entry.is_directory:
            yield entry


def _examine(file: Entry, reading: Reading) -> Input:
    with remote_errors(file.url), file.open() as opened:
        head = opened.read(MAGIC_BYTES)
    stream = reading.stream
    by_name = "text" if stream else "omniture" if file.name.endswith(_FEED_ENDINGS) else "json"
    format = reading.format or next(
        (name for magic, name in _MAGIC.items() if head.startswith(magic)), by_name
    )
    if stream and stream.framing not in ("text", "json", "syslog", "boom") and not reading.format:
        format = "omniture" if stream.framing == "omniture" else "framed"
    charset = charset_in_use((stream.charset if stream else reading.charset) or "utf-8", marked_charset(head))
    has_lines = format in ("json", "text") and charset == "utf-8" and not compression_of(head)
    can_cut = format == "boom" or (has_lines and not (stream and stream.multiline))
    return Input(file.path, False, file.size, file.url, can_cut, file.real_path, format, charset)


def _without_companions(files: list[Input]) -> list[Input]:
    """A feed's header, its lookup tables and the files of its manifest are read as parts of the feed."""
    if not (feeds := [file for file in files if file.format == "omniture"]):
        return files
    from agent.archive.omniture import listed_files

    covered = set()
    for feed in feeds:
        folder = os.path.dirname(feed.path)
        names = ["column_headers.tsv"]
        with suppress(OSError):  # reading the feed will report it
            names += listed_files(feed)
        if feed.name == "hit_data.tsv":  # an unpacked delivery
            names += [
                each.name for each in feeds if each.name.endswith(".tsv") and "hit_data" not in each.name
            ]
        covered |= {os.path.join(folder, name) for name in names if name != feed.name}
    return [file for file in files if file.path not in covered]
