"""The job that the flags of `stats` stand for."""

import re
from collections.abc import Sequence

from agent.archive.stats.filters import FILTERS
from agent.archive.stats.formula import FormulaError, as_text, parse_with
from agent.archive.stats.job import Job, Step
from agent.archive.stats.partitioners import PARTITIONERS
from agent.archive.stats.statistics import STATISTICS
from agent.model import ConfigError

_CONDITION = re.compile(r"""([^\s()=!~<>"']+)(?:\s*(!=|<=|>=|==?|[~<>])\s*)?""")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_CALL = re.compile(r"([\w.]+:[\w.]+|[A-Z]+FILTER)\(([^()]*)\)")
_CLASS = re.compile(r"([\w.]+:[\w.]+)\((.*)\)", re.DOTALL)
_KINDS = {"=": "EQFILTER", "==": "EQFILTER", "!=": "NEQFILTER", "~": "REGEXFILTER"}
_PARTITIONER_NAMES = {"FIRST": "FIRSTCHARS", "LAST": "LASTCHARS", "DAYS": "DATERANGES"}


def job_from_flags(
    where: str,
    by: Sequence[str],
    statistics: Sequence[str],
    per: Sequence[str],
    sort: str | None,
    ascending: bool,
    top: int | None,
    zone: str,
) -> Job:
    filters, formula = parse_where(where)
    partitions = tuple(_partition(text, zone) for text in [*per, *by])
    names = [step.name for step in partitions]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ConfigError(f"--by and --per can name {repeated[0]!r} only once")
    steps = tuple(map(_statistic, dict.fromkeys(statistics or ["count"])))
    is_series = any(step.kind == "TIME" for step in partitions[len(per) :]) and top is None and not ascending
    sort = sort or (None if is_series else steps[0].name)
    return Job(filters, formula, partitions, steps, tuple(names[: len(per)]), sort, not ascending, top)


def parse_where(where: str) -> tuple[tuple[Step, ...], str]:
    """Its conditions as named filters, and the formula over those names."""
    filters: list[Step] = []

    def read(text: str, at: int) -> tuple[str, int]:
        kind, arguments, end = _condition(text, at)
        try:
            if kind in FILTERS:
                FILTERS[kind](*arguments)
        except (TypeError, ValueError) as error:
            raise FormulaError(str(error), text, at) from None
        filters.append(Step(f"condition{len(filters) + 1}", kind, arguments))
        return filters[-1].name, end

    formula = as_text(parse_with(where, read))
    return tuple(filters), formula


def _condition(text: str, at: int) -> tuple[str, tuple[str, ...], int]:
    if call := _CALL.match(text, at):
        return call[1], _split(call[2]), call.end()
    if not (found := _CONDITION.match(text, at)):
        raise FormulaError("expected a field", text, at)
    key, sign = found.groups()
    if not sign:
        return "NONEMPTYFILTER", (key,), found.end()
    value, end = _value(text, found.end())
    return (_KINDS[sign], (key, value), end) if sign in _KINDS else ("COMPAREFILTER", (key, sign, value), end)


def _value(text: str, start: int) -> tuple[str, int]:
    """Without quotes it ends at a space, or at a bracket that it did not open."""
    if quoted := _QUOTED.match(text, start):
        return quoted[1] or quoted[2] or "", quoted.end()
    if text.startswith(('"', "'"), start):
        raise FormulaError("the quote is not closed", text, start)
    end, depth = start, 0
    while end < len(text) and not text[end].isspace() and (depth or text[end] != ")"):
        depth += (text[end] == "(") - (text[end] == ")")
        end += 2 if text[end] == "\\" else 1
    if end == start:
        raise FormulaError("expected a value", text, start)
    return text[start:end], min(end, len(text))


def _partition(text: str, zone: str) -> Step:
    """`KEY`, `KEY:KIND:ARGUMENTS` or `KEY:module:Class(ARGUMENTS)`."""
    key, _, rest = text.partition(":")
    if not key:
        raise ConfigError(f"{text!r} names no field to partition by")
    if not rest.startswith("regex:") and (call := _CLASS.fullmatch(rest)):
        return Step(key, call[1], _split(call[2]))
    word, _, argument = rest.partition(":")
    kind = _PARTITIONER_NAMES.get(word.upper(), word.upper() or "EQUALS")
    if word[:1].isdigit() or kind == "TIME":
        return Step(key, "TIME", (argument if kind == "TIME" else rest, zone))
    if kind not in PARTITIONERS:
        return Step(key, rest)
    if kind == "DATERANGES":
        return Step(key, kind, (f"timezone={zone}", *_split(argument)))
    return Step(key, kind, (argument,) if argument else ())


def _statistic(text: str) -> Step:
    """`count`, `KIND:KEY` or `module:Class(ARGUMENTS)`."""
    if call := _CLASS.fullmatch(text):
        return Step(text, call[1], _split(call[2]))
    word, _, key = text.partition(":")
    if key and (percent := re.fullmatch(r"p([0-9.]+)", word)):
        return Step(text, "PERCENTILE", (key, percent[1]))
    if word.upper() not in STATISTICS.keys() - {"PERCENTILE"} or bool(key) == (word.upper() == "COUNT"):
        forms = "count, or sum, min, max, mean, distinct or p95 with a field, as in sum:bytes"
        raise ConfigError(f"--stat {text}: expected {forms}; or module:Class(ARGUMENTS)")
    return Step(text, word.upper(), (key,) if key else ())


def _split(arguments: str) -> tuple[str, ...]:
    return tuple(argument.strip() for argument in arguments.split(",")) if arguments else ()
