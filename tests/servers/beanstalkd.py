"""A real beanstalkd, written to and read back through plain greenstalk calls."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import greenstalk

from tests.servers.programs import is_listening, require, reserve_port
from tests.waiting import wait_until

TUBE = "syslog"


class Beanstalkd:
    """With a directory it keeps a binlog there, and so its jobs across restarts."""

    def __init__(self, directory=None, max_job_bytes=65535):
        self._reservation = reserve_port()
        self._process = None
        self.port = self._reservation.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.max_job_bytes = max_job_bytes
        program = require("beanstalkd", "apt-get install beanstalkd")
        self._command = [program, "-l", "127.0.0.1", "-p", str(self.port), "-z", str(max_job_bytes)]
        if directory:
            Path(directory).mkdir(parents=True, exist_ok=True)
            self._command += ["-b", str(directory)]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._reservation.close()

    def start(self):
        self._process = process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL)
        wait_until(lambda: process.poll() is not None or is_listening(self.port), what="beanstalkd to listen")
        assert process.poll() is None, "beanstalkd did not start"

    def stop(self):
        """It has no clean stop. `start` brings it back on the same port."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        """Go silent: connections are still accepted, and what they carry is acted on after `thaw`."""
        self._process.send_signal(signal.SIGSTOP)
        os.waitpid(self._process.pid, os.WUNTRACED)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def refuse_jobs(self):
        """Answer every put with DRAINING, until a restart."""
        self._process.send_signal(signal.SIGUSR1)
        wait_until(lambda: self.stats()["draining"] == "true", what="drain mode")

    def client(self, tube=TUBE):
        return greenstalk.Client(("127.0.0.1", self.port), encoding=None, use=tube, watch=tube)

    def put(self, bodies, tube=TUBE, **options):
        with self.client(tube) as client:
            return [client.put(body, **options) for body in bodies]

    def take(self, tube=TUBE):
        """Remove the jobs that are ready, and return their bodies in order."""
        bodies = []
        with self.client(tube) as client, suppress(greenstalk.TimedOutError):
            while True:
                job = client.reserve(0)
                client.delete(job)
                bodies.append(job.body)
        return bodies

    def stats(self):
        with self.client() as client:
            return client.stats()

    def count(self, tube=TUBE, states=("ready", "reserved", "delayed", "buried")):
        with self.client(tube) as client:
            stats = client.stats_tube(tube)
        return sum(stats[f"current-jobs-{state}"] for state in states)
