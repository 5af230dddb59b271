"""A JSON Schema of the configuration, for editors. `make schema` writes it to etc/."""

import json
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from agent.config.convert import field_types
from agent.config.schema import Config, PluginConfig
from agent.config.sections import Section
from agent.config.values import Extensible, Routes

Schema = dict[str, Any]

_TEXT: Schema = {"type": ["string", "number", "boolean"]}  # the loader reads any of them as typed
_FROM_ENVIRONMENT: Schema = {"type": "string", "pattern": r"\$\{"}
_SIMPLE = {bool: "boolean", int: "integer", float: "number"}


def json_schema() -> Schema:
    definitions: dict[str, Schema] = {}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **_of(Config, definitions),
        "definitions": definitions,
    }


def _of(kind: Any, definitions: dict[str, Schema]) -> Schema:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind == Routes:
        return {"type": ["string", "array", "object"]}
    if kind is Any:
        return {}
    if origin in (Union, UnionType):
        return {
            "anyOf": [{"type": "null"} if each is NoneType else _of(each, definitions) for each in arguments]
        }
    if origin is tuple:
        item = _of(arguments[0], definitions)
        return {"anyOf": [{"type": "array", "items": item}, item]}
    if origin is dict:
        return {"type": "object", "additionalProperties": _of(arguments[1], definitions)}
    if origin is Literal:
        return {"anyOf": [{"enum": list(arguments)}, _FROM_ENVIRONMENT]}
    if origin is Annotated and isinstance(note := kind.__metadata__[0], Extensible):
        return {"type": "string", "examples": list(note.choices)}
    if kind in _SIMPLE:
        return {"anyOf": [{"type": _SIMPLE[kind]}, _FROM_ENVIRONMENT]}
    if isinstance(kind, type) and issubclass(kind, Section):
        definitions[kind.__name__] = _section(kind, definitions)
        reference = {"$ref": f"#/definitions/{kind.__name__}"}
        return {"anyOf": [reference, _TEXT]} if kind.shorthand else {"allOf": [reference]}
    return _TEXT


def _section(kind: type[Section], definitions: dict[str, Schema]) -> Schema:
    if kind is PluginConfig:  # its keys are the plug-in's own
        return {"type": "object", "required": ["type"], "properties": {"type": {"pattern": ":|^plugin$"}}}
    properties = {name: _of(field, definitions) for name, field in field_types(kind).items()}
    required = [field.name for field in msgspec.structs.fields(kind) if field.required]
    if tag := kind.__struct_config__.tag:
        properties, required = {"type": {"const": tag}} | properties, ["type", *required]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1))
