"""Settings of the Elasticsearch sink."""

from typing import Literal

from agent.config.sections import Encoding, SinkSection
from agent.config.values import Interval, Path, Secret, Size


class ElasticsearchConfig(SinkSection, kw_only=True, tag="elasticsearch"):
    servers: tuple[str, ...]
    index_prefix: str = "logs"
    index_rotation: Literal["daily", "weekly", "monthly", "yearly", "none"] = "daily"
    index_style: Literal["standard", "logchunk"] = "standard"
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

    def encoding_for(self, default: Encoding) -> Encoding:
        return "json"

    def wanted_fields(self) -> tuple[str, ...]:
        return "timestamp", "@timestamp"
