"""Settings of the Beanstalk source and sink."""

from typing import Annotated

from agent.config.sections import EncodedSinkSection, Section
from agent.config.values import address

Server = Annotated[str, address(11300)]


class BeanstalkSourceConfig(Section, kw_only=True):
    server: Server = "localhost:11300"
    tube: str = "syslog"


class BeanstalkConfig(EncodedSinkSection, kw_only=True, tag="beanstalk"):
    server: Server = "localhost:11300"
    tube: str = "syslog"
