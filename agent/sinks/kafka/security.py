"""What a connection needs for TLS and SASL."""

import re
from ssl import SSLContext
from typing import Any

from agent.config.kafka import KafkaConfig
from agent.model import SinkError
from agent.network import Tls
from agent.trouble import describe

_MAX_TOKEN_BYTES = 1 << 16


class Security:
    """Reads its files only when a connection is made, and raises SinkError for one that it cannot use."""

    def __init__(self, config: KafkaConfig) -> None:
        self._tls = config.tls if config.uses_tls else None
        self._sasl = config.sasl
        self._files: Tls | None = None
        # A broker that wants more than it was given just hangs up.
        self.login_hint = "" if self._sasl else "; if it always does, it may want sasl"
        self.tls_hint = "; it may want a cert_file that it trusts" if self._tls else "; it may want tls"

    def link_options(self) -> dict[str, Any]:
        """Keyword arguments of aiokafka's connection."""
        context = self._tls_context()
        protocol = "SSL" if self._tls else "PLAINTEXT"
        if not self._sasl:
            return {"security_protocol": protocol, "ssl_context": context}
        return {
            "security_protocol": f"SASL_{protocol}",
            "ssl_context": context,
            "sasl_mechanism": self._sasl.mechanism.upper(),
            "sasl_plain_username": self._sasl.username,
            "sasl_plain_password": self._sasl.password,
        }

    def token(self) -> str:
        assert self._sasl
        token, source = self._sasl.token or "", "sasl.token"
        if path := self._sasl.token_file:
            source = f"token_file {path}"
            try:
                with open(path, encoding="latin-1") as file:
                    token = file.read(_MAX_TOKEN_BYTES + 1)
            except OSError as error:
                raise SinkError(f"{source}: {describe(error)}") from None
        if len(token) > _MAX_TOKEN_BYTES or not re.fullmatch(r"[!-~]+", token.strip()):
            raise SinkError(f"{source}: is not a token")
        return token.strip()

    def _tls_context(self) -> SSLContext | None:
        if not (tls := self._tls):
            return None
        self._files = self._files or Tls(tls.ca_file, tls.cert_file, tls.key_file, tls.key_password)
        self._files.refresh()
        self._files.context.check_hostname = tls.verify_hostname
        return self._files.context
