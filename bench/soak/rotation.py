"""An application that writes one log for each of logrotate's modes, and logrotate itself."""

import os
import subprocess
from contextlib import nullcontext, suppress
from pathlib import Path
from threading import Lock

from bench.errors import TrialFailed
from bench.logs import Logs
from tests.servers.programs import require

MODES = {"create": ["create"], "copytruncate": ["copytruncate"], "compress": ["create", "compress"]}


class Application:
    """Keeps its logs open, and goes on in a renamed one until there is a new file to take its place."""

    def __init__(self, logs: Logs, copying: Lock) -> None:
        """While `copying` is held, it writes only the first log, which is just renamed."""
        self._logs, self._copying = logs, copying
        self._files = {path: path.open("ab", buffering=0) for path in logs.paths}

    def write(self, records_each: int) -> None:
        renamed, *copied = self._files
        self._write(renamed, records_each)
        if self._copying.acquire(blocking=False):
            try:
                for path in copied:
                    self._write(path, records_each)
            finally:
                self._copying.release()

    def close(self) -> None:
        for file in self._files.values():
            file.close()

    def _write(self, path: Path, records: int) -> None:
        with suppress(FileNotFoundError):
            if not os.path.samestat(path.stat(), os.fstat(self._files[path].fileno())):
                self._files[path].close()
                self._files[path] = path.open("ab", buffering=0)
        self._logs.write(self._files[path], records)


class Logrotate:
    """It saves a copy in `deleted` of each generation that it deletes, so that every line can be traced."""

    def __init__(self, logs: Logs, directory: Path, generations: int, *, spares_lines: bool = False) -> None:
        """It destroys what is written to a log as it copies it. `spares_lines` holds those writes back."""
        self.copying = Lock()
        self._turn = self.copying if spares_lines else nullcontext()
        self.deleted = directory / "deleted"
        self.deleted.mkdir()
        save = ["preremove", f'cp "$1" "$(mktemp -p "{self.deleted}" --suffix "-${{1##*/}}")"', "endscript"]
        config = directory / "logrotate.conf"
        stanzas = [
            "\n".join([f'"{path}" {{', f"rotate {generations}", *directives, *save, "}\n"])
            for path, directives in zip(logs.paths, MODES.values(), strict=True)
        ]
        config.write_text("".join(stanzas))
        config.chmod(0o644)  # it ignores a file that others can write
        program = require("logrotate", "apt-get install logrotate")
        self._command = [program, "--force", "--state", directory / "logrotate.state", config]

    def rotate(self) -> None:
        with self._turn:
            done = subprocess.run(self._command, capture_output=True, text=True)
        if done.returncode or done.stderr:
            raise TrialFailed(f"logrotate failed: {done.stderr}")
