"""The destinations of the contract. To add a sink, write its class and list it in DESTINATIONS."""

import resource
from contextlib import ExitStack, contextmanager

from confluent_kafka import KafkaError

from tests.avro_archive import archived
from tests.installation import lines_of
from tests.servers.beanstalkd import Beanstalkd
from tests.servers.gateway import Gateway
from tests.servers.kafka import MockCluster

# Larger than the agent's other files, so that a limit on size stops only the file that starts with it.
_PADDING = b"." * (4 << 20) + b"\n"


class Destination:
    """The constructor takes pytest's `request`, and an ExitStack that ends with the test."""

    sink: dict  # its configuration
    keeps_order = True
    max_record_bytes = "8MiB"  # out of the way, so that the sink meets its own limit first
    stdout = None  # for the agent

    def records(self):
        """All that it holds, read without the product's code."""
        raise NotImplementedError

    def down(self):
        raise NotImplementedError

    def up(self):
        raise NotImplementedError

    def refusing(self, daemon):
        """A context in which it can be reached, but turns away some or all of what it is sent."""
        raise NotImplementedError


class Kafka(Destination):
    def __init__(self, request, stack):
        self._cluster = stack.enter_context(MockCluster())
        self._topic = self._cluster.create_topic()
        self.sink = {"type": "kafka", "brokers": list(self._cluster.brokers), "topic": self._topic}
        self.sink["max_batch_bytes"] = "4KiB"  # several batches to a send, of which some can fail
        self.down, self.up = self._cluster.down, self._cluster.up

    def records(self):
        return self._cluster.values(self._topic)

    @contextmanager
    def refusing(self, daemon):
        # More refusals than the sink waits out in silence.
        self._cluster.inject_errors(0, *[KafkaError.NOT_ENOUGH_REPLICAS] * 6)
        yield


class Elasticsearch(Destination):
    keeps_order = False

    def __init__(self, request, stack):
        self._server = request.getfixturevalue("opensearch")
        self._gateway = stack.enter_context(Gateway(self._server))
        self._prefix = self._server.new_prefix()
        self.sink = {"type": "elasticsearch", "servers": [self._gateway.url], "index_prefix": self._prefix}
        self.down, self.up = self._gateway.stop, self._gateway.start

    def records(self):
        return [document["message"].encode() for document in self._server.documents(f"{self._prefix}*")]

    @contextmanager
    def refusing(self, daemon):
        self._gateway.rejects = lambda document: document["message"].endswith("3")
        yield
        self._gateway.rejects = lambda document: False


class Beanstalk(Destination):
    def __init__(self, request, stack):
        self._server = stack.enter_context(Beanstalkd(request.getfixturevalue("tmp_path") / "binlog"))
        self._taken = []
        self.sink = {"type": "beanstalk", "server": self._server.address}
        self.down, self.up = self._server.stop, self._server.start

    def records(self):
        self._taken += self._server.take()
        return list(self._taken)

    @contextmanager
    def refusing(self, daemon):
        self._server.refuse_jobs()
        yield
        self._server.restart()


class File(Destination):
    max_record_bytes = "1MiB"  # a file has no limit of its own

    def __init__(self, request, stack):
        root = request.getfixturevalue("tmp_path")
        self._directory, self._aside = root / "volume", root / "unmounted"
        self._directory.mkdir()
        self._path = self._directory / "records"
        self._path.write_bytes(_PADDING)
        self.sink = {"type": "file", "path": str(self._path)}

    def records(self):
        return lines_of(self._path)[1:]

    def down(self):
        self._directory.rename(self._aside)
        self._directory.touch()

    def up(self):
        self._directory.unlink()
        self._aside.rename(self._directory)

    def refusing(self, daemon):
        return _file_size_limit(daemon, self._path.stat().st_size + 1000)


@contextmanager
def _file_size_limit(daemon, size):
    pid, limit = daemon.process.pid, resource.RLIMIT_FSIZE
    before = resource.prlimit(pid, limit)
    resource.prlimit(pid, limit, (size, before[1]))
    yield
    if daemon.process.poll() is None:
        resource.prlimit(pid, limit, before)


class Stdout(Destination):
    """Redirected to a file on a disk that fills. A pipe whose reader has gone ends the agent instead."""

    max_record_bytes = "1MiB"
    sink = {"type": "stdout"}

    def __init__(self, request, stack):
        self._site = request.getfixturevalue("site")
        self._path = self._site.root / "output"
        self._path.write_bytes(_PADDING)
        self.stdout = stack.enter_context(self._path.open("ab"))
        self._outage = stack.enter_context(ExitStack())
        self.up = self._outage.close

    def records(self):
        return lines_of(self._path)[1:]

    def down(self):
        self._outage.enter_context(_file_size_limit(self._site.daemons[-1], self._path.stat().st_size))

    def refusing(self, daemon):
        return _file_size_limit(daemon, self._path.stat().st_size + 1000)


class Boom(Destination):
    max_record_bytes = "1MiB"

    def __init__(self, request, stack):
        self._root = request.getfixturevalue("tmp_path") / "archive"
        self._drafts = self._root / "1/default/logs/_tmp"
        self.sink = {"type": "boom", "root": str(self._root), "roll_age": "50ms"}
        self.up = self._drafts.unlink

    def records(self):
        return [message for _, message in archived(self._root)]

    def down(self):
        self._drafts.rmdir()
        self._drafts.touch()

    def refusing(self, daemon):
        return _file_size_limit(daemon, 1000)  # as on a full disk, the watermarks cannot be saved either


DESTINATIONS = [Kafka, Elasticsearch, Beanstalk, File, Stdout, Boom]
