"""The addresses through which a cluster is found: `brokers`, and a serverset file."""

import logging
import time

from agent.config.document import read_limited
from agent.config.kafka import KafkaConfig
from agent.config.values import address, split_address
from agent.model import ConfigError, SinkError

log = logging.getLogger(__name__)

REREAD_SECONDS = 10.0


class Seeds:
    def __init__(self, config: KafkaConfig) -> None:
        self._fixed = self.addresses = frozenset(map(split_address, config.brokers))
        self._path = config.brokers_file
        self._read_at = 0.0
        self._trouble = ""

    def refresh(self) -> bool:
        """Whether the addresses have changed. A file that has gone bad leaves them as they were."""
        if not self._path or (self.addresses and time.monotonic() < self._read_at):
            return False
        self._read_at = time.monotonic() + REREAD_SECONDS
        try:
            found = self._fixed | _read_serverset(self._path)
        except ConfigError as error:
            if not self.addresses:
                raise SinkError(f"brokers_file {error}") from None
            if str(error) != self._trouble:
                log.warning("brokers_file %s; keeping the brokers already known", error)
            self._trouble = str(error)
            return False
        before, self.addresses, self._trouble = self.addresses, found, ""
        return found != before


def _read_serverset(path: str) -> set[tuple[str, int]]:
    parse = address(9092).parse
    found = set()
    for number, line in enumerate(read_limited(path).decode(errors="replace").splitlines(), 1):
        if line.strip():
            try:
                found.add(split_address(parse(line)))
            except ValueError:
                raise ConfigError(f"{path}:{number}: is not HOST:PORT") from None
    if not found:
        raise ConfigError(f"{path}: lists no broker")
    return found
