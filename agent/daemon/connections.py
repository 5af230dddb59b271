"""`check --connect`: try every lane and queue at once."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from agent.config.beanstalk import BeanstalkSourceConfig
from agent.config.schema import SinkConfig
from agent.daemon.plan import Plan
from agent.model import SinkError
from agent.network import describe_network, describe_silence
from agent.sinks import make_sink

# A probe has several steps. Each gives up before the deadline, so that it can name the silent server.
_SHARE_FOR_ONE_STEP = 0.4


class Finding(NamedTuple):
    subject: str
    is_ok: bool
    detail: str

    def __str__(self) -> str:
        return f"{'ok' if self.is_ok else 'FAILED':6} {self.subject}: {self.detail}"


def try_connections(plan: Plan, timeout: float) -> list[Finding]:
    probes = {f"sink {lane}": partial(_probe_sink, sink) for lane, sink in plan.lanes.items()}
    for name, stream in plan.config.streams.items():
        if stream.beanstalk:
            probes[f"stream {name}"] = partial(_probe_queue, stream.beanstalk)

    async def try_all() -> list[Finding]:
        asyncio.get_running_loop().set_default_executor(_AbandonedAtExit())
        return await asyncio.gather(*(_try(subject, probe, timeout) for subject, probe in probes.items()))

    return asyncio.run(try_all())


async def _try(subject: str, probe: Callable[[float], Awaitable[str]], timeout: float) -> Finding:
    try:
        async with asyncio.timeout(timeout):
            return Finding(subject, True, await probe(timeout * _SHARE_FOR_ONE_STEP))
    except TimeoutError:
        return Finding(subject, False, describe_silence(timeout))
    except SinkError as error:
        return Finding(subject, False, str(error))
    except OSError as error:
        return Finding(subject, False, describe_network(error))


async def _probe_sink(config: SinkConfig, patience: float) -> str:
    sink = make_sink(config)
    try:
        return await sink.probe(patience)
    finally:
        await sink.close()


async def _probe_queue(config: BeanstalkSourceConfig, patience: float) -> str:
    from agent.sinks.beanstalk import probe_tube

    return await probe_tube(config.server, config.tube, patience, for_writing=False)


class _AbandonedAtExit(ThreadPoolExecutor):
    """For name lookups, which cannot be cancelled and must not hold the command past its deadline."""

    def submit(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        outcome: Future[Any] = Future()
        outcome.set_running_or_notify_cancel()

        def run() -> None:
            try:
                outcome.set_result(call(*args, **kwargs))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return outcome
