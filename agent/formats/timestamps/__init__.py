"""Every time that the product reads or writes as text."""

import time

from agent.formats.timestamps.parser import TimeParser

__all__ = ["TimeParser", "rfc3339"]


def rfc3339(epoch: float) -> str:
    second, millisecond = divmod(int(epoch * 1000), 1000)
    return time.strftime(f"%Y-%m-%dT%H:%M:%S.{millisecond:03}Z", time.gmtime(second))
