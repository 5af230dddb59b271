"""Which files a stream asks for."""

import os
from collections.abc import Callable, Sequence
from functools import lru_cache

import pcre2

from agent.config.schema import STANDARD_STREAM, StreamConfig
from agent.formats.patterns import BATCH_STEPS, compile_limited
from agent.sources.files.globs import Glob

Fence = Callable[[str, str], bool]  # whether a name may lead to a real path


class Selection:
    """An exclusion without a slash applies to the file's name."""

    def __init__(self, paths: Sequence[str], exclude: Sequence[str], name_regex: str | None = None) -> None:
        self.globs = [Glob(path) for path in paths if path != STANDARD_STREAM]
        self.exclusions = [Glob(pattern if "/" in pattern else f"/**/{pattern}") for pattern in exclude]
        self.name_regex = name_regex
        self.owns_prefixed = False  # every file whose name begins with a log's is a generation of it
        self.fence: Fence | None = None
        self.leaves_out: Callable[[str], bool] | None = None

    @classmethod
    def of(cls, config: StreamConfig, paths: Sequence[str] | None = None) -> "Selection":
        selection = cls(paths or config.paths, config.exclude, config.name_regex)
        selection.owns_prefixed = config.generations == "prefix"
        if config.kubernetes:
            from agent.sources.kubernetes.layout import Layout

            selection.fence = Layout(config.kubernetes).allows
        return selection

    def admits_name(self, name: str) -> bool:
        return self.name_regex is None or name_groups(self.name_regex, name) is not None

    def excludes(self, path: str) -> bool:
        return bool(self.leaves_out and self.leaves_out(path)) or any(
            glob.matches(path) for glob in self.exclusions
        )

    def takes(self, path: str) -> bool:
        is_matched = any(glob.matches(path) for glob in self.globs) and self.admits_name(
            os.path.basename(path)
        )
        return is_matched and not self.excludes(path)


@lru_cache(maxsize=1 << 15)
def name_groups(regex: str, name: str) -> dict[str, str] | None:
    """By number and by name, if the regex matches all of the name."""
    compiled = _compiled(regex)
    try:
        match = compiled.fullmatch(os.fsencode(name).decode(errors="replace"))
    except pcre2.LibraryError:
        return None
    return match and {
        str(key): match[key] or "" for key in [*range(compiled.groups + 1), *compiled.groupindex]
    }


_compiled = lru_cache(maxsize=1024)(lambda regex: compile_limited(regex, BATCH_STEPS))
