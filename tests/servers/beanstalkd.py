"""A real beanstalkd, written to and read back through plain greenstalk calls."""

import signal
from contextlib import suppress
from pathlib import Path

import greenstalk

from tests.servers.process import Server
from tests.servers.programs import is_listening, require
from tests.waiting import wait_until

TUBE = "syslog"


class Beanstalkd(Server):
    """With a directory it keeps a binlog there, and so its jobs across restarts."""

    def __init__(self, directory=None, max_job_bytes=65535):
        super().__init__()
        program = require("beanstalkd", "apt-get install beanstalkd")
        self.port = self._own_port()
        self._process = self._own_process("beanstalkd")
        self.freeze, self.thaw = self._process.freeze, self._process.thaw
        self.address = f"127.0.0.1:{self.port}"
        self.max_job_bytes = max_job_bytes
        self._command = [program, "-l", "127.0.0.1", "-p", str(self.port), "-z", str(max_job_bytes)]
        if directory:
            Path(directory).mkdir(parents=True, exist_ok=True)
            self._command += ["-b", str(directory)]

    def start(self):
        self._process.spawn(self._command)
        self._process.wait_for(lambda: is_listening(self.port))

    def stop(self):
        """It has no clean stop. `start` brings it back on the same port."""
        self._process.kill()

    def refuse_jobs(self):
        """Answer every put with DRAINING, until a restart."""
        self._process.signal(signal.SIGUSR1)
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
