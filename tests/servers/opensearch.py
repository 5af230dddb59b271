"""OpenSearch, which speaks Elasticsearch's API, read back with the standard library's HTTP client."""

import json
import os
import shutil
import tempfile
import uuid
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from tests.servers.process import Server
from tests.servers.programs import require
from tests.waiting import wait_until

PREFIX = Path(os.environ.get("TAILRACE_TEST_OPENSEARCH", "/opt/tailrace-opensearch"))
_INSTALL = f"micromamba create -y -p {PREFIX} -c conda-forge opensearch=3.5.0"
_JAVA_OPTIONS = ["-Xms512m", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-Xshare:auto"]  # for a quick start
_PAGE = 10_000


class OpenSearch(Server):
    """One node that keeps its data and its port across restarts. Take index names from `new_prefix()`."""

    def __init__(self):
        super().__init__()
        self._program = require(str(PREFIX / "libexec/opensearch/bin/opensearch"), _INSTALL)
        self._home = Path(self._program).parents[1]
        # Not under pytest's directories, which the server's user may not enter.
        self._directory = Path(tempfile.mkdtemp(prefix="opensearch-"))
        self._cleanup.callback(shutil.rmtree, self._directory)
        self.port, self._transport_port = self._own_port(), self._own_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._process = self._own_process("OpenSearch", self._directory / "output.txt")
        self.kill = self._process.kill

    def _configure(self):
        (self._home / "plugins").mkdir(exist_ok=True)
        config = shutil.copytree(self._home / "config", self._directory / "config")
        for name in "logs", "tmp":
            (self._directory / name).mkdir()
        options = config / "jvm.options"
        options.write_text(options.read_text().replace("logs/", f"{self._directory}/logs/"))
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": self._transport_port,
            "path.data": str(self._directory / "data"),
            "path.logs": str(self._directory / "logs"),
            "cluster.routing.allocation.disk.threshold_enabled": False,
            "http.max_content_length": "2mb",  # so that a test can reach it
        }
        (config / "opensearch.yml").write_text(json.dumps(settings))
        if os.geteuid() == 0:
            for path in [self._directory, *self._directory.rglob("*")]:
                shutil.chown(path, "nobody", "nogroup")

    def start(self):
        """Returns when every index can be used. Does nothing if the server is running."""
        if self._process.started:
            return
        if not (self._directory / "config").exists():
            self._configure()
        environment = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_JAVA_HOME": str(PREFIX / "lib/jvm"),
            "OPENSEARCH_JAVA_OPTS": " ".join(_JAVA_OPTIONS),
            "OPENSEARCH_PATH_CONF": str(self._directory / "config"),
            "OPENSEARCH_TMPDIR": str(self._directory / "tmp"),
        }
        # It refuses to run as root.
        user = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}
        self._process.spawn([self._program], cwd=self._directory, env=environment, **user)
        self._process.wait_for(self._is_ready, 150, 0.2)

    def _is_ready(self):
        try:
            return self._exchange("GET", "/_cluster/health?wait_for_status=yellow&timeout=1s")[0] == 200
        except (OSError, HTTPException):
            return False

    def stop(self):
        self._process.stop(60)

    def _exchange(self, method, path, body=None):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
            reply = connection.getresponse()
            return reply.status, reply.read()

    def request(self, method, path, body=None):
        status, reply = self._exchange(method, path, body)
        assert status < 300, reply
        return json.loads(reply)

    def new_prefix(self):
        return f"test{uuid.uuid4().hex[:12]}"

    def indexes(self, pattern):
        return sorted(row["index"] for row in self.request("GET", f"/_cat/indices/{pattern}?format=json"))

    def _refresh(self, pattern):
        """Whether the indexes can be searched. One that is being created cannot."""
        self._exchange("POST", f"/{pattern}/_refresh")
        return self._exchange("GET", f"/{pattern}/_count")[0] == 200

    def count(self, pattern):
        status, reply = self._exchange("GET", f"/{pattern}/_count") if self._refresh(pattern) else (0, b"")
        return json.loads(reply)["count"] if status == 200 else 0

    def hits(self, pattern):
        """Every document of the indexes that match, such as `logs*`, with `_index`, `_id` and `_source`."""

        def first_page():
            self._refresh(pattern)
            status, reply = self._exchange(
                "POST", f"/{pattern}/_search?scroll=1m", {"size": _PAGE, "sort": ["_doc"]}
            )
            return status == 200 and json.loads(reply)  # an index may come into being at any moment

        page = wait_until(first_page, 60, f"{pattern} to be searchable", interval=0.1)
        hits = page["hits"]["hits"]
        while len(hits) < page["hits"]["total"]["value"]:
            page = self.request("POST", "/_search/scroll", {"scroll": "1m", "scroll_id": page["_scroll_id"]})
            assert page["hits"]["hits"], page
            hits += page["hits"]["hits"]
        if scroll := page.get("_scroll_id"):
            self._exchange("DELETE", "/_search/scroll", {"scroll_id": scroll})
        return hits

    def documents(self, pattern):
        return [hit["_source"] for hit in self.hits(pattern)]
