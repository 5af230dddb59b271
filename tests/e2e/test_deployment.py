"""The systemd unit and the examples that go with it."""

import subprocess
from pathlib import Path

from tests.installation import TAILRACE, append, numbered
from tests.servers.programs import require

PROJECT = Path(__file__).parents[2]
UNIT = PROJECT / "systemd/tailrace.service"


def analyze(*arguments):
    command = [require("systemd-analyze", "apt-get install systemd"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_unit_is_valid(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/tailrace/bin/tailrace", TAILRACE))
    assert UNIT.name not in analyze("verify", "--recursive-errors=yes", unit).stderr


def test_the_unit_has_an_exposure_of_at_most_2():
    assert "Overall exposure level" in analyze("security", "--offline=true", "--threshold=20", UNIT).stdout


def test_the_example_configuration_is_valid(site):
    assert b"stream app -> local" in site.tailrace("check", "-c", PROJECT / "etc/tailrace.yaml").stdout


def test_nothing_is_lost_under_the_example_rotation(site):
    example = (PROJECT / "etc/logrotate/app").read_text()
    rules = site.root / "logrotate.conf"
    rules.write_text(
        example.replace("/var/log/app", str(site.logs)).replace("systemctl try-reload-or-restart", "true")
    )
    logrotate = [require("logrotate", "apt-get install logrotate"), "-f", "-s", site.root / "status", rules]
    append(site.log, numbered(0, 10))
    site.once()
    for start in 10, 20, 30:
        append(site.log, numbered(start, start + 10))
        subprocess.run(logrotate, check=True)
    site.once()
    assert (site.logs / "a.log.3.gz").exists()
    assert site.shipped() == numbered(0, 40)
