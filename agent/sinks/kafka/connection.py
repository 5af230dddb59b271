"""One connection to one broker. Every use of aiokafka's private parts is in this module.

aiokafka connects, negotiates versions and reads the answers. A produce request is framed here and
written straight to its transport, since aiokafka's own encoding copies the records at each level
of the request.
"""

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from struct import Struct
from typing import Any

from aiokafka.abc import AbstractTokenProvider
from aiokafka.conn import AIOKafkaConnection
from aiokafka.errors import (
    IllegalSaslStateError,
    KafkaConnectionError,
    KafkaError,
    SaslAuthenticationFailed,
    UnsupportedSaslMechanismError,
)
from aiokafka.protocol.produce import ProduceRequest

from agent.model import SinkError
from agent.network import describe_network, describe_silence
from agent.sinks.kafka.backlog import Slot
from agent.sinks.kafka.security import Security

# Each failure reaches the lane as an exception with its cause, and is logged there, once.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())
logging.getLogger("aiokafka").propagate = False

Address = tuple[str, int]

_CLIENT_ID = b"tailrace"
_ALL_REPLICAS = -1
_FIRST_IDEMPOTENT_VERSION = 3  # from here to 7, aiokafka's newest, the request has one layout
_FIRST_MUTING_VERSION = 6  # an older broker holds back its answer to throttle, so no wait is left
_SESSION_SHARE = 0.85  # of a login's lifetime, after which the connection is replaced
_MAX_IDLE_MS = 240_000  # load balancers forget a quiet connection without telling either end

_HEADER = Struct(f">ihhih{len(_CLIENT_ID)}s")  # size, API key, version, correlation id, client id
_OPTIONS = Struct(">hhii")  # no transaction, acks, timeout, the number of topics
_NAME_LENGTH = Struct(">h")
_COUNT = Struct(">i")
_PARTITION = Struct(">ii")  # index, size of the batch

# aiokafka raises NotImplementedError when it shares no version of a request with the broker.
_FAILURES = (OSError, KafkaError, NotImplementedError, UnicodeError)
# And these when the broker's half of a login is wrong.
_LOGIN_FAILURES = (ValueError, KeyError, AssertionError)


class _Bearer(AbstractTokenProvider):  # type: ignore[misc]
    """An OAUTHBEARER login (RFC 7628). aiokafka's own takes the broker's refusal for a welcome."""

    def __init__(self, security: Security) -> None:
        self._security = security

    async def token(self) -> str:
        return self._security.token()

    async def step(self, answer: bytes | None) -> tuple[bytes, bool] | None:
        if answer is None:
            return f"n,,\x01auth=Bearer {await self.token()}\x01\x01".encode(), True
        if answer:
            raise SaslAuthenticationFailed
        return None


class _Link(AIOKafkaConnection):  # type: ignore[misc]
    renew_at = math.inf

    def authenticator_oauth(self) -> Any:
        return self._sasl_oauth_token_provider

    async def send(self, request: Any) -> Any:
        """aiokafka ignores how long a login lasts, and the broker hangs up on any later request."""
        response = await super().send(request)
        if lifetime_ms := getattr(response, "session_lifetime_ms", 0):
            self.renew_at = time.monotonic() + _SESSION_SHARE * lifetime_ms / 1000
        return response


class Connection:
    """Carries one request at a time. A failure is a SinkError, and leaves the connection closed."""

    def __init__(self, address: Address, timeout: float, security: Security) -> None:
        """Raises SinkError if the TLS files cannot be used."""
        host, port = self.address = address
        self.name = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self._timeout = timeout
        self._timeout_ms = min(max(round(timeout * 1000), 1), 2**31 - 1)
        self._security = security
        self._link = _Link(
            host,
            port,
            client_id=_CLIENT_ID.decode(),
            request_timeout_ms=self._timeout_ms,
            max_idle_ms=_MAX_IDLE_MS,
            sasl_oauth_token_provider=_Bearer(security),
            **security.link_options(),
        )
        self._transport: asyncio.WriteTransport | None = None
        self._produce: Any = None  # an empty request of the negotiated version
        self._in_flight: tuple[asyncio.Future[Any], asyncio.TimerHandle] | None = None
        self._throttled_until = 0.0

    @property
    def throttled_for(self) -> float:
        """Seconds for which the broker, to hold us to a quota, will read nothing from this connection."""
        return max(0.0, self._throttled_until - time.monotonic())

    @property
    def is_usable(self) -> bool:
        """Whether a request now would be answered in time."""
        in_session = time.monotonic() < self._link.renew_at
        return self._is_open and in_session and self.throttled_for < self._timeout / 2

    @property
    def _is_open(self) -> bool:
        return self._transport is not None and not self._transport.is_closing() and self._link.connected()

    async def open(self) -> None:
        try:
            _, writer = await self._link.connect()
            self._transport = writer.transport
            self._produce = ProduceRequest(None, _ALL_REPLICAS, 0, []).prepare(self._link._versions)
        except _FAILURES as error:
            raise self._fail(error) from error
        except _LOGIN_FAILURES:
            self.close()
            raise SinkError(f"broker {self.name}: it gave a wrong answer while connecting") from None
        if self._produce.API_VERSION < _FIRST_IDEMPOTENT_VERSION:
            raise self._fail(KafkaError("idempotent writes need Kafka 0.11 or later"))

    async def request(self, request: Any) -> Any:
        try:
            response = await self._link.send(request)
        except _FAILURES as error:
            raise self._fail(error) from error
        self._note_throttle(response)
        return response

    def start_produce(self, topics: Mapping[str, Mapping[int, list[bytes]]]) -> None:
        """Write a batch for each partition. Follow this with `finish_produce` or `close`."""
        if self._transport is None or not self._is_open:
            raise self._fail(KafkaConnectionError())
        buffers = [b"", _OPTIONS.pack(-1, _ALL_REPLICAS, self._timeout_ms, len(topics))]
        for topic, batches in topics.items():
            buffers.append(_NAME_LENGTH.pack(len(topic)) + topic.encode() + _COUNT.pack(len(batches)))
            for partition, batch in batches.items():
                buffers.append(_PARTITION.pack(partition, sum(map(len, batch))))
                buffers += batch
        size = _HEADER.size - _COUNT.size + sum(map(len, buffers))
        request, correlation_id = self._produce, self._link._next_correlation_id()
        buffers[0] = _HEADER.pack(
            size, request.API_KEY, request.API_VERSION, correlation_id, len(_CLIENT_ID), _CLIENT_ID
        )
        loop = asyncio.get_running_loop()
        answer = loop.create_future()
        self._in_flight = answer, loop.call_later(self._timeout, _time_out, answer)
        self._link._requests.append((correlation_id, request, answer))
        self._transport.writelines(buffers)

    async def finish_produce(self) -> dict[Slot, tuple[int, int]]:
        """The broker's error code, and the batch's first offset, for each partition."""
        assert self._in_flight
        answer, timer = self._in_flight
        try:
            response = await answer
        except _FAILURES as error:
            raise self._fail(error) from error
        timer.cancel()
        self._in_flight = None
        self._note_throttle(response)
        return {
            (topic, partition): (code, offset)
            for topic, results in response.topics
            for partition, code, offset, *_ in results
        }

    def close(self) -> None:
        if self._in_flight:
            answer, timer = self._in_flight
            self._in_flight = None
            timer.cancel()
            if not answer.cancel() and not answer.cancelled():
                answer.exception()  # or asyncio logs that nobody looked
        if self._transport:
            # A graceful close would hold the unsent bytes for as long as the peer does not read.
            self._transport.abort()
            self._transport = None
        self._link.close()

    def _note_throttle(self, response: Any) -> None:
        if self._produce.API_VERSION >= _FIRST_MUTING_VERSION:
            self._throttled_until = time.monotonic() + getattr(response, "throttle_time_ms", 0) / 1000

    def _fail(self, error: BaseException) -> SinkError:
        self.close()
        return SinkError(f"broker {self.name}: {self._cause(error)}")

    def _cause(self, error: BaseException) -> str:
        # Not in the broker's own words, which may quote what it was sent.
        if isinstance(error, SaslAuthenticationFailed):
            return "it refused the SASL login"
        if isinstance(error, IllegalSaslStateError):
            return "it takes no SASL login on this port"
        if isinstance(error, UnsupportedSaslMechanismError):
            return "it does not offer this SASL mechanism"
        if isinstance(error, KafkaConnectionError):
            if not isinstance(error.__cause__, OSError):
                if self._produce or self._link._versions:
                    return "it closed the connection" + self._security.login_hint
                return "it does not answer in Kafka's protocol" + self._security.tls_hint
            error = error.__cause__
        if isinstance(error, TimeoutError):
            return describe_silence(self._timeout)
        return describe_network(error)


def _time_out(answer: asyncio.Future[Any]) -> None:
    if not answer.done():
        answer.set_exception(TimeoutError())
