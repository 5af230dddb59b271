"""A user's filter, partitioner or statistic. Whatever goes wrong in it is told in one line."""

import traceback
from collections.abc import Callable
from decimal import Decimal
from math import isfinite
from numbers import Real
from typing import Any

from agent.archive.stats.filters import Filter, one_by_one
from agent.archive.stats.job import Number, Step
from agent.archive.stats.statistics import Statistic
from agent.model import ConfigError, RunError
from agent.plugins import load_plugin


def user_filter(step: Step) -> Filter:
    own = _instance(step, "keys", "test")
    return one_by_one(_guarded(step, lambda *values: bool(own.test(*values))), *own.keys)


class UserPartitioner:
    def __init__(self, step: Step) -> None:
        own = _instance(step, "ids")
        self._ids = _guarded(step, lambda value: list(map(str, own.ids(value))), ValueError)

    def ids(self, value: str) -> Any:
        return self._ids(value)


def user_statistic(step: Step) -> Statistic:
    own = _instance(step, "key", "read", "start", "add", "merge", "result")
    statistic = Statistic(own.key)
    vars(statistic).update(
        {name: _guarded(step, getattr(own, name)) for name in ("start", "add", "merge")},
        read=_guarded(step, own.read, ValueError),
        result=_guarded(step, lambda state: _number(own.result(state))),
    )
    return statistic


def _instance(step: Step, *members: str) -> Any:
    factory = load_plugin("stats", step.kind)
    try:
        own = factory(*step.arguments)
    except Exception as error:
        raise ConfigError(f"{step.name}: {step.kind}: {_describe(error)}") from None
    if missing := [member for member in members if not hasattr(own, member)]:
        raise ConfigError(f"{step.name}: {step.kind} lacks {', '.join(missing)}")
    return own


def _guarded(step: Step, call: Callable[..., Any], *expected: type[Exception]) -> Callable[..., Any]:
    def guarded(*arguments: Any) -> Any:
        try:
            return call(*arguments)
        except expected:
            raise
        except Exception as error:
            raise RunError(f"{step.kind} failed: {_describe(error)}") from None

    return guarded


def _describe(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "" if frame.filename == __file__ else f" ({frame.filename}, line {frame.lineno})"
    return f"{type(error).__name__}: {error}{place}"


def _number(result: Any) -> Number | None:
    if result is None or type(result) is int:
        return result
    if not (isinstance(result, Real | Decimal) and isfinite(result)):
        raise TypeError(f"its result is {result!r:.60}, not a number")
    return float(result)
