"""An application that writes one log for each of logrotate's modes, and logrotate itself."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from bench.errors import TrialFailed
from bench.logs import Logs
from tests.servers.programs import require

MODES = {"create": ["create"], "copytruncate": ["copytruncate"], "compress": ["create", "compress"]}


class Application:
    """Keeps its logs open, and goes on in a renamed one until there is a new file to take its place."""

    def __init__(self, logs: Logs) -> None:
        self._logs = logs
        self._files = {path: path.open("ab", buffering=0) for path in logs.paths}

    def write(self, records_each: int) -> None:
        for path, file in self._files.items():
            with suppress(FileNotFoundError):
                if not os.path.samestat(path.stat(), os.fstat(file.fileno())):
                    file.close()
                    self._files[path] = path.open("ab", buffering=0)
            self._logs.write(self._files[path], records_each)

    def close(self) -> None:
        for file in self._files.values():
            file.close()


class Logrotate:
    """It deletes no generation, so what is in none of them at the end is what it destroyed."""

    def __init__(self, logs: Logs, directory: Path) -> None:
        config = directory / "logrotate.conf"
        stanzas = [
            "\n".join([f'"{path}" {{', "rotate 1000", *directives, "}\n"])
            for path, directives in zip(logs.paths, MODES.values(), strict=True)
        ]
        config.write_text("".join(stanzas))
        config.chmod(0o644)  # it ignores a file that others can write
        program = require("logrotate", "apt-get install logrotate")
        self._command = [program, "--force", "--state", directory / "logrotate.state", config]

    def rotate(self) -> None:
        done = subprocess.run(self._command, capture_output=True, text=True)
        if done.returncode or done.stderr:
            raise TrialFailed(f"logrotate failed: {done.stderr}")
