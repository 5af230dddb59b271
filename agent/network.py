"""Reaching a server: the TLS files, and plain words for the step that failed."""

import os
import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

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


class Tls:
    """A context that follows its files, since certificates are renewed while the agent runs."""

    def __init__(
        self, ca_file: str | None, cert_file: str | None, key_file: str | None, password: str | None = None
    ) -> None:
        self._files = ca_file, cert_file, key_file
        self._password = password or ""  # without one, OpenSSL would prompt for that of an encrypted key
        self._versions = self._file_versions()
        with _blaming(f"ca_file {ca_file}"):
            self.context = ssl.create_default_context(cafile=ca_file)
        self._load_identity()

    def refresh(self) -> None:
        """Take in files that have changed. An authority that was trusted stays so."""
        if (versions := self._file_versions()) == self._versions:
            return
        if ca_file := self._files[0]:
            with _blaming(f"ca_file {ca_file}"):
                self.context.load_verify_locations(ca_file)
        self._load_identity()
        self._versions = versions

    def _load_identity(self) -> None:
        _, cert_file, key_file = self._files
        if cert_file:
            with _blaming(f"cert_file {cert_file} or its key"):
                self.context.load_cert_chain(cert_file, key_file, self._password)

    def _file_versions(self) -> list[tuple[int, int]]:
        found = [os.stat(path) for path in self._files if path and os.path.exists(path)]
        return [(status.st_ino, status.st_ctime_ns) for status in found]


@contextmanager
def without_system_certificates() -> Iterator[None]:
    """Contexts made meanwhile skip the system's bundle, and so trust less."""
    before = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        yield
    finally:
        if before is None:
            del os.environ["SSL_CERT_FILE"]
        else:
            os.environ["SSL_CERT_FILE"] = before


@contextmanager
def _blaming(subject: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SinkError(f"{subject}: {describe(error)}") from None
