"""A scratch installation for tests that drive the real command."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import yaml

from tests.waiting import wait_until

TAILRACE = str(Path(sys.executable).with_name("tailrace"))
SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def numbered(start, stop, label="line"):
    return [f"{label} {number:07}".encode() for number in range(start, stop)]


def append(path, lines):
    with open(path, "ab") as file:
        file.write(lines if isinstance(lines, bytes) else b"".join(line + b"\n" for line in lines))


def lines_of(path):
    """The whole lines of a file that may not be there yet."""
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []


class Daemon:
    def __init__(self, arguments, log_path, **options):
        self._log_path = log_path
        with open(log_path, "wb") as log:
            self.process = subprocess.Popen([TAILRACE, *map(str, arguments)], stderr=log, **options)

    @property
    def log(self):
        return self._log_path.read_text()

    def wait_for_log(self, text, timeout=15):
        wait_until(
            lambda: text in self.log or self.process.poll() is not None, timeout, f"{text!r} in the log"
        )
        assert text in self.log, self.log

    def stop(self):
        self.process.terminate()
        assert self.process.wait(20) == 0, self.log
        assert "Traceback" not in self.log, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


class Site:
    """Logs go in `logs`. By default the stream `app` ships `logs/*.log` to the file `out`."""

    def __init__(self, root):
        self.root = root
        self.logs = root / "logs"
        self.logs.mkdir()
        self.log = self.logs / "a.log"
        self.out = root / "out" / "records"
        self.state = root / "state"
        self.config = root / "tailrace.yaml"
        self.daemons = []
        self.configure()

    def configure(self, sinks=None, streams=None, top=None, **stream):
        sinks = sinks or {"out": {"type": "file", "path": str(self.out)}}
        stream = {"paths": [f"{self.logs}/*.log"], "sinks": list(sinks)} | stream
        config = {"state_dir": str(self.state), "sinks": sinks, "streams": streams or {"app": stream}}
        self.config.write_text(yaml.safe_dump(config | (top or {}), sort_keys=False))

    def spawn(self, *arguments, **options):
        daemon = Daemon(arguments, self.root / f"daemon-{len(self.daemons)}.txt", cwd=self.root, **options)
        self.daemons.append(daemon)
        return daemon

    def start(self, *arguments, **options):
        daemon = self.spawn("run", "-c", self.config, *arguments, **options)
        daemon.wait_for_log(" started")
        return daemon

    def tailrace(self, *arguments, status=0, **options):
        command = [TAILRACE, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, cwd=self.root, timeout=90, **options)
        done.stderr = done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    def once(self, *arguments, **options):
        return self.tailrace("run", "-c", self.config, "--once", *arguments, **options)

    def shipped(self):
        return lines_of(self.out)

    def events(self):
        return [json.loads(line) for line in self.shipped()]

    def expect(self, lines, timeout=15):
        wait_until(lambda: len(self.shipped()) >= len(lines), timeout, f"{len(lines)} records")
        assert self.shipped() == lines

    def dead_letters(self):
        listing = self.tailrace("dead-letters", "list", "-c", self.config, "--json").stdout
        return [json.loads(line) for line in listing.splitlines()]

    def close(self):
        for daemon in self.daemons:
            daemon.kill()
