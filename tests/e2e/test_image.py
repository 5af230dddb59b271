"""The Dockerfile, built by buildah on the root file system that .ci/run makes."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.installation import append, lines_of, numbered
from tests.servers.programs import require
from tests.waiting import wait_until

PROJECT = Path(__file__).parents[2]
BASE = Path(os.environ.get("TAILRACE_TEST_IMAGE_BASE", "/opt/tailrace-image-base.tar"))
USER = 10001
CONFIG = """
sinks: {out: {type: file, path: /var/log/tailrace/records}}
streams: {app: {paths: /var/log/app/*.log, sinks: out}}
"""


class Buildah:
    """Has a store of its own."""

    def __init__(self, store):
        program = require("buildah", "apt-get install buildah")
        self.command = [program, "--storage-driver=vfs", f"--root={store}/root", f"--runroot={store}/run"]

    def __call__(self, *arguments, status=0):
        done = subprocess.run([*self.command, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout.strip()


@pytest.fixture
def buildah(tmp_path):
    if os.geteuid() or not BASE.exists():
        give_up = pytest.fail if os.environ.get("TAILRACE_TEST_NO_SKIPS") == "1" else pytest.skip
        give_up(f"this needs root and {BASE}, which .ci/run makes")
    yield Buildah(tmp_path / "store")
    shutil.rmtree(tmp_path / "store", ignore_errors=True)


def download_wheels(directory):
    """Here rather than in the build, which has not this machine's settings for pip."""
    needed = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", directory, "--only-binary=:all:"]
    command += ["--python-version=3.11", "--constraint", PROJECT / "requirements.txt", "hatchling", *needed]
    return subprocess.Popen(command)


def build(buildah, wheels):
    with download_wheels(wheels) as download:
        base = buildah("from", "scratch")
        buildah("add", base, BASE, "/")
        buildah("config", "--env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", base)
        buildah("commit", "--rm", base, "base")
    assert download.returncode == 0
    options = ["--isolation=chroot", "--pull-never", "--format=docker", f"--volume={wheels}:/wheels:ro"]
    options += [f"--build-arg={pair}" for pair in ("BASE=base", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels")]
    buildah("bud", *options, "--tag=tailrace", PROJECT)
    return json.loads(buildah("inspect", "--type=image", "tailrace"))["Docker"]["config"]


@pytest.mark.timeout(420)
def test_the_image_ships_a_file_unprivileged_and_reports_its_health(buildah, tmp_path):
    image = build(buildah, tmp_path / "wheels")
    mounts = {
        "/etc/tailrace": "etc",
        "/var/log/app": "logs",
        "/var/log/tailrace": "out",
        "/var/lib/tailrace": "state",
    }
    for name in mounts.values():
        (tmp_path / name).mkdir()
        os.chown(tmp_path / name, USER, USER)
    (tmp_path / "etc/tailrace.yaml").write_text(CONFIG)
    append(tmp_path / "logs/a.log", numbered(0, 1000))
    run = [
        "run",
        "--isolation=chroot",
        *(f"--volume={tmp_path / name}:{path}" for path, name in mounts.items()),
    ]
    run += [buildah("from", "--pull-never", "tailrace"), "--"]
    health_check = image["Healthcheck"]["Test"][1:]
    out = tmp_path / "out/records"

    buildah(*run, *health_check, status=1)
    # The shell becomes the entry point, and so tells its process id.
    start = [*run, "sh", "-c", 'echo $$; exec "$@"', "sh", *image["Entrypoint"], *image["Cmd"]]
    with subprocess.Popen(
        [*buildah.command, *start], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as container:
        entry_point = container.stdout.readline().decode().strip()
        try:
            wait_until(lambda: len(lines_of(out)) >= 1000 or container.poll() is not None, 60, "the records")
            buildah(*run, *health_check)
        finally:
            buildah(*run, "sh", "-c", f"kill -TERM {int(entry_point)}")
        assert container.wait(30) == 0
    assert lines_of(out) == numbered(0, 1000)
    assert out.stat().st_uid == USER
