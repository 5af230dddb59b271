import os

import pytest

from tests.servers.kafka import Kafka, MockCluster, NoidaKafka
from tests.servers.programs import reserve_port


@pytest.fixture
def mock_cluster():
    """Three brokers, for tests that inject faults."""
    with MockCluster() as cluster:
        yield cluster


@pytest.fixture
def kafka(request):
    """The cluster named in KAFKA_BOOTSTRAP, or else a local one. Take topic names from `create_topic()`."""
    if address := os.environ.get("KAFKA_BOOTSTRAP"):
        return Kafka(address)
    return request.getfixturevalue("mock_cluster")


@pytest.fixture
def noida(tmp_path_factory):
    """A strict broker that keeps everything and can be restarted."""
    with NoidaKafka(tmp_path_factory.mktemp("noida")) as broker:
        yield broker


@pytest.fixture
def dead_address():
    """HOST:PORT where connections are refused."""
    with reserve_port() as holder:
        yield f"127.0.0.1:{holder.getsockname()[1]}"
