"""Read a YAML file into dicts, lists and scalars that remember where they were written."""

from typing import Any, Self

import yaml

from agent.model import ConfigError
from agent.trouble import describe

MAX_FILE_BYTES = 4 << 20
MAX_NODES = 200_000  # with aliases expanded
MAX_DEPTH = 50

_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
_JSON_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool")}


class Scalar(str):
    """A value as it was typed. The schema decides its type, so `no` and `010` can stay text."""

    place: str
    is_literal: bool  # YAML would take it for a number or a boolean

    @classmethod
    def at(cls, text: str, place: str, is_literal: bool = False) -> Self:
        scalar = cls(text)
        scalar.place, scalar.is_literal = place, is_literal
        return scalar


def read_limited(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {describe(error)}") from None
    if len(content) > MAX_FILE_BYTES:
        raise ConfigError(f"{path}: larger than the {MAX_FILE_BYTES >> 20} MiB that a configuration may be")
    return content


def read_yaml(path: str) -> Any:
    try:
        root = yaml.compose(read_limited(path), yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise ConfigError(f"{path}:{line}: {problem}{_hint(problem)}") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"{path}: at byte {error.position}: {error.reason}; save it as UTF-8") from None
    except RecursionError:
        raise ConfigError(f"{path}: nested deeper than {MAX_DEPTH} levels") from None
    return None if root is None else _Unfolder(path).unfold(root, 0)


def _hint(problem: str) -> str:
    if "escape" in problem:
        return " (put regexes in single quotes)"
    if r"'\t'" in problem:
        return " (indent with spaces, not tabs)"
    if "alias" in problem:
        return " (quote a value that starts with *)"
    if "flow" in problem:
        return " (inside [...] or {...}, quote a value that holds ${...}, a comma or a bracket)"
    return ""


class _Unfolder:
    def __init__(self, path: str) -> None:
        self._path = path
        self._nodes = 0

    def unfold(self, node: yaml.Node, depth: int) -> Any:
        place = f"{self._path}:{node.start_mark.line + 1}"
        self._nodes += 1
        if depth > MAX_DEPTH or self._nodes > MAX_NODES:
            raise ConfigError(f"{place}: more than {MAX_DEPTH} levels or {MAX_NODES} values")
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag == _NULL else Scalar.at(node.value, place, node.tag in _JSON_TAGS)
        if isinstance(node, yaml.SequenceNode):
            return [self.unfold(item, depth + 1) for item in node.value]
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key_place = f"{self._path}:{key_node.start_mark.line + 1}"
            if not isinstance(key_node, yaml.ScalarNode):
                raise ConfigError(f"{key_place}: a key must be plain text")
            key, value = Scalar.at(key_node.value, key_place), self.unfold(value_node, depth + 1)
            if key_node.tag == _MERGE:
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, dict):
                        raise ConfigError(f"{key_place}: << needs a mapping")
                    merged = base | merged
            elif key in own:
                raise ConfigError(f"{key_place}: key '{key}' is repeated")
            else:
                own[key] = value
        return merged | own
