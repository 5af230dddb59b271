"""The kinds of single value in a configuration. Each annotation checks and converts its text."""

import codecs
import math
import os
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from agent.config.units import parse_duration, parse_size
from agent.plugins import installed


class Parsed:
    """Marks a type whose text goes through `parse`, which raises ValueError for a bad one."""

    def __init__(self, parse: Callable[[str], Any], *, environment: bool = True) -> None:
        self.parse = parse
        self.environment = environment  # whether ${NAME} is read


class Extensible(Parsed):
    """One of the built-in `choices`, or a plug-in of that `kind`."""

    def __init__(self, kind: str, *choices: str) -> None:
        super().__init__(self._choose)
        self.kind, self.choices = kind, choices

    def _choose(self, text: str) -> str:
        if text.strip().lower() in self.choices:
            return text.strip().lower()
        if ":" in text or text in (known := installed(self.kind)):
            return text
        raise ValueError(f"'{text}' is not allowed; {suggest(text, [*self.choices, *known])}")


def suggest(word: str, known: Iterable[str]) -> str:
    import difflib

    choices = list(known)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.5)
    return f"did you mean '{nearest[0]}'?" if nearest else f"known: {', '.join(choices) or 'none'}"


class SecretText(str):
    def __repr__(self) -> str:
        return "<secret>"


def _zone(text: str) -> str:
    from zoneinfo import ZoneInfo

    if text.lower() == "local":
        return "local"
    if re.fullmatch(r"UTC|GMT|Z|[+-](0[0-9]|1[0-8]):?[0-5][0-9]", text.upper()):
        return text.upper()
    try:
        return ZoneInfo(text).key
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f"{text!r} is not a zone; use a name such as Europe/London, +02:00, UTC or local"
        ) from None


def _number(text: str, unit: str, example: str) -> float:
    try:
        if math.isfinite(number := float(text.removesuffix(unit))):
            return number
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a number such as {example}")


def _fraction(text: str) -> float:
    share = _number(text, "%", "0.1 or 10%") / (100 if text.endswith("%") else 1)
    if not 0 <= share <= 1:
        raise ValueError("must be from 0 to 1, or a percentage")
    return share


def _positive(parse: Callable[[str], float]) -> Parsed:
    def checked(text: str) -> float:
        if (value := parse(text)) > 0:
            return value
        raise ValueError("must be more than 0")

    return Parsed(checked)


def _path(text: str) -> str:
    if not text or "\0" in text:
        raise ValueError("must be a path")
    return os.path.expanduser(text)


def _charset(text: str) -> str:
    try:
        "".encode(text)
        return codecs.lookup(text).name
    except LookupError:
        raise ValueError(f"unknown charset {text!r}") from None


def _topic(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", text) or text in (".", ".."):
        raise ValueError(f"{text!r} is not a Kafka topic name: use letters, digits, '.', '_' and '-'")
    return text


def split_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    return host.strip("[]"), int(port)


def address(default_port: int) -> Parsed:
    def parse(text: str) -> str:
        if "@" in text:  # not shown, since it may hold a password
            raise ValueError("must be HOST:PORT, without a login")
        match = re.fullmatch(r"(?![0-9]+\Z)([\w.-]+|\[[0-9a-fA-F:.]+\])(?::([0-9]{1,5}))?/?", text.strip())
        if not match or int(match[2] or 0) > 65535:
            advice = "; leave out the scheme" if "://" in text else "; give several as a list" * ("," in text)
            raise ValueError(f"{text!r} is not HOST:PORT{advice}")
        return f"{match[1]}:{match[2] or default_port}"

    return Parsed(parse)


Duration = Annotated[float, Parsed(parse_duration)]
Interval = Annotated[float, _positive(parse_duration)]
Size = Annotated[int, _positive(parse_size)]
Path = Annotated[str, Parsed(_path)]
Charset = Annotated[str, Parsed(_charset)]
Regex = Annotated[str, Parsed(str, environment=False)]
Topic = Annotated[str, Parsed(_topic)]
Broker = Annotated[str, address(9092)]
Secret = Annotated[str, Parsed(SecretText)]
Zone = Annotated[str, Parsed(_zone)]
Fraction = Annotated[float, Parsed(_fraction)]
Rate = Annotated[float, _positive(lambda text: _number(text, "/s", "100 or 100/s"))]
# Sinks by name, each with its overrides still unchecked. A list of names, or one, will do.
Routes = Annotated[dict[str, dict[str, Any]], "routes"]
# A port alone means loopback.
Listener = Annotated[
    str, Parsed(lambda text: address(2047).parse(re.sub(r"^:?(?=\d+$)", "127.0.0.1:", text)))
]
