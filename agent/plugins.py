"""Find a user's class by `module:Class`, or by its name among a group of entry points."""

import importlib
from functools import reduce
from typing import Any

from agent.model import ConfigError


def installed(kind: str) -> list[str]:
    from importlib.metadata import entry_points

    return sorted(entry_points(group=f"tailrace.{kind}").names)


def load_plugin(kind: str, name: str) -> Any:
    """`kind` names the group: "sinks" for `tailrace.sinks`."""
    try:
        if ":" in name:
            module, _, attributes = name.partition(":")
            return reduce(getattr, attributes.split("."), importlib.import_module(module))
        from importlib.metadata import entry_points

        for entry in entry_points(group=f"tailrace.{kind}", name=name):
            return entry.load()
    except Exception as error:  # importing runs the user's code
        raise ConfigError(f"cannot load {name}: {type(error).__name__}: {error}") from None
    raise ConfigError(f"'{name}' is neither module:Class nor an entry point in tailrace.{kind}")


def make_plugin(kind: str, name: str, *arguments: Any, **options: Any) -> Any:
    factory = load_plugin(kind, name)
    try:
        return factory(*arguments, **options)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{name}: {error}") from None
