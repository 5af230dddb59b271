import json
import socket
import subprocess

from tests.installation import append, lines_of, numbered
from tests.waiting import wait_until


def operate(site, *arguments, **options):
    return site.tailrace(*arguments, "-c", site.config, **options).stderr


def with_two_sinks(site):
    other = site.root / "other"
    site.configure(
        {name: {"type": "file", "path": str(path)} for name, path in [("out", site.out), ("other", other)]}
    )
    site.start()
    return other


def test_ping_tells_whether_an_agent_runs_and_the_socket_is_private(site):
    assert "no agent is running" in operate(site, "ping", status=1)
    daemon = site.start()
    operate(site, "ping")
    assert (site.state / "control.sock").stat().st_mode & 0o777 == 0o600
    daemon.kill()
    assert "no agent is running" in operate(site, "ping", status=1)


def test_a_state_directory_too_long_for_a_socket_address_works(site):
    state = site.root / ("d" * 120)
    site.start("--state-dir", state)
    operate(site, "ping", "--state-dir", state)


def test_a_paused_sink_waits_alone_and_catches_up(site):
    other = with_two_sinks(site)
    assert "did you mean 'other'" in operate(site, "pause", "--sink", "othr", status=2)
    operate(site, "pause", "app", "--sink", "other")
    append(site.log, numbered(0, 100))
    site.expect(numbered(0, 100))
    assert "left unsent" in operate(site, "drain", "--timeout", "300ms", status=1)
    assert lines_of(other) == []
    operate(site, "resume")
    wait_until(lambda: lines_of(other) == numbered(0, 100))


def test_rewind_ships_a_file_again_to_one_sink(site):
    other = with_two_sinks(site)
    append(site.log, [b"one", b"two"])
    operate(site, "drain")
    operate(site, "rewind", "logs/a.log", "--sink", "out", "--offset", "4")
    site.expect([b"one", b"two", b"two"])
    assert lines_of(other) == [b"one", b"two"]
    assert "nothing that matches" in operate(site, "rewind", "logs/none.log", status=1)


def test_drain_ships_the_half_line_and_the_agent_goes_on(site):
    site.start()
    append(site.log, b"one\nhal")
    operate(site, "drain")
    assert site.shipped() == [b"one", b"hal"]
    append(site.log, b"f\ntwo\nthr")
    site.expect([b"one", b"hal", b"half", b"two"])


def test_a_sidecar_drains_to_the_last_line_on_sigterm(site):
    site.configure(top={"drain_on_stop": True, "shutdown_timeout": "30s"})
    daemon = site.start()
    daemon.freeze()
    append(site.logs / "late.log", b"\n".join(numbered(0, 500_000)))
    daemon.process.terminate()
    daemon.thaw()
    assert daemon.process.wait(40) == 0
    assert site.shipped() == numbered(0, 500_000)


def test_a_sidecar_with_a_dead_sink_gives_up_in_time_and_says_so(site, dead_address):
    sink = {"type": "kafka", "brokers": dead_address, "topic": "logs"}
    site.configure({"events": sink}, top={"drain_on_stop": True, "shutdown_timeout": "2s"})
    daemon = site.start()
    append(site.log, [b"one"])
    daemon.process.terminate()
    assert daemon.process.wait(15) == 1
    assert "left unsent" in daemon.log


def test_tap_shows_redacted_events_and_changes_nothing(site):
    site.configure(redact=r"\d+")
    site.start()
    tap = site.spawn("tap", "app", "-n", "2", "-c", site.config, stdout=subprocess.PIPE)
    tap.wait_for_log("tapping app")
    append(site.log, [b"pin 1234", b"b", b"c"])
    output, _ = tap.process.communicate(timeout=15)
    assert [json.loads(line)["message"] for line in output.splitlines()] == ["pin [REDACTED]", "b"]
    site.expect([b"pin [REDACTED]", b"b", b"c"])


def test_a_busy_port_is_a_clear_error_at_start(site):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        site.configure(top={"http": holder.getsockname()[1]})
        assert "in use" in operate(site, "run", status=1)
