"""Write a configuration as YAML that loads to the same one."""

import re
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import msgspec
import yaml

from agent.config.convert import field_types, verbatim
from agent.config.schema import Config
from agent.config.sections import Section
from agent.config.values import Duration, Interval, Routes, Secret

_ONE_VARIABLE = re.compile(r"\$\{\w+\}")

Keys = tuple[str, ...]


class Exported(NamedTuple):
    text: str
    secrets: dict[str, str]  # for each variable that stands for a secret, the key that held it


def export_config(config: Config) -> Exported:
    writer = _Writer(config)
    data = writer.section(config, ())
    return Exported(yaml.safe_dump(data, sort_keys=False, width=1 << 30), writer.secrets)


class _Writer:
    def __init__(self, config: Config) -> None:
        self._sinks = config.sinks
        self.secrets: dict[str, str] = {}

    def section(self, section: Section, keys: Keys) -> dict[str, Any]:
        settings, types = section.__struct_config__, field_types(type(section))
        data = {settings.tag_field: settings.tag} if settings.tag_field else {}
        for field in msgspec.structs.fields(section):
            value = getattr(section, field.name)
            default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
            if value != default:
                data[field.name] = self._value(_required(types[field.name]), value, (*keys, field.name))
        return data

    def _value(self, kind: Any, value: Any, keys: Keys) -> Any:
        if value is None:
            return None
        if isinstance(value, Section):
            return self.section(value, keys)
        if kind == Routes:
            return self._routes(value, keys)
        if kind == Secret:
            return self._variable(keys)
        if kind in (Duration, Interval):
            return f"{Decimal(repr(value)).normalize():f}s"
        if isinstance(value, dict):
            inner = Any if kind is Any else get_args(kind)[1]
            return {str(key): self._value(inner, item, (*keys, key)) for key, item in value.items()}
        if isinstance(value, tuple | list):
            return [self._value(Any if kind is Any else get_args(kind)[0], item, keys) for item in value]
        if not isinstance(value, str):
            return value
        if get_origin(kind) is Annotated and not kind.__metadata__[0].environment:
            return str(value)
        return verbatim(str(value))

    def _routes(self, routes: dict[str, dict[str, Any]], keys: Keys) -> Any:
        if not any(routes.values()):
            return list(map(str, routes))
        data: dict[str, Any] = {}
        for name, overrides in routes.items():
            types = field_types(type(self._sinks[name]))
            data[str(name)] = {
                str(key): self._override(value, _required(types[key]) == Secret, (*keys, name, key))
                for key, value in overrides.items()
            }
        return data

    def _override(self, value: Any, is_secret: bool, keys: Keys) -> Any:
        """Overrides are kept as they were typed, with the environment still unread."""
        if isinstance(value, dict):
            return {str(key): self._override(item, is_secret, (*keys, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._override(item, is_secret, keys) for item in value]
        if not isinstance(value, str):
            return value
        if is_secret and not _ONE_VARIABLE.fullmatch(value):
            return self._variable(keys)
        return str(value)

    def _variable(self, keys: Keys) -> str:
        words = [key for key in keys if key not in ("sinks", "streams", "chunkers")]
        name = re.sub(r"[^A-Z0-9]+", "_", "_".join(["tailrace", *words]).upper())
        if name in self.secrets:
            name += f"_{len(self.secrets)}"
        self.secrets[name] = ".".join(keys)
        return f"${{{name}}}"


def _required(kind: Any) -> Any:
    """X, for X | None."""
    if get_origin(kind) in (Union, UnionType):
        return next(option for option in get_args(kind) if option is not NoneType)
    return kind
