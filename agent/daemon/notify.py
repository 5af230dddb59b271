"""Tell systemd how the service is doing."""

import os
import socket
import time

from agent.trouble import Troubles, describe

_SUBJECT = "notifying systemd"
_EXIT_SECONDS = 15.0  # past shutdown_timeout, for sinks and workers to close and for the last reports


class Notifier:
    def __init__(self) -> None:
        # Taken out of the environment, so that workers do not speak for the service.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        is_ours = os.environ.pop("WATCHDOG_PID", None) in (None, str(os.getpid()))
        microseconds = os.environ.pop("WATCHDOG_USEC", "")
        self._watchdog_seconds = int(microseconds) / 1e6 if is_ours and microseconds.isdecimal() else 0
        self._barked_at = 0.0
        self._is_stopping = False
        self._unsent: list[str] = []
        self._troubles = Troubles()

    def ready(self) -> None:
        self._announce("READY=1")

    def reloading(self) -> None:
        self._announce(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self, shutdown_timeout: float) -> None:
        """With the time that it needs, lest TimeoutStopSec kill it before deleted files are spooled."""
        self._announce(f"STOPPING=1\nEXTEND_TIMEOUT_USEC={int((shutdown_timeout + _EXIT_SECONDS) * 1e6)}")
        self._is_stopping = True

    def tick(self) -> None:
        """Called from the loop, whatever state the sinks are in: an outage is no reason for a restart."""
        self._send_unsent()
        is_due = self._watchdog_seconds and time.monotonic() - self._barked_at >= self._watchdog_seconds / 4
        if is_due and self._send("WATCHDOG=1"):
            self._barked_at = time.monotonic()

    def _announce(self, state: str) -> None:
        if not self._is_stopping:
            self._unsent.append(state)
            self._send_unsent()

    def _send_unsent(self) -> None:
        while self._unsent and self._send(self._unsent[0]):
            del self._unsent[0]

    def _send(self, message: str) -> bool:
        """False if it is worth another try: systemd's queue is full, as it may be at boot."""
        try:
            if self._address:
                with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                    channel.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)
        except BlockingIOError:
            return False
        except OSError as error:
            self._troubles.report(_SUBJECT, describe(error))
        else:
            self._troubles.resolve(_SUBJECT)
        return True
