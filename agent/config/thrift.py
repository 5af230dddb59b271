"""Settings of the `thrift` format."""

from typing import Literal

from agent.config.sections import Section


class ThriftConfig(Section, kw_only=True):
    bad_checksum: Literal["dead_letter", "ship"] = "dead_letter"
