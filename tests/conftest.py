import os

import pytest
from hypothesis import Phase, settings

from tests.installation import SHARED_DATA, Site
from tests.servers.beanstalkd import Beanstalkd
from tests.servers.kafka import Kafka, MockCluster, NoidaKafka
from tests.servers.opensearch import OpenSearch
from tests.servers.programs import reserve_port

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.register_profile(
    "thorough", deadline=None, database=None, max_examples=1000, phases=[Phase.generate]
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.close()


@pytest.fixture
def shared_data():
    """Other projects' sample files. Their licences keep them out of this repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip(f"the third-party samples are not at {SHARED_DATA}")
    return SHARED_DATA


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


@pytest.fixture(scope="session")
def shared_opensearch():
    with OpenSearch() as server:
        yield server


@pytest.fixture
def opensearch(shared_opensearch):
    """One server for all tests of a worker, since it is slow to start. A test may leave it stopped."""
    shared_opensearch.start()
    return shared_opensearch


@pytest.fixture
def beanstalkd():
    with Beanstalkd() as server:
        yield server


@pytest.fixture
def dead_address():
    """HOST:PORT where connections are refused."""
    with reserve_port() as holder:
        yield f"127.0.0.1:{holder.getsockname()[1]}"
