"""Settings of the Beanstalk source and sink."""

import re
from typing import Annotated

from agent.config.sections import EncodedSinkSection, Section
from agent.config.values import Duration, Interval, Parsed, address

_LARGEST_NUMBER = 2**32 - 1


def _tube(text: str) -> str:
    if not re.fullmatch(r"(?!-)[A-Za-z0-9+/;.$_()-]{1,200}", text):
        raise ValueError(
            f"{text!r} is not a tube name: use up to 200 letters, digits and +/;.$_()-, and no - first"
        )
    return text


Server = Annotated[str, address(11300)]
Tube = Annotated[str, Parsed(_tube)]


class BeanstalkSourceConfig(Section, kw_only=True):
    server: Server = "localhost:11300"
    tube: Tube = "syslog"
    request_timeout: Interval = 10.0


class BeanstalkConfig(EncodedSinkSection, kw_only=True, tag="beanstalk"):
    server: Server = "localhost:11300"
    tube: Tube = "syslog"
    priority: int = 1024
    delay: Duration = 0.0
    ttr: Interval = 60.0
    request_timeout: Interval = 10.0

    def __post_init__(self) -> None:
        for name, value in ("priority", self.priority), ("delay", self.delay), ("ttr", self.ttr):
            if not 0 <= value <= _LARGEST_NUMBER:
                raise ValueError(f"{name} must be from 0 to {_LARGEST_NUMBER}")
            if value % 1:
                raise ValueError(f"{name} must be a whole number of seconds")
