"""What a connection needs for TLS and SASL."""

import re
import ssl
from typing import Any

from agent.config.kafka import KafkaConfig, TlsConfig
from agent.model import SinkError
from agent.network import tls_context
from agent.trouble import describe

_MAX_TOKEN_BYTES = 1 << 16


class Security:
    """Reads its files only when a connection is made, and raises SinkError for one that it cannot use."""

    def __init__(self, config: KafkaConfig) -> None:
        self._tls = config.tls if config.uses_tls else None
        self._sasl = config.sasl
        self._context: ssl.SSLContext | None = None
        # A broker that wants more than it was given just hangs up.
        self.login_hint = "" if self._sasl else "; if it always does, it may want sasl"
        self.tls_hint = "; it may want a cert_file that it trusts" if self._tls else "; it may want tls"

    def link_options(self) -> dict[str, Any]:
        """Keyword arguments of aiokafka's connection."""
        if self._tls and not self._context:
            self._context = _tls_context(self._tls)
        protocol = "SSL" if self._tls else "PLAINTEXT"
        if not self._sasl:
            return {"security_protocol": protocol, "ssl_context": self._context}
        return {
            "security_protocol": f"SASL_{protocol}",
            "ssl_context": self._context,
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


def _tls_context(config: TlsConfig) -> ssl.SSLContext:
    context = tls_context(config.ca_file, config.cert_file, config.key_file, config.key_password)
    context.check_hostname = config.verify_hostname
    return context
