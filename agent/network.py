"""Say in plain words which step of reaching a server failed."""

import os
import re
import socket
import ssl

from agent.model import SinkError
from agent.trouble import describe

_OPENSSL_DECORATION = re.compile(r"^\[\w+(: \w+)?\] | \(_ssl\.c:\d+\)$")
_TLS_HINTS = {
    "CERTIFICATE_VERIFY_FAILED": "check ca_file and the server's name",
    "WRONG_VERSION_NUMBER": "the server does not seem to speak TLS on this port",
    "RECORD_LAYER_FAILURE": "the server does not seem to speak TLS on this port",
    "TLSV13_ALERT_CERTIFICATE_REQUIRED": "the server wants a cert_file",
    "TLSV1_ALERT_UNKNOWN_CA": "the server does not trust our cert_file",
}


def describe_network(error: BaseException) -> str:
    """Client libraries wrap the system's error, so this goes by the innermost one."""
    error = _innermost(error)
    if isinstance(error, socket.gaierror):
        return f"DNS lookup failed: {describe(error)}"
    if isinstance(error, ssl.SSLError):
        text = _OPENSSL_DECORATION.sub("", describe(error)).rstrip(".")
        hint = _TLS_HINTS.get(getattr(error, "reason", ""))
        return f"TLS failed: {text}; {hint}" if hint else f"TLS failed: {text}"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)  # asyncio's own text is "Connect call failed"
    return describe(error)


def describe_silence(seconds: float) -> str:
    return f"timed out: no answer in {seconds:g}s"


def _innermost(error: BaseException) -> BaseException:
    found = error
    while error.__cause__:
        error = error.__cause__
        if isinstance(error, OSError):
            found = error
    return found


def tls_context(
    ca_file: str | None, cert_file: str | None, key_file: str | None, password: str | None = None
) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise SinkError(f"ca_file {ca_file}: {describe(error)}") from None
    if cert_file:
        try:
            # Without a password, OpenSSL would prompt for that of an encrypted key.
            context.load_cert_chain(cert_file, key_file, password or "")
        except OSError as error:
            raise SinkError(f"cert_file {cert_file} or its key: {describe(error)}") from None
    return context
