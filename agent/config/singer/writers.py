"""Singer's Kafka writers as sinks."""

import re

from agent.config.convert import verbatim
from agent.config.singer.settings import Data, Settings

SERVERSET_DIRECTORY = "/var/serverset"

_PACKAGE = re.compile(r"\Acom\.pinterest\.singer\.writer\.(partitioners\.)?")
_PARTITIONERS = {
    "DefaultPartitioner": "random",
    "Crc32ByteArrayPartitioner": "crc32",
    "MurmurByteArrayPartitioner": "murmur3",
    "StringKeyMd5Partitioner": "md5",
    "SimpleRoundRobinPartitioner": "round_robin",
    "SinglePartitionPartitioner": "single",
    "FixedPartitionsPartitioner": "fixed",
    "LocalityAwareRandomPartitioner": "local_random",
    "LocalityAwareSinglePartitionPartitioner": "local_single",
}
_INSTEAD = {
    "s3": "archive with a `boom` sink, or write a sink plug-in",
    "pulsar": "write a sink plug-in",
    "no_op": "remove this file",
}
_BROKER_BATCH_BYTES = 1_048_588  # what a broker takes unless it is told otherwise
_RECORD_OVERHEAD = 16 << 10  # for a key, headers and prefixes


def kafka_writer(settings: Settings, type_key: str) -> Settings:
    """`settings` is the section that holds the writer's type."""
    kind = settings.text(type_key)
    if kind.lower() not in ("kafka", "kafka08"):
        instead = _INSTEAD.get(kind.lower(), "use kafka")
        raise settings.error(type_key, f"only Kafka writers can be translated, not {kind!r}; {instead}")
    return settings.under(kind)


def report_sink(writer: Settings, default_topic: str | None = None) -> Data:
    """For the heartbeat and audit events, which keep to one partition."""
    topic = writer.text("topic", default_topic)
    return _producer(writer) | {writer.placed("topic", "topic"): verbatim(topic), "partitioner": "single"}


def log_sink(writer: Settings, max_record_bytes: int, has_zone: bool) -> Data:
    producer = writer.under("producerConfig")
    topic = re.sub(r"\\(\d)", r"{group:\1}", writer.text("topic"))
    # Singer's limit is for a request and ours for a batch, which a broker refuses above its own limit.
    needed = max(_BROKER_BATCH_BYTES, max_record_bytes + _RECORD_OVERHEAD)
    sink: Data = _producer(writer) | {
        writer.placed("topic", "topic"): verbatim(topic),
        "encoding": "raw",
        "skip_leaderless": writer.flag("skipNoLeaderPartitions"),
        "max_batch_bytes": min(needed, producer.integer("max.request.size", _BROKER_BATCH_BYTES, least=1)),
        "partitioner": _partitioner(producer),
    }
    if sink["partitioner"] == "fixed":
        sink["fixed_partitions"] = producer.integer("partitioner.partitionCount", 1, least=1)
    if sink["partitioner"].startswith("local") and not has_zone:
        sink["zone"] = "n/a"  # Singer reads $LOCALITY only through its environment provider
    return sink


def _partitioner(producer: Settings) -> str:
    name = producer.text("partitioner.class", "DefaultPartitioner")
    if (known := _PARTITIONERS.get(_PACKAGE.sub("", name))) is None:
        raise producer.error(
            "partitioner.class",
            f"cannot run the Java class {name}; use one of Singer's own, or write a partitioner plug-in",
        )
    return known


def _producer(writer: Settings) -> Data:
    producer = writer.under("producerConfig")
    if "transaction.enabled" in producer and producer.flag("transaction.enabled"):
        raise producer.error("transaction.enabled", "transactions are not supported; remove it")
    codec = producer.choice("compression.type", ("none", "gzip", "snappy", "lz4", "zstd"), "none")
    return {"type": "kafka", "compression": codec, "tls": _tls(producer.under("ssl"))} | _brokers(producer)


def _brokers(producer: Settings) -> Data:
    if servers := producer.items("bootstrap.servers"):
        # Kafka's Java client passes over a scheme, as in PLAINTEXT://host:9092.
        brokers = [verbatim(server.rpartition("://")[2]) for server in servers]
        return {producer.placed("brokers", "bootstrap.servers"): brokers}
    if "bootstrap.servers.file" in producer:
        return {"brokers_file": verbatim(producer.text("bootstrap.servers.file"))}
    if "metadata.broker.serverset" in producer:
        name = producer.text("metadata.broker.serverset").removeprefix("/").replace("/", ".")
        return {"brokers_file": verbatim(f"{SERVERSET_DIRECTORY}/{name}")}
    raise producer.error(
        "bootstrap.servers", "is missing, as are bootstrap.servers.file and metadata.broker.serverset"
    )


def _tls(ssl: Settings) -> Data | None:
    if not ssl.flag("enabled"):
        return None
    tls: Data = {"verify_hostname": bool(ssl.text("endpoint.identification.algorithm", "https"))}
    for store, ours in ("truststore", "ca_file"), ("keystore", "cert_file"):
        if f"{store}.location" not in ssl:
            continue
        if ssl.text(f"{store}.type", "JKS").upper() != "PEM":
            raise ssl.error(
                f"{store}.location",
                "Java keystores cannot be read. Export it with `keytool -importkeystore` "
                f"and `openssl pkcs12`, name the PEM file here, and set ssl.{store}.type=PEM. "
                "List the brokers with their TLS port, since it is not forced to 9093",
            )
        tls[ours] = verbatim(ssl.text(f"{store}.location"))
    if "cert_file" in tls and (password := ssl.text("key.password", "")):
        tls["key_password"] = verbatim(password)
    return tls
