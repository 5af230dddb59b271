"""Settings of the Kafka sink. docs/kafka.md describes them."""

import re
from typing import Annotated, Any, ClassVar, Literal

from agent.config.sections import EncodedSinkSection, Section
from agent.config.values import Broker, Extensible, Interval, Parsed, Path, Secret, Size

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_TOPIC_NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")
_FACT = re.compile(r"host|stream|path|zone|pod:(namespace|pod|container|node|pod_uid)|(group|label):.+")

PARTITIONERS = (
    "default",  # murmur2 for a record with a key; otherwise each log keeps to one partition
    "sticky",  # each log keeps to one partition, whatever the keys
    "local",  # as sticky, among the partitions led from `zone`
    # Singer's classes, under names of our own:
    "random",  # DefaultPartitioner
    "crc32",  # Crc32ByteArrayPartitioner
    "murmur3",  # MurmurByteArrayPartitioner
    "md5",  # StringKeyMd5Partitioner
    "round_robin",  # SimpleRoundRobinPartitioner
    "single",  # SinglePartitionPartitioner
    "fixed",  # FixedPartitionsPartitioner, with `fixed_partitions`
    "local_random",  # LocalityAwareRandomPartitioner
    "local_single",  # LocalityAwareSinglePartitionPartitioner
)


def is_topic_name(text: str) -> bool:
    return bool(_TOPIC_NAME.fullmatch(text))


def _fact(text: str) -> str:
    if not _FACT.fullmatch(text):
        raise ValueError(
            f"{text!r} is not one of host, stream, path, zone, group:NAME, label:NAME, "
            "pod:namespace, pod:pod, pod:container, pod:node and pod:pod_uid"
        )
    return text


def _topic_template(text: str) -> str:
    for name in PLACEHOLDER.findall(text):
        if not re.fullmatch("field:.+", name):
            _fact(name)
    if not is_topic_name(PLACEHOLDER.sub("x", text)):
        raise ValueError(f"{text!r} is not a Kafka topic name: use letters, digits, '.', '_' and '-'")
    return text


# Something known of a whole file. `group:1` and `group:app` are groups of the stream's name_regex.
Fact = Annotated[str, Parsed(_fact)]
TopicTemplate = Annotated[str, Parsed(_topic_template)]
PartitionerName = Annotated[str, Extensible("partitioners", *PARTITIONERS)]


class TlsConfig(Section, kw_only=True):
    shorthand: ClassVar[str | None] = "enabled"  # `tls: true` trusts the system's certificates

    enabled: bool = True
    ca_file: Path | None = None  # PEM, as are the others
    cert_file: Path | None = None  # for mutual TLS
    key_file: Path | None = None  # unless the key is in cert_file
    key_password: Secret | None = None
    verify_hostname: bool = True  # the certificate's chain is checked either way

    def __post_init__(self) -> None:
        if (self.key_file or self.key_password) and not self.cert_file:
            raise ValueError("key_file and key_password need a cert_file")


class SaslConfig(Section, kw_only=True):
    mechanism: Literal["plain", "scram-sha-256", "scram-sha-512", "oauthbearer"]
    username: str | None = None
    password: Secret | None = None
    token: Secret | None = None  # for oauthbearer; or else
    token_file: Path | None = None  # read for each connection, so that another program can renew it
    allow_cleartext: bool = False  # send a plain password or a token without TLS

    def __post_init__(self) -> None:
        if self.mechanism == "oauthbearer":
            if bool(self.token) == bool(self.token_file) or self.username or self.password:
                raise ValueError("oauthbearer needs either token or token_file, and no username or password")
        elif not (self.username and self.password) or self.token or self.token_file:
            raise ValueError(f"{self.mechanism} needs username and password, and no token")


class KafkaConfig(EncodedSinkSection, kw_only=True, tag="kafka"):
    brokers: tuple[Broker, ...] = ()
    brokers_file: Path | None = None  # a serverset: HOST:PORT on each line, read again while running
    tls: TlsConfig | None = None
    sasl: SaslConfig | None = None

    # A name, which may hold any {Fact}, and {field:NAME} for a field of the event: "logs.{group:1}".
    topic: TopicTemplate
    max_topics: int = 100  # how many such a template may yield

    key: Literal["record", "none"] = "record"  # "record": its own, which Thrift records may have
    key_field: str | None = None  # a field of the event instead

    partitioner: PartitionerName = "default"  # one of PARTITIONERS, or a plug-in
    partitioner_options: dict[str, Any] = {}  # keyword arguments of a plug-in
    fixed_partitions: int = 1  # how many "fixed" uses: Singer's partitioner.partitionCount
    skip_leaderless: bool = False  # Singer's skipNoLeaderPartitions: keys move while a leader is away
    zone: str | None = None  # compared with the brokers' racks; by default $TAILRACE_ZONE, or $LOCALITY

    # Headers go in this order: _mid, _ots, headers, origin_headers, loggingAuditHeaders, messageCRC.
    singer_headers: bool = False  # _mid and _ots
    headers: dict[str, str] = {}  # fixed text, by header name
    origin_headers: dict[str, Fact] = {}  # {hostname: host, file: path}; left out where it is unknown
    singer_audit_headers: bool = False  # loggingAuditHeaders and messageCRC: enableHeadersInjector

    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "none"
    max_batch_bytes: Size = 1_048_588  # Kafka's own default limit
    request_timeout: Interval = 10.0

    def __post_init__(self) -> None:
        if not self.brokers and not self.brokers_file:
            raise ValueError("brokers is empty, and there is no brokers_file")
        if self.max_topics < 1 or self.fixed_partitions < 1:
            raise ValueError("max_topics and fixed_partitions must be at least 1")
        if self.key_field and self.key == "none":
            raise ValueError("key_field cannot go with key: none")
        if self.partitioner_options and self.partitioner in PARTITIONERS:
            raise ValueError("partitioner_options are for a plug-in partitioner")
        sasl = self.sasl
        if sasl and not (self.uses_tls or sasl.allow_cleartext or sasl.mechanism.startswith("scram")):
            raise ValueError(f"{sasl.mechanism} sends its secret as it is: set tls, or sasl.allow_cleartext")

    @property
    def uses_tls(self) -> bool:
        return self.tls is not None and self.tls.enabled

    @property
    def prefers_zone(self) -> bool:
        return self.partitioner in ("local", "local_random", "local_single")

    @property
    def derives_topic(self) -> bool:
        return "{" in self.topic

    def topic_fields(self) -> tuple[str, ...]:
        names = PLACEHOLDER.findall(self.topic)
        return tuple(name.removeprefix("field:") for name in names if name.startswith("field:"))

    def wanted_fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (*self.topic_fields(), self.key_field))))
