import json
import signal
import socket

import pytest
import yaml

from tests.installation import append, lines_of, numbered
from tests.waiting import wait_until


def file_sink(path):
    return {"type": "file", "path": str(path), "encoding": "raw"}


def reload(site, status=0):
    return site.tailrace("reload", "-c", site.config, status=status).stderr


def test_sighup_adds_a_stream_and_leaves_the_other_alone(site):
    site.configure(top={"watch_config": False})
    daemon = site.start()
    append(site.log, [b"one"])
    site.expect([b"one"])
    append(site.logs / "b.txt", [b"new stream"])
    (site.root / "conf.d").mkdir()
    (site.root / "conf.d" / "b.yaml").write_text(f"streams: {{b: {{paths: {site.logs}/b.txt, sinks: out}}}}")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("reloaded: 1 streams and 0 lanes changed")
    site.expect([b"one", b"new stream"])
    append(site.log, [b"two"])
    site.expect([b"one", b"new stream", b"two"])


def test_a_configmaps_link_swap_is_noticed(site):
    for version in "1", "2":
        (site.root / version).mkdir()
        site.configure({"out": file_sink(site.root / version / "out")})
        site.config.rename(site.root / version / "tailrace.yaml")
    (site.root / "..data").symlink_to("1")
    site.config.symlink_to("..data/tailrace.yaml")
    daemon = site.start()
    append(site.log, [b"one"])
    wait_until(lambda: lines_of(site.root / "1" / "out"))
    (site.root / "..new").symlink_to("2")
    (site.root / "..new").rename(site.root / "..data")
    daemon.wait_for_log("reloaded: 0 streams and 1 lanes changed")
    append(site.log, [b"two"])
    assert wait_until(lambda: lines_of(site.root / "2" / "out")) == [b"two"]
    assert lines_of(site.root / "1" / "out") == [b"one"]


def test_reloads_in_mid_flow_neither_lose_nor_repeat(site):
    site.configure(top={"watch_config": False})
    daemon = site.start()
    for turn in range(4):
        append(site.log, numbered(turn * 100_000, turn * 100_000 + 100_000))
        sink = file_sink(site.out) | {"sort_keys": bool(turn % 2)}
        site.configure({"out": sink}, max_record_bytes=1000 + turn, top={"watch_config": False})
        reload(site)
    site.expect(numbered(0, 400_000))
    daemon.stop()


def test_a_stream_that_is_removed_and_put_back_resumes(site):
    other = {"other": {"paths": f"{site.logs}/none", "sinks": "out"}}
    site.start()
    append(site.log, [b"one"])
    site.expect([b"one"])
    site.configure(streams=other)
    reload(site)
    append(site.log, [b"two"])
    site.configure()
    reload(site)
    site.expect([b"one", b"two"])


def move_a_chunker_off_a_dead_sink(site, apply):
    blocker = site.root / "blocked"
    blocker.touch()  # so that the sink's directory cannot be made
    sinks = {"out": file_sink(site.out), "slow": file_sink(blocker / "slow")}
    site.configure(
        sinks,
        {
            "app": {
                "paths": str(site.log),
                "sinks": "out",
                "chunkers": {"odd": {"regex": "[13579]$", "sinks": "slow"}},
            }
        },
    )
    daemon = site.start()
    lines = numbered(0, 600_000)
    append(site.log, lines[:500_000])
    site.expect(lines[:500_000:2], timeout=40)
    site.configure(sinks, {"app": {"paths": str(site.log), "sinks": "out"}})
    apply(daemon)
    append(site.log, lines[500_000:])
    blocker.unlink()
    wait_until(lambda: len(lines_of(blocker / "slow")) >= 250_000, 40)
    site.expect(lines[:500_000:2] + lines[500_000:])
    assert lines_of(blocker / "slow") == lines[1:500_000:2]


def test_a_routing_change_loses_nothing_that_a_slow_lane_has_yet_to_read(site):
    move_a_chunker_off_a_dead_sink(site, lambda daemon: reload(site))


def test_nor_does_one_made_while_the_agent_is_down(site):
    def restart(daemon):
        daemon.stop()
        site.start()

    move_a_chunker_off_a_dead_sink(site, restart)


def test_f45_reloads_and_the_exit_are_bounded_with_a_sink_down(site, noida):
    topic = noida.create_topic()
    sink = {"type": "kafka", "brokers": noida.address, "topic": topic}
    top = {"watch_config": False, "shutdown_timeout": "1s"}
    site.configure({"events": sink}, top=top)
    noida.freeze()
    daemon = site.start()
    append(site.log, numbered(0, 1000))
    site.configure({"events": sink | {"compression": "lz4"}}, top=top)
    assert "1 lanes changed" in reload(site)
    good = site.config.read_text()
    site.config.write_text(good.replace("paths", "pths"))
    assert "did you mean 'paths'" in reload(site, status=2)
    assert "the old one goes on" in daemon.log
    daemon.stop()
    noida.thaw()
    site.config.write_text(good)
    site.once()
    assert list(dict.fromkeys(noida.values(topic))) == numbered(0, 1000)


def test_a_changed_queue_stream_is_restarted_with_its_workers(site, beanstalkd):
    def configure(env):
        stream = {
            "beanstalk": {"server": beanstalkd.address, "tube": "t"},
            "fields": {"env": env},
            "sinks": "out",
        }
        site.configure(streams={"q": stream}, top={"watch_config": False})

    seen = []
    for arguments in [], ["-w", "1"]:
        configure("old")
        daemon = site.start(*arguments)
        for env in "old", "new":
            configure(env)
            reload(site)
            site.tailrace("ship", "-", "--to", f"beanstalk://{beanstalkd.address}/t", input=b"{}\n")
            seen.append(env)
            wait_until(lambda: len(site.shipped()) >= len(seen))
        daemon.stop()
    assert [event["env"] for event in site.events()] == seen


def test_systemd_hears_of_start_life_reload_and_stop(site):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")  # an abstract name of the kernel's choosing
        systemd.settimeout(15)

        def hears(word):
            while not systemd.recv(999).startswith(word):
                pass

        name = "@" + systemd.getsockname()[1:].decode()
        daemon = site.start(env={"NOTIFY_SOCKET": name, "WATCHDOG_USEC": "1000000"})
        assert systemd.recv(999) == b"READY=1"
        assert systemd.recv(999) == systemd.recv(999) == b"WATCHDOG=1"
        daemon.process.send_signal(signal.SIGHUP)
        hears(b"RELOADING=1\nMONOTONIC_USEC=")
        hears(b"READY=1")
        daemon.stop()
        hears(b"STOPPING=1")


def test_the_log_can_be_json_and_a_flood_of_one_kind_is_cut_short(site):
    site.configure(top={"log_format": "json"})
    for number in range(200):
        (site.logs / f"{number}\n.log").symlink_to("nowhere")
    events = [json.loads(line) for line in site.start().log.splitlines()]
    errors = [event["message"] for event in events if event["level"] == "error"]
    assert len(errors) == 60 and "left out" in errors[-1]
    assert yaml.safe_load(events[-1]["timestamp"]).tzinfo


def test_a_file_that_is_excluded_and_then_taken_again_resumes(site):
    site.start()
    append(site.log, [b"one"])
    site.tailrace("drain", "-c", site.config)
    site.configure(exclude="a.log")
    reload(site)
    append(site.log, [b"two"])
    site.configure()
    reload(site)
    site.expect([b"one", b"two"])


def test_a_half_line_of_a_file_and_sink_that_are_both_dropped_harms_nothing(site):
    site.configure({"old": file_sink(site.root / "old")}, partial_line_timeout="1s")
    daemon = site.start()
    append(site.log, b"one\nhal")
    wait_until(lambda: lines_of(site.root / "old"))
    site.configure(paths=f"{site.logs}/*.txt", partial_line_timeout="1s")
    reload(site)
    append(site.logs / "b.txt", b"later half")  # its timeout comes after the other's
    site.expect([b"later half"])
    daemon.stop()


@pytest.mark.parametrize("how", ["reload", "restart", "one by one"])
def test_what_only_removed_sinks_would_have_had_becomes_dead_letters_once(site, dead_address, how):
    dead = {"type": "beanstalk", "server": dead_address}
    chunkers = {
        "odd": {"regex": "[13579]$", "sinks": {"far": {"tube": "t", "ttr": "1m"}, "further": {}}},
        "shared": {"regex": "0$", "sinks": ["further", "out"]},
    }
    sinks, top = {"out": file_sink(site.out)}, {"watch_config": False}
    stream = {"paths": str(site.log), "sinks": "out"}
    site.configure(sinks | {"far": dead, "further": dead}, {"app": stream | {"chunkers": chunkers}}, top)
    daemon = site.start()
    lines = numbered(0, 40_010)
    append(site.log, lines[:40_000])
    site.expect(lines[:40_000:2])
    if how == "one by one":
        site.configure(sinks | {"further": dead}, {"app": stream}, top)
        reload(site)
    site.configure(sinks, {"app": stream}, top)
    if how != "restart":
        reload(site)
    else:
        daemon.stop()
        daemon = site.start()
    append(site.log, lines[40_000:])
    site.tailrace("drain", "-c", site.config)
    daemon.stop()
    assert site.shipped() == lines[:40_000:2] + lines[40_000:]
    assert "LOST" not in daemon.log
    site.tailrace("dead-letters", "replay", "-c", site.config)
    site.once()
    assert (sorted(site.shipped()), site.dead_letters()) == (lines, [])
