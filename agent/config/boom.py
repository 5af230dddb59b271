"""Settings of the Boom sink."""

import re
from typing import Annotated, Any

from agent.config.sections import Encoding, MiB, SinkSection
from agent.config.values import Interval, Parsed, Path, Size, Zone


def _name(text: str) -> str:
    # Searches pass over names that start with _ or a dot, or end in .tmp.
    if not re.fullmatch(r"[^\W_][\w.@+=-]{0,199}", text) or text.endswith(".tmp"):
        raise ValueError(
            f"{text!r} cannot name a directory of the archive: "
            "use letters, digits and _.@+=-, with a letter or digit first and no .tmp last"
        )
    return text


Name = Annotated[str, Parsed(_name)]
Names = Annotated[str, Parsed(lambda text: "/".join(map(_name, text.split("/"))))]


class BoomConfig(SinkSection, kw_only=True, tag="boom"):
    root: Path
    dc: Name = "1"
    service: Names = "default"
    component: Name = "default"
    zone: Zone = "local"
    roll_size: Size = 128 * MiB
    roll_age: Interval = 300.0
    storage_options: dict[str, Any] = {}

    def encoding_for(self, default: Encoding) -> Encoding:
        return "raw"


def local_path(root: str) -> str | None:
    """None if only fsspec can reach it."""
    path = root.removeprefix("file://")
    return None if "://" in path else path
