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
_LONGEST_RETRY_AFTER = 300
_EXPIRED, _BUSY, _VERSION_TOO_NEW = 410, 429, 504
_FAILURES = ApiError, OSError, EOFError, ValueError, asyncio.LimitOverrunError, msgspec.DecodeError


class _Metadata(Pod, rename="camel"):
    resource_version: str = ""

    @property
    def pod(self) -> Pod:
        return Pod(self.namespace, self.name, self.uid, self.labels, self.annotations)


class _Details(Struct, rename="camel"):
    retry_after_seconds: int = 0


class _Object(Struct):
    metadata: _Metadata
    code: int = 0  # these two of an error
    details: _Details | None = None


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
        self._version = "0"  # the latest that we have seen; at first, whatever the server has cached
        self._must_list = True

    @property
    def is_failing(self) -> bool:
        return bool(self.troubles.causes)

    async def run(self) -> None:
        ceiling = _FIRST_DELAY
        while True:
            began, at_least = time.monotonic(), 0
            try:
                if self._must_list:
                    await self._list()
                await self._follow()
            except _FAILURES as error:
                self._note(error)
                at_least = min(error.retry_after, _LONGEST_RETRY_AFTER) if isinstance(error, ApiError) else 0
            if time.monotonic() - began > _HEALTHY_SECONDS:
                ceiling = _FIRST_DELAY
            # Jittered, so that the nodes do not return to a recovering server in step.
            await asyncio.sleep(at_least + random.uniform(ceiling / 2, ceiling))
            ceiling = min(ceiling * 2, _MAX_DELAY)

    def _note(self, error: Exception) -> None:
        status, was_listing = error.status if isinstance(error, ApiError) else 0, self._must_list
        # A list is the last thing that a busy server needs. After other failures it may be another server.
        self._must_list = was_listing or status != _BUSY
        if was_listing and status in (_EXPIRED, _VERSION_TOO_NEW):
            self._version = ""  # as after etcd was restored: only its latest will do
        if status == _EXPIRED and not was_listing:
            return
        cause = "no answer in time" if isinstance(error, TimeoutError) else describe(error)
        self.troubles.report(_SUBJECT, "the connection was closed" if isinstance(error, EOFError) else cause)
        self._on_change()

    async def _list(self) -> None:
        # With a version the server answers from its cache, and with nothing older than that. Without one it
        # may read every pod of the cluster from etcd, for each node. Without `limit` there are no pages.
        query = {"resourceVersion": self._version} if self._version else {}
        async with asyncio.timeout(2 * ANSWER_SECONDS):
            lines = [line async for line in self.api.pods("PartialObjectMetadataList", query)]
        listed = msgspec.json.decode(b"".join(lines), type=_List)
        self._version, self._must_list = listed.metadata.resource_version, False
        self.pods.replace([item.metadata.pod for item in listed.items or ()], time.monotonic())
        self.troubles.resolve(_SUBJECT)

    async def _follow(self) -> None:
        seconds = random.randint(*_WATCH_SECONDS)
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(seconds),
        }
        lines = self.api.pods("PartialObjectMetadata", query)
        async with asyncio.timeout(seconds + ANSWER_SECONDS), aclosing(lines):
            async for line in lines:
                if line:
                    self._apply(msgspec.json.decode(line, type=_Event))
                elif self.is_failing:
                    self.troubles.resolve(_SUBJECT)
                    self._on_change()

    def _apply(self, event: _Event) -> None:
        metadata = event.object.metadata
        if event.type == "ERROR":
            code, details = event.object.code, event.object.details or _Details()
            raise ApiError(f"the watch failed with status {code}", code, details.retry_after_seconds)
        if event.type == "DELETED":
            self.pods.delete(metadata.pod, time.monotonic())
        elif event.type != "BOOKMARK":
            self.pods.put(metadata.pod)
        self._version = metadata.resource_version
