"""The watch against scripted HTTPS, for the answers that a real server does not give on demand."""

import asyncio
import json
import re
import ssl
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from agent.sources.kubernetes import watch
from agent.sources.kubernetes.api import Api
from tests.servers.kubernetes import make_certificate


def agreed(*objects, chunk=4096):
    body = b"".join(json.dumps(each).encode() + b"\n" for each in objects)
    pieces = [body[at : at + chunk] for at in range(0, len(body), chunk)]
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""])
    return b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks


def refused(status, header=b""):
    return b"HTTP/1.1 %d No\r\n%bContent-Length: 0\r\n\r\n" % (status, header)


def listing(version, *names, **options):
    items = [{"metadata": {"namespace": "n", "name": name, "uid": "1"}} for name in names]
    return agreed({"metadata": {"resourceVersion": version}, "items": items}, **options)


def failure(code, **more):
    return agreed({"type": "ERROR", "object": {"metadata": {}, "code": code, **more}})


class Script:
    def __init__(self, directory):
        self._key, self._certificate = make_certificate(directory)
        self._token = directory / "token"
        self.asked, self.times, self.tokens = [], [], []

    def play(self, *answers):
        """Until one more request has come."""
        asyncio.run(asyncio.wait_for(self._play(list(answers)), 20))
        return self.asked

    async def _play(self, answers):
        done = asyncio.Event()

        async def answer(reader, writer):
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            query = parse_qs(urlsplit(head.split()[1]).query)
            kind = "watch" if "watch" in query else "list"
            self.asked.append((kind, *query.get("resourceVersion", [None]), self.watch.is_failing))
            self.times.append(time.monotonic())
            self.tokens.append(re.search(r"Bearer (\S+)", head)[1])
            self._token.write_text(f"token{len(self.asked)}")
            if answers:
                writer.write(answers.pop(0))
            else:
                done.set()
            writer.close()

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._certificate, self._key)
        self._token.write_text("token0")
        async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=tls) as server:
            url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            self.watch = watch.Watch(Api(url, "n1", str(self._token), str(self._certificate)), lambda: None)
            task = asyncio.create_task(self.watch.run())
            await done.wait()
            task.cancel()


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "_FIRST_DELAY", 0.001)
    return Script(tmp_path)


@pytest.mark.parametrize(
    "busy",
    [refused(429, b"Retry-After: 1\r\n"), failure(429, details={"retryAfterSeconds": 1})],
    ids=["header", "event"],
)
def test_a_busy_server_is_given_the_time_that_it_asks_for_and_spared_a_list(script, busy):
    assert script.play(listing("5"), busy, agreed()) == [
        ("list", "0", False),
        ("watch", "5", False),
        ("watch", "5", True),
        ("watch", "5", False),
    ]
    assert script.times[2] - script.times[1] >= 0.99


@pytest.mark.parametrize("status", [410, 504])
def test_a_list_comes_from_the_cache_unless_that_lacks_our_version(script, status):
    asked = script.play(listing("5"), refused(410), refused(status), listing("2"))
    assert [request[:2] for request in asked[2:]] == [("list", "5"), ("list", None), ("watch", "2")]


def test_a_list_in_many_chunks_is_read_whole_and_each_request_has_the_latest_token(script):
    names = [f"pod{number}" for number in range(200)]
    script.play(refused(401), listing("5", *names, chunk=7))
    assert {pod.name for pod in script.watch.pods.by_directory.values()} == set(names)
    assert script.tokens == ["token0", "token1", "token2"]
