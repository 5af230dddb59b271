"""Read the job.properties of CoAnSys's statistics generator."""

import re
from difflib import get_close_matches

from msgspec import Struct

from agent.archive.stats.job import Job, Step
from agent.archive.storage import Entry, expand, remote_errors, without_secrets
from agent.config.document import MAX_FILE_BYTES
from agent.config.properties import Property, interpolate, read_java_properties
from agent.model import ConfigError
from agent.trouble import describe

_PHASES = "filteredInput", "allStatistics", "aggregatedStatistics"
_DEFAULTS = {
    "partitions_names": "key0;key1",
    "statistics_names": "COUNT",
    "group_keys": "key0",
    "sort_stat": "COUNT",
    "sort_order": "DESC",
    "limit": "3",
    "filter_input_data": "true",
    "aggregate_statistics": "true",
}
_FAMILIES = "input_filter", "partitions", "statistics"
_KEYS = {
    *(f"{family}_{part}" for family in _FAMILIES for part in ("names", "classes", "classes_args")),
    *("input_filter_formula", "user_operations", "user_operations_classes", "unfilteredInput"),
    *_PHASES,
    *_DEFAULTS,
}
_WIKI_SPELLINGS = {
    "partition_names": "partitions_names",
    "partition_classes": "partitions_classes",
    "partition_classes_args": "partitions_classes_args",
    "user_operation_classes": "user_operations_classes",
}
_BEYOND_ASCII = re.compile(r"\\\\|\\?([^\0-\x7f])")


class JobFile(Struct, frozen=True):
    job: Job
    input: str | None
    outputs: dict[str, str]  # the directory of each phase that has one and runs, by its key


def load_job(path: str) -> JobFile:
    """From a path or URL. Raises ConfigError."""
    settings = _Settings(_read(path))
    filters, aggregates = (
        settings.choice(key, "true", "false") == "true"
        for key in ("filter_input_data", "aggregate_statistics")
    )
    steps = settings.steps("input_filter", "") if filters else ()
    job = Job(
        filters=steps,
        formula=settings.text("input_filter_formula") if filters else "",
        partitions=settings.steps("partitions", "EQUALS"),
        statistics=settings.steps("statistics", "COUNT"),
        group_keys=tuple(settings.items("group_keys")) if aggregates else (),
        sort_stat=settings.text("sort_stat") if aggregates else None,
        descending=settings.choice("sort_order", "ASC", "DESC") == "DESC",
        limit=settings.number("limit") if aggregates else None,
    )
    if not job.statistics:
        raise settings.error("statistics_names", "names no statistic")
    runs = zip(_PHASES, (filters, True, aggregates))
    outputs = {key: place for key, is_run in runs if is_run and (place := settings.text(key))}
    source = settings.text("unfilteredInput") or (None if filters else settings.text("filteredInput"))
    return JobFile(job, source or None, outputs)


class _Settings:
    def __init__(self, found: dict[str, Property]) -> None:
        for other, key in _WIKI_SPELLINGS.items():
            if other in found and found.setdefault(key, found[other]).values != found[other].values:
                raise ConfigError(f"{found[other].place}: {other} contradicts {key}; keep one of them")
        # Unknown keys are Oozie's or the user's own, but a misspelt one would leave a default in force.
        written = "".join(each.values[0] for each in found.values())
        unset = {key.lower(): key for key in _KEYS - found.keys()}
        for key in sorted(found.keys() - _KEYS - _WIKI_SPELLINGS.keys()):
            if (close := get_close_matches(key.lower(), unset, 1, 0.9)) and f"${{{key}}}" not in written:
                raise ConfigError(f"{found[key].place}: unknown key {key!r}; did you mean {unset[close[0]]}?")
        self._found = {key: Property((value,), "the defaults") for key, value in _DEFAULTS.items()} | found

    def error(self, key: str, reason: str) -> ConfigError:
        return ConfigError(f"{self._found[key].place}: {key} {reason}")

    def exact(self, key: str) -> str:
        each = self._found.get(key)
        return interpolate(each.values[0], self._found, each.place) if each else ""

    def text(self, key: str) -> str:
        return self.exact(key).strip()

    def choice(self, key: str, *allowed: str) -> str:
        if (text := self.text(key)) not in allowed:
            raise self.error(key, f"is {' or '.join(allowed)}, not {text[:40]!r}")
        return text

    def number(self, key: str) -> int:
        if not re.fullmatch("[0-9]{1,10}", text := self.text(key)) or int(text) >> 31:
            raise self.error(key, f"is a whole number from 0 to {2**31 - 1}, not {text[:40]!r}")
        return int(text)

    def items(self, key: str) -> list[str]:
        items = [item.strip() for item in _split(self.text(key), ";")]
        if "" in items:
            raise self.error(key, "has an empty item")
        return items

    def steps(self, family: str, default_kind: str) -> tuple[Step, ...]:
        names = self.items(names_key := f"{family}_names")
        kinds = self.items(kinds_key := f"{family}_classes") or [default_kind] * len(names)
        if "" in kinds:
            raise self.error(names_key, f"needs {kinds_key}")
        self._check_count(kinds_key, kinds, names_key, names)
        arguments = self._arguments(f"{family}_classes_args", names_key, names)
        return tuple(map(Step, names, self._classes(kinds, names_key), arguments))

    def _arguments(self, key: str, names_key: str, names: list[str]) -> list[tuple[str, ...]]:
        if not self.text(key).strip(";"):
            return [()] * len(names)
        if (text := self.exact(key)).endswith((" ", "\t")):
            raise self.error(key, "ends in a blank; remove it, or put ';' after it if it is meant")
        lists = text.split(";")
        while len(lists) > len(names) and not lists[-1]:
            lists.pop()
        self._check_count(key, lists, names_key, names)
        return [tuple(_split(each, "#")) for each in lists]

    def _classes(self, kinds: list[str], names_key: str) -> list[str]:
        labels, classes = self.items("user_operations"), self.items("user_operations_classes")
        if len(labels) != len(classes):
            key = "user_operations" if labels else "user_operations_classes"
            raise self.error(key, "needs one class in user_operations_classes for each of user_operations")
        own = dict(zip(labels, classes))
        kinds = [own.get(kind, kind) for kind in kinds]
        if java := next((kind for kind in kinds if "." in kind and ":" not in kind), None):
            raise self.error(names_key, f"uses the Java class {java[:100]!r}; give a Python module:Class")
        return kinds

    def _check_count(self, key: str, items: list[str], names_key: str, names: list[str]) -> None:
        if len(items) != len(names):
            raise self.error(
                key, f"has {len(items)} items separated by ';', and {names_key} has {len(names)}"
            )


def _split(text: str, separator: str) -> list[str]:
    """As Java does, without empty items at the end."""
    return kept.split(separator) if (kept := text.rstrip(separator)) else []


def _read(path: str) -> dict[str, Property]:
    label = without_secrets(path)
    try:
        entries = expand(path) if "://" in path else [Entry(path, False, -1)]
        if len(entries) != 1:
            raise ConfigError(f"{label}: names {len(entries)} files, and a job is one")
        with remote_errors(entries[0].url), entries[0].open() as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ConfigError(f"{label}: larger than the {MAX_FILE_BYTES >> 20} MiB that a job may be")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{label}: {describe(error)}") from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"{label}: byte {error.start} is not UTF-8; save the file as UTF-8") from None
    found = read_java_properties(label, _BEYOND_ASCII.sub(_escape, text).encode())  # it takes Java's encoding
    return {str(key): Property((str(value),), value.place) for key, value in found.items()}


def _escape(match: re.Match[str]) -> str:
    return "\\u" + match[1].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u") if match[1] else match[0]
