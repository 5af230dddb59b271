"""The Beanstalk sink: one job for each record."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from agent.beanstalk import Connection, Session
from agent.config.beanstalk import BeanstalkConfig
from agent.model import Failure, Parcel, Sink, SinkError, Verdict
from agent.network import describe_network

_PUTS_IN_FLIGHT = 1000  # their replies fit any socket buffer

_Setback = tuple[Verdict, str]


class BeanstalkSink(Sink):
    send_bytes = 256 << 10
    # A server that syncs every job may take long over one send, and starting again would never end.
    # The limit is on silence instead: `request_timeout`.
    deadline = None

    def __init__(self, config: BeanstalkConfig) -> None:
        self._server = config.server
        self._tube = config.tube
        self._connection = Connection(config.server, config.tube, config.request_timeout)
        self._put = b"put %d %d %d %%d\r\n%%b\r\n" % (config.priority, config.delay, config.ttr)
        self._max_job_bytes = 0

    async def send(self, parcels: Sequence[Parcel]) -> Sequence[Failure]:
        bodies = [payload for parcel in parcels for payload in parcel.payloads]
        replies: list[bytes] = []
        setbacks: dict[int, _Setback] = {}
        try:
            await self._connection.run(partial(self._put_all, bodies, replies))
        except OSError as error:
            cause = f"{self._server}: {describe_network(error)}"
            if not replies:
                raise SinkError(cause) from None
            setbacks = dict.fromkeys(range(len(replies), len(bodies)), (Verdict.RETRY, cause))
        setbacks |= {i: self._judge(reply) for i, reply in enumerate(replies) if reply[:9] != b"INSERTED "}
        return _failures(parcels, setbacks) if setbacks else ()

    async def probe(self, patience: float) -> str:
        return await probe_tube(self._server, self._tube, patience, for_writing=True)

    async def close(self) -> None:
        self._connection.close()

    def _put_all(self, bodies: list[bytes], replies: list[bytes], session: Session) -> None:
        """Fills `replies` as they come, so that a broken connection repeats only what had none."""
        self._max_job_bytes = session.max_job_bytes
        put, reply = self._put, session.reply
        for start in range(0, len(bodies), _PUTS_IN_FLIGHT):
            commands = [put % (len(body), body) for body in bodies[start : start + _PUTS_IN_FLIGHT]]
            session.send(commands)
            replies.extend(reply() for _ in commands)

    def _judge(self, reply: bytes) -> _Setback:
        if reply == b"JOB_TOO_BIG":
            return Verdict.REFUSED, f"over the max-job-size of {self._server} ({self._max_job_bytes} bytes)"
        # BURIED too: the server kept that job, but would hand it to nobody.
        status = reply.partition(b" ")[0].decode("ascii", "replace")
        return Verdict.RETRY, f"{self._server} answered {status}"


async def probe_tube(server: str, tube: str, patience: float, *, for_writing: bool) -> str:
    connection = Connection(server, tube, patience)
    try:
        stats = await connection.run(lambda session: session.client.stats())
    except OSError as error:
        raise SinkError(f"{server}: {describe_network(error)}") from None
    finally:
        connection.close()
    if for_writing and stats.get("draining") == "true":
        raise SinkError(f"{server}: the server is draining, and takes no new jobs")
    return f"tube {tube} at {server}"


def _failures(parcels: Sequence[Parcel], setbacks: dict[int, _Setback]) -> list[Failure]:
    """`setbacks` is keyed by a record's place in the whole send."""
    places = [(number, i) for number, parcel in enumerate(parcels) for i in range(len(parcel.payloads))]
    groups: defaultdict[tuple[int, _Setback], list[int]] = defaultdict(list)
    for place in sorted(setbacks):
        number, index = places[place]
        groups[number, setbacks[place]].append(index)
    return [Failure(number, indexes, *setback) for (number, setback), indexes in groups.items()]
