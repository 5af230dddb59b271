"""An index on OpenSearch."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from bench.destinations.relay import Relay
from tests.servers.opensearch import OpenSearch

_INDEX = "logs"
_CRASH = 2  # this outage alone: with a large index and a busy machine, a start takes minutes


class SearchIndex:
    def __init__(self) -> None:
        with ExitStack() as stack:
            self._server = stack.enter_context(OpenSearch())
            self._relay = stack.enter_context(closing(Relay(self._server.port)))
            self._server.request("PUT", f"/{_INDEX}", {"settings": {"number_of_replicas": 0}})
            self._stack = stack.pop_all()
        self.settings: dict[str, object] = {
            "type": "elasticsearch",
            "servers": [f"http://{self._relay.address}"],
            "index_prefix": _INDEX,
            "index_rotation": "none",
        }

    def arrivals(self) -> Iterator[list[bytes]]:
        request = self._server.request
        request("POST", f"/{_INDEX}/_refresh")
        search = {"size": 10_000, "sort": ["_doc"], "_source": ["message"]}
        page = request("POST", f"/{_INDEX}/_search?scroll=1m", search)
        while hits := page["hits"]["hits"]:
            yield [hit["_source"]["message"].encode() for hit in hits]
            page = request("POST", "/_search/scroll", {"scroll": "1m", "scroll_id": page["_scroll_id"]})

    @contextmanager
    def outage(self, number: int) -> Iterator[None]:
        """By turns connections are cut and refused, or the index is read-only. Once it is killed."""
        if number == _CRASH:
            self._server.kill()
            with self._relay.away():
                yield
                self._server.start()
        elif number % 2:
            self._server.request("PUT", f"/{_INDEX}/_settings", {"index.blocks.write": True})
            yield
            self._server.request("PUT", f"/{_INDEX}/_settings", {"index.blocks.write": False})
        else:
            with self._relay.away():
                yield

    def close(self) -> None:
        self._stack.close()
