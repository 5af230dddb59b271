"""The control socket: one JSON line asks, and JSON lines answer. Only the agent's user can open it."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from agent.model import ConfigError, RunError
from agent.trouble import describe

SOCKET_NAME = "control.sock"
_LONGEST_ADDRESS = 100
_ANSWER_SECONDS = 10.0


class AgentDown(RunError):
    pass


@contextmanager
def _address(state_dir: str) -> Iterator[str]:
    path = os.path.join(state_dir, SOCKET_NAME)
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield path
        return
    directory = os.open(state_dir, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{directory}/{SOCKET_NAME}"
    finally:
        os.close(directory)


def listen(state_dir: str) -> socket.socket:
    """The caller holds the state directory's lock, so a socket that is there is stale."""
    listener = socket.socket(socket.AF_UNIX)
    with _address(state_dir) as address:
        with suppress(FileNotFoundError):
            os.unlink(address)
        listener.bind(address)
        os.chmod(address, 0o600)  # nobody can connect before `listen`
    listener.listen()
    return listener


def ask(
    state_dir: str | None, command: str, *, patience: float | None = _ANSWER_SECONDS, **arguments: Any
) -> Iterator[dict[str, Any]]:
    if not state_dir:
        raise ConfigError("this command finds the agent through state_dir, and none is set")
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(patience)
        try:
            with _address(state_dir) as address:
                connection.connect(address)
            connection.sendall(json.dumps({"command": command, "arguments": arguments}).encode() + b"\n")
            for line in connection.makefile("rb"):
                reply = json.loads(line)
                if "failure" in reply:
                    raise (ConfigError if reply["is_usage"] else RunError)(reply["failure"])
                if "end" in reply:
                    return
                yield reply["value"]
        except (FileNotFoundError, ConnectionRefusedError):
            raise AgentDown(f"no agent is running with the state directory {state_dir}") from None
        except OSError as error:
            raise RunError(f"cannot reach the agent of {state_dir}: {describe(error)}") from None
    raise RunError("the agent stopped before it had answered")
