"""Tell systemd how the service is doing."""

import os
import socket
import time
from contextlib import suppress


class Notifier:
    def __init__(self) -> None:
        # Taken out of the environment, so that workers do not speak for the service.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        is_ours = os.environ.pop("WATCHDOG_PID", None) in (None, str(os.getpid()))
        self._watchdog_seconds = int(os.environ.pop("WATCHDOG_USEC", "0") or 0) / 1e6 if is_ours else 0
        self._barked_at = 0.0
        self._is_stopping = False

    def ready(self) -> None:
        self._send("READY=1")

    def reloading(self) -> None:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def tick(self, is_stopping: bool) -> None:
        """Called from the loop, whatever state the sinks are in: an outage is no reason for a restart."""
        if is_stopping and not self._is_stopping:
            self._is_stopping = True
            self._send("STOPPING=1")
        if self._watchdog_seconds and time.monotonic() - self._barked_at >= self._watchdog_seconds / 4:
            self._barked_at = time.monotonic()
            self._send("WATCHDOG=1")

    def _send(self, message: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)
