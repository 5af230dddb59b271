import pytest

from agent.config.kafka import KafkaConfig
from agent.model import SinkError
from agent.sinks.kafka.sink import KafkaSink
from tests.servers.kafka import MockCluster


@pytest.fixture
def broker():
    """A cluster of one, with the topic `t`, to put a Gate in front of."""
    with MockCluster(1) as cluster:
        cluster.create_topic("t")
        yield cluster


@pytest.fixture
def make_sink(closing):
    def make(address, topic, **settings):
        return closing(KafkaSink(KafkaConfig(brokers=tuple(address.split(",")), topic=topic, **settings)))

    return make


@pytest.fixture
def attempt(run):
    """Send once, and return the reasons for which anything was not accepted."""

    def attempt(sink, *parcels):
        try:
            return "; ".join(failure.reason for failure in run(sink.send(parcels)))
        except SinkError as error:
            return str(error)

    return attempt
