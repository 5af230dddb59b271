"""Settings of the Elasticsearch sink."""

import re
from typing import Annotated, Literal

from agent.config.sections import Encoding, SinkSection
from agent.config.values import Interval, Parsed, Path, Secret, Size

_URL = re.compile(r"(?:(https?)://)?([\w.-]+|\[[0-9a-fA-F:.]+\])(?::(\d{1,5}))?((?:/[\w.~%-]*)*)", re.ASCII)
_INDEX_PREFIX = re.compile(r"(?![-_+]|\.+$)[^\x00-\x20\x7f\\/*?\"<>|,#:]+")
_MAX_PREFIX_BYTES = 230  # a name may have 255, with its date


def _server(text: str) -> str:
    """The text is never shown, since a faulty URL may hold a password."""
    if "@" in text:
        raise ValueError("must not hold a login; use username and password")
    match = _URL.fullmatch(text.strip())
    if not match or not 0 < int(match[3] or 1) < 65536:
        raise ValueError("must be a URL such as http://localhost:9200; give several as a list")
    scheme, host, port, path = match.groups()
    port = port or {"http": 80, "https": 443, None: 9200}[scheme]
    return f"{scheme or 'http'}://{host}:{port}{path.rstrip('/')}"


Server = Annotated[str, Parsed(_server)]


class ElasticsearchConfig(SinkSection, kw_only=True, tag="elasticsearch"):
    servers: tuple[Server, ...]
    index_prefix: str = "logs"
    index_rotation: Literal["daily", "weekly", "monthly", "yearly", "none"] = "daily"
    index_style: Literal["standard", "logchunk"] = "standard"
    max_event_age: Interval = 3650 * 86400.0
    data_stream: bool = False
    add_timestamp: bool = True
    document_type: str | None = None
    username: str | None = None
    password: Secret | None = None
    api_key: Secret | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    verify_certificates: bool = True
    bulk_bytes: Size = 1 << 20
    bulk_records: int | None = None
    requests_in_flight: int = 2
    request_timeout: Interval = 30.0

    def __post_init__(self) -> None:
        if not self.servers:
            raise ValueError("servers is empty")
        for key in "bulk_records", "requests_in_flight":
            if (count := getattr(self, key)) is not None and count < 1:
                raise ValueError(f"{key} must be 1 or more")
        self._check_index()
        self._check_security()

    def _check_index(self) -> None:
        prefix = self.index_prefix
        if not _INDEX_PREFIX.fullmatch(prefix) or len(prefix.encode()) > _MAX_PREFIX_BYTES:
            raise ValueError(
                f"index_prefix {prefix!r} cannot name an index: use up to {_MAX_PREFIX_BYTES} letters, "
                "digits, '.', '_' and '-', starting with a letter or digit"
            )
        if prefix != prefix.lower() and self.index_style != "logchunk":
            raise ValueError(f"index_prefix {prefix!r} must be in lower case")
        if self.data_stream and not self.add_timestamp:
            raise ValueError("data_stream needs add_timestamp")

    def _check_security(self) -> None:
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password go together")
        if self.api_key is not None and self.username is not None:
            raise ValueError("give either api_key, or username and password")
        if self.api_key is not None and not re.fullmatch(r"[!-~]+", self.api_key):
            raise ValueError("api_key must be the encoded key, or ID:KEY, without spaces or line ends")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if (self.ca_file or self.cert_file) and any(url.startswith("http:") for url in self.servers):
            raise ValueError("ca_file and cert_file need servers that start with https://")

    def encoding_for(self, default: Encoding) -> Encoding:
        return "json"

    def wanted_fields(self) -> tuple[str, ...]:
        return "timestamp", "@timestamp"
