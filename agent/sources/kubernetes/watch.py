"""Keep a node's pods up to date: list them, then watch from that version on."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import aclosing

import msgspec
from msgspec import Struct

from agent.sources.kubernetes.api import ANSWER_SECONDS, Api, ApiError
from agent.sources.kubernetes.pods import Pod, Pods
from agent.trouble import Troubles, describe

_SUBJECT = "Kubernetes API"
_FIRST_DELAY, _MAX_DELAY = 0.5, 30.0
_WATCH_SECONDS = 120, 240  # the server ends a watch after this, so a longer silence is a dead connection
_HEALTHY_SECONDS = 60.0
_EXPIRED = 410
_FAILURES = ApiError, OSError, EOFError, ValueError, asyncio.LimitOverrunError, msgspec.DecodeError


class _Metadata(Pod, rename="camel"):
    resource_version: str = ""

    @property
    def pod(self) -> Pod:
        return Pod(self.namespace, self.name, self.uid, self.labels, self.annotations)


class _Object(Struct):
    metadata: _Metadata
    code: int = 0  # of an error


class _List(Struct):
    metadata: _Metadata
    items: list[_Object] | None  # required: an answer without it does not mean that all pods are gone


class _Event(Struct):
    type: str
    object: _Object


class Watch:
    def __init__(self, api: Api, on_change: Callable[[], None]) -> None:
        self.api = api
        self.pods = Pods(on_change)
        self.troubles = Troubles()
        self._on_change = on_change
        self._version: str | None = None

    @property
    def is_failing(self) -> bool:
        return bool(self.troubles.causes)

    async def run(self) -> None:
        ceiling = _FIRST_DELAY
        while True:
            began = time.monotonic()
            try:
                if self._version is None:
                    await self._list()
                await self._follow()
            except _FAILURES as error:
                self._note(error)
            if time.monotonic() - began > _HEALTHY_SECONDS:
                ceiling = _FIRST_DELAY
            # Jittered, so that the nodes do not return to a recovering server in step.
            await asyncio.sleep(random.uniform(ceiling / 2, ceiling))
            ceiling = min(ceiling * 2, _MAX_DELAY)

    def _note(self, error: Exception) -> None:
        self._version = None  # the list that follows also shows when the trouble is over
        if isinstance(error, ApiError) and error.status == _EXPIRED:
            return
        cause = "no answer in time" if isinstance(error, TimeoutError) else describe(error)
        self.troubles.report(_SUBJECT, "the connection was closed" if isinstance(error, EOFError) else cause)
        self._on_change()

    async def _list(self) -> None:
        # Version 0 is served from the server's cache. Later it could be older than what we have seen.
        query = {} if self.pods.is_listed else {"resourceVersion": "0"}
        async with asyncio.timeout(2 * ANSWER_SECONDS):
            lines = [line async for line in self.api.pods("PartialObjectMetadataList", query)]
        listed = msgspec.json.decode(b"".join(lines), type=_List)
        self._version = listed.metadata.resource_version
        self.pods.replace([item.metadata.pod for item in listed.items or ()], time.monotonic())
        self.troubles.resolve(_SUBJECT)

    async def _follow(self) -> None:
        seconds = random.randint(*_WATCH_SECONDS)
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version or "",
            "timeoutSeconds": str(seconds),
        }
        lines = self.api.pods("PartialObjectMetadata", query)
        async with asyncio.timeout(seconds + ANSWER_SECONDS), aclosing(lines):
            async for line in lines:
                self._apply(msgspec.json.decode(line, type=_Event))

    def _apply(self, event: _Event) -> None:
        metadata = event.object.metadata
        if event.type == "ERROR":
            raise ApiError(f"the watch failed with status {event.object.code}", event.object.code)
        if event.type == "DELETED":
            self.pods.delete(metadata.pod, time.monotonic())
        elif event.type != "BOOKMARK":
            self.pods.put(metadata.pod)
        self._version = metadata.resource_version
