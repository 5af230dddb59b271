"""A real Prometheus that scrapes one target, and its promtool."""

import json
import subprocess
import urllib.error
import urllib.parse
import urllib.request

from tests.servers.process import Server
from tests.servers.programs import require
from tests.waiting import wait_until

_HOW = "apt-get install prometheus"
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(address, path):
    """The status and the body."""
    try:
        with _direct.open(f"http://{address}{path}", timeout=15) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except urllib.error.URLError:
        return None, ""


def promtool(*arguments, **options):
    done = subprocess.run([require("promtool", _HOW), *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


class Prometheus(Server):
    def __init__(self, directory, target):
        super().__init__()
        program = require("prometheus", _HOW)
        self.address = f"127.0.0.1:{self._own_port()}"
        self._process = self._own_process("Prometheus")
        job = {"job_name": "tailrace", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}
        (directory / "prometheus.yaml").write_text(json.dumps({"scrape_configs": [job]}))
        self._command = [
            program,
            f"--config.file={directory}/prometheus.yaml",
            f"--storage.tsdb.path={directory}/tsdb",
            f"--web.listen-address={self.address}",
            "--log.level=error",
        ]

    def start(self):
        self._process.spawn(self._command)

    def query(self, expression):
        wait_until(lambda: get(self.address, "/-/ready")[0] == 200, 60, "Prometheus to start", 0.1)
        status, body = get(self.address, "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        assert status == 200, body
        return [float(series["value"][1]) for series in json.loads(body)["data"]["result"]]
