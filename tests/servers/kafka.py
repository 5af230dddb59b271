"""Kafka brokers to test against, read back through librdkafka so that the reader shares no code with us."""

import ctypes
import os
import time
import uuid
from ctypes import c_char_p, c_int, c_int16, c_size_t, c_void_p
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import confluent_kafka
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.servers.process import Server
from tests.servers.programs import is_listening, require
from tests.waiting import wait_until

PRODUCE, FETCH, LIST_OFFSETS, METADATA, INIT_PRODUCER_ID = 0, 1, 2, 3, 22  # API keys
NO_LEADER = -1
TIMEOUT = 20.0


class Message(NamedTuple):
    partition: int
    offset: int
    value: bytes
    timestamp: int
    key: bytes | None = None
    headers: list | None = None


class Kafka:
    """Any cluster. `address` is its bootstrap list, joined by commas."""

    def __init__(self, address):
        self.address = address

    @property
    def brokers(self):
        return tuple(self.address.split(","))

    def create_topic(self, name=None, partitions=1):
        """Return the topic's name, which is a new one unless given."""
        name = name or f"test-{uuid.uuid4().hex[:12]}"
        self._create(name, partitions)
        return name

    def _create(self, name, partitions):
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        admin.create_topics([NewTopic(name, partitions)])[name].result(TIMEOUT)

        def has_leaders():
            found = admin.list_topics(name, TIMEOUT).topics[name].partitions
            return found and all(partition.leader != NO_LEADER for partition in found.values())

        wait_until(has_leaders, what=f"the leaders of {name}")

    def consume(self, topic):
        """Every message in the topic now, by partition and then offset, with CRCs checked."""
        consumer = Consumer(
            {
                "bootstrap.servers": self.address,
                "group.id": "unused",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "check.crcs": True,
                "fetch.wait.max.ms": 5,
                "fetch.queue.backoff.ms": 5,
                "log_level": 0,
            }
        )
        try:
            unread = set(consumer.list_topics(topic, TIMEOUT).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
            messages = []
            deadline = time.monotonic() + TIMEOUT
            while unread:
                assert time.monotonic() < deadline, f"partitions {unread} of {topic} were not read to the end"
                for got in consumer.consume(10_000, 0.01):
                    if not (error := got.error()):
                        messages.append(
                            Message(
                                got.partition(),
                                got.offset(),
                                got.value(),
                                got.timestamp()[1],
                                got.key(),
                                got.headers(),
                            )
                        )
                    elif error.code() == KafkaError._PARTITION_EOF:
                        unread.discard(got.partition())
                    else:
                        raise KafkaException(error)
            return sorted(messages)
        finally:
            consumer.close()

    def values(self, topic):
        return [message.value for message in self.consume(topic)]


@cache
def _librdkafka():
    package = Path(confluent_kafka.__file__).parent
    bundled = [*package.parent.glob("confluent_kafka.libs/librdkafka*"), *package.glob(".dylibs/librdkafka*")]
    library = ctypes.CDLL(str(bundled[0]))
    for name in "new", "conf_new", "mock_cluster_new", "mock_get_requests":
        getattr(library, f"rd_kafka_{name}").restype = c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = c_char_p
    return library


class MockCluster(Kafka):
    """librdkafka's mock cluster, with brokers numbered from 1.

    It keeps only the last 5 MB or so of a partition, and checks neither CRCs nor sequence numbers.
    A topic that a producer asks about is created with four partitions.
    """

    def __init__(self, brokers=3):
        self._library = library = _librdkafka()
        self.broker_ids = range(1, brokers + 1)
        settings = c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(settings, b"log_level", b"0", None, c_size_t(0))
        self._client = c_void_p(library.rd_kafka_new(0, settings, None, c_size_t(0)))
        self._cluster = c_void_p(library.rd_kafka_mock_cluster_new(self._client, brokers))
        assert self._cluster, "the mock cluster did not start"
        super().__init__(self._call("cluster_bootstraps").decode())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if self._cluster:
            self._call("cluster_destroy")
            self._library.rd_kafka_destroy(self._client)
            self._cluster = None

    def _call(self, function, *arguments):
        assert self._cluster, "the mock cluster is closed"
        return getattr(self._library, f"rd_kafka_mock_{function}")(self._cluster, *arguments)

    def _check(self, function, *arguments):
        code = self._call(function, *arguments)
        assert code == 0, f"{function}: {KafkaError(code)}"

    def _each(self, broker):
        return self.broker_ids if broker is None else [broker]

    def _create(self, name, partitions):
        self._check("topic_create", name.encode(), partitions, len(self.broker_ids))

    def move_leader(self, topic, partition, broker):
        """`broker` may be NO_LEADER."""
        self._check("partition_set_leader", topic.encode(), partition, broker)

    def down(self, broker=None):
        """Drop the connections of a broker, or of all, and refuse new ones. Leaders stay where they are."""
        for each in self._each(broker):
            self._check("broker_set_down", each)

    def up(self, broker=None):
        for each in self._each(broker):
            self._check("broker_set_up", each)

    def delay(self, seconds, broker=None):
        """Hold back every answer of a broker, or of all. The requests still take effect."""
        for each in self._each(broker):
            self._check("broker_set_rtt", each, round(seconds * 1000))

    def advertise(self, broker, port):
        """Send clients to another port for this broker, such as a proxy's."""
        self._call("broker_set_host_port", broker, b"127.0.0.1", port)

    def set_rack(self, broker, rack):
        self._check("broker_set_rack", broker, rack.encode())

    def inject_errors(self, *codes, api=PRODUCE):
        """Answer the next requests with these codes, one each: KafkaError.X, or 0 to let one through."""
        self._call(
            "push_request_errors_array", c_int16(api), c_size_t(len(codes)), (c_int * len(codes))(*codes)
        )

    def offer_versions(self, api, oldest, newest):
        self._check("set_apiversion", c_int16(api), c_int16(oldest), c_int16(newest))

    def set_topic_error(self, topic, code):
        """Report the topic in metadata with this error, until it is set to 0."""
        self._call("topic_set_error", topic.encode(), code)

    def count_requests(self):
        """Start counting. The function returned gives the number of requests since, of all kinds."""
        self._call("start_request_tracking")

        def count():
            found = c_size_t()
            requests = c_void_p(self._call("get_requests", ctypes.byref(found)))
            self._library.rd_kafka_mock_request_destroy_array(requests, found)
            return found.value

        return count


def _noida_binary():
    require("noida-db", "pip install noida-db==0.2.3")
    # The command on PATH is a wrapper that would leave the server running when it is signalled.
    binary = Path(str(files("noida_db") / "noida-db"))
    if not os.access(binary, os.X_OK):
        binary.chmod(0o755)
    return binary


class NoidaKafka(Kafka, Server):
    """One noida-db broker. It keeps everything across restarts, and checks CRCs and sequence numbers."""

    def __init__(self, directory):
        self._program = _noida_binary()
        self._directory = Path(directory)
        self._directory.mkdir(parents=True, exist_ok=True)
        Server.__init__(self)
        self.port = self._own_port()
        self._process = self._own_process("noida-db", self._directory / "output.txt")
        self.freeze, self.thaw = self._process.freeze, self._process.thaw
        Kafka.__init__(self, f"127.0.0.1:{self.port}")

    def start(self):
        options = ["--only", "kafka", "--host", "127.0.0.1", "--kafka-port", str(self.port)]
        self._process.spawn([self._program, "start", *options, "--data-dir", self._directory / "data"])
        self._process.wait_for(lambda: is_listening(self.port))

    def stop(self):
        """A clean stop, which saves the data. `start` brings it back on the same port."""
        self._process.stop(TIMEOUT)
