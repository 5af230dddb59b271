"""As much of HTTPS as it takes to list and watch pods."""

import asyncio
import os
import re
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from agent.config.kubernetes import KubernetesConfig
from agent.trouble import describe

ANSWER_SECONDS = 15.0
_MAX_OBJECT_BYTES = 64 << 20
_READ_BYTES = 64 << 10
_HINTS = {
    401: "the token was refused",
    403: "the service account may not list and watch pods",
    429: "the server has too many requests",
}
_RETRY_AFTER = re.compile(rb"\r\nretry-after: *(\d{1,9}) *\r\n")


class ApiError(Exception):
    def __init__(self, cause: str, status: int = 0, retry_after: int = 0) -> None:
        super().__init__(cause)
        self.status = status
        self.retry_after = retry_after  # seconds


class Api(NamedTuple):
    server: str | None
    node: str | None
    token_file: str
    ca_file: str

    @classmethod
    def of(cls, config: KubernetesConfig) -> "Api":
        server = config.api_server
        if not server and (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
            port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
            server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
        return cls(server, config.node or os.environ.get("NODE_NAME"), config.token_file, config.ca_file)

    async def pods(self, kind: str, query: Mapping[str, str]) -> AsyncGenerator[bytes, None]:
        """The lines of the answer, in which pods are cut down to the `kind` that has only metadata.

        The first is empty, and comes as soon as the server has agreed.
        """
        if not self.server:
            raise ApiError("this is not a pod: set kubernetes.api_server, or kubernetes.watch: false")
        if not self.node:
            raise ApiError("the node's name is not known: set kubernetes.node, or NODE_NAME")
        address = urlsplit(self.server)
        tls, token = self._credentials()
        parameters = urlencode({"fieldSelector": f"spec.nodeName={self.node}", **query})
        request = (
            f"GET /api/v1/pods?{parameters} HTTP/1.1",
            f"Host: {address.netloc}",
            f"Authorization: Bearer {token}",
            f"Accept: application/json;as={kind};g=meta.k8s.io;v=v1, application/json",
            "User-Agent: tailrace",
            "Connection: close\r\n\r\n",
        )
        async with asyncio.timeout(ANSWER_SECONDS):
            reader, writer = await asyncio.open_connection(address.hostname, address.port or 443, ssl=tls)
        try:
            writer.write("\r\n".join(request).encode())
            async with asyncio.timeout(ANSWER_SECONDS):
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
            if (status := int(head[9:12])) != 200:
                wait = int(found[1]) if (found := _RETRY_AFTER.search(head)) else 0
                raise ApiError(f"HTTP {status}: {_HINTS.get(status, 'the request failed')}", status, wait)
            yield b""
            async for line in _lines(_body(reader, b"\r\ntransfer-encoding: chunked" in head)):
                yield line
        finally:
            writer.transport.abort()

    def _credentials(self) -> tuple[ssl.SSLContext, str]:
        """Read for each request, since the kubelet replaces both files."""
        path = self.ca_file
        try:
            tls = ssl.create_default_context(cafile=path)
            path = self.token_file
            with open(path, "rb") as file:
                token = file.read().strip()
        except OSError as error:
            raise ApiError(f"{path}: {describe(error)}") from None
        if not re.fullmatch(rb"[!-~]+", token):
            raise ApiError(f"{path}: is not a token")
        return tls, token.decode()


async def _body(reader: asyncio.StreamReader, is_chunked: bool) -> AsyncIterator[bytes]:
    if not is_chunked:
        while data := await reader.read(_READ_BYTES):
            yield data
        return
    while size := int((await reader.readuntil(b"\r\n")).split(b";")[0], 16):
        _check_size(size)
        yield (await reader.readexactly(size + 2))[:-2]


async def _lines(body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    rest = bytearray()  # a list is one long line in many small chunks
    async for data in body:
        *ends, beginning = data.split(b"\n")
        for end in ends:
            if line := bytes(rest + end):
                yield line
            rest.clear()
        rest += beginning
        _check_size(len(rest))
    if rest:
        yield bytes(rest)


def _check_size(size: int) -> None:
    if size > _MAX_OBJECT_BYTES:
        raise ApiError(f"an answer is over {_MAX_OBJECT_BYTES >> 20} MiB")
