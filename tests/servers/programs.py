"""Finding the programs that tests need, and ports for them."""

import os
import shutil
import socket
import sys

import pytest


def require(program, how_to_get_it):
    """The path of `program`. Without it the test is skipped, or fails where skips are forbidden."""
    search = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", ""), "/usr/sbin"])
    if path := shutil.which(program, path=search):
        return path
    message = f"{program} is not installed: {how_to_get_it}"
    if os.environ.get("TAILRACE_TEST_NO_SKIPS") == "1":
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


def reserve_port():
    """A socket that holds a port without listening on it.

    Until it is closed, connections are refused and parallel tests are not given the port,
    but a server that sets SO_REUSEADDR can come and go on it.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
