"""Take over from Singer where its watermark files say that it stopped. They are only read."""

import json
import logging
import os
from collections.abc import Sequence

from agent.config.schema import StreamConfig
from agent.model import Position
from agent.sources.files.opening import open_log
from agent.sources.files.tracked import TrackedFile
from agent.trouble import describe

log = logging.getLogger("tailrace")

_LONGEST = 4096


def adopt_watermark(config: StreamConfig, generations: Sequence[TrackedFile]) -> None:
    """For one log on its first start, its files oldest first. Without a watermark all of them ship."""
    assert config.singer
    directory, stream_name = os.path.split(generations[-1].record.name)
    if config.kubernetes:
        pod = os.path.relpath(directory, config.kubernetes.root).partition("/")[0]
        name = f".{pod}..{config.singer.log_name}.{stream_name}"
    else:
        name = f".{config.singer.log_name}.{stream_name}"
    path = os.path.join(directory, name)
    try:
        inode, offset = _read(path)
    except FileNotFoundError:
        return
    except (OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        log.warning("%s: not a watermark of Singer's (%s); shipping from the start", path, describe(error))
        return
    files = [file for file in generations if file.cursors]
    current = next((file for file in files if file.record.inode == inode), None)
    if not current or current.record.compression or not 0 <= offset <= current.record.size:
        log.warning("%s: its file is gone or has shrunk; shipping from the oldest generation", path)
        return
    for file in files[: files.index(current) + 1]:
        end = offset if file is current else file.record.size
        file.record.complete = bool(file.record.compression)
        for lane in file.record.marks:
            file.record.marks[lane] = Position(end, end)
            file.rewind(lane)
    log.info("%s: resuming after Singer, at byte %d", current.record.path, offset)


def _read(path: str) -> tuple[int, int]:
    with open(open_log(path), "rb") as file:
        position = json.loads(file.read(_LONGEST))
    return int(position["1"]["rec"]["1"]["i64"]), int(position["2"]["i64"])
