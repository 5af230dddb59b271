import os
import socket
from contextlib import suppress

import pytest

from agent.daemon.notify import Notifier


@pytest.fixture
def systemd(monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("")  # an abstract name of the kernel's choosing
        listener.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + listener.getsockname()[1:].decode())
        yield listener


def heard(systemd):
    messages = []
    with suppress(BlockingIOError):
        while True:
            messages.append(systemd.recv(999))
    return messages


def test_readiness_is_told_again_if_the_queue_was_full(systemd):
    def offer():
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as other:
            other.sendto(b"STATUS=busy", socket.MSG_DONTWAIT, systemd.getsockname())

    with suppress(BlockingIOError):
        while True:
            offer()
    notifier = Notifier()
    notifier.ready()
    assert b"READY=1" not in heard(systemd)
    notifier.tick()
    assert heard(systemd) == [b"READY=1"]


def test_a_stop_asks_for_its_time_and_is_the_last_state(systemd):
    notifier = Notifier()
    notifier.stopping(60)
    notifier.ready()  # of a reload that was under way
    notifier.stopping(60)
    assert heard(systemd) == [b"STOPPING=1\nEXTEND_TIMEOUT_USEC=75000000"]


@pytest.mark.parametrize(
    ("is_ours", "microseconds", "barks"), [(True, "1000", 1), (False, "1000", 0), (True, "1s", 0)]
)
def test_the_watchdog_is_fed_only_if_it_is_ours(systemd, monkeypatch, is_ours, microseconds, barks):
    monkeypatch.setenv("WATCHDOG_PID", str(os.getpid() if is_ours else os.getppid()))
    monkeypatch.setenv("WATCHDOG_USEC", microseconds)
    Notifier().tick()
    assert heard(systemd) == [b"WATCHDOG=1"] * barks


def test_a_socket_that_is_not_there_is_named(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "none"))
    Notifier().ready()
    assert caplog.messages == ["notifying systemd: No such file or directory"]
