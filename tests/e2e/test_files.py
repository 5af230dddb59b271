import os
import resource
from pathlib import Path

import pytest

from tests.installation import append, lines_of, numbered
from tests.rig import COMPRESSORS, rotate, text
from tests.waiting import wait_until

EVENTS_ONLY = {"rescan_interval": "1h"}


def watches(daemon):
    count = 0
    for entry in Path(f"/proc/{daemon.process.pid}/fd").iterdir():
        if os.path.realpath(entry).endswith("inotify"):
            count += (entry.parent.with_name("fdinfo") / entry.name).read_text().count("inotify wd:")
    return count


@pytest.mark.parametrize("watcher", ["auto", "watchfiles", "poll"])
def test_f01_rotations_while_frozen_arrive_oldest_first(site, watcher):
    site.configure(top={"watcher": watcher} | EVENTS_ONLY)
    append(site.log, numbered(0, 10))
    daemon = site.start()
    site.expect(numbered(0, 10))
    daemon.freeze()
    for start in 10, 20, 30:
        append(site.log, numbered(start, start + 10))
        rotate(site.log)
    daemon.thaw()
    site.expect(numbered(0, 40))
    daemon.stop()


def test_ship_reads_every_compression(site):
    for index, (extension, compress) in enumerate(COMPRESSORS.items()):
        members = [compress(text(numbered(start, start + 5))) for start in (index * 10, index * 10 + 5)]
        append(site.logs / f"{index}{extension}", b"".join(members))
    assert sorted(site.tailrace("ship", *site.logs.iterdir()).stdout.splitlines()) == numbered(0, 40)


@pytest.mark.parametrize("extension", COMPRESSORS)
def test_ship_fails_on_a_truncated_archive_after_shipping_what_it_holds(site, extension):
    archive, compress = site.logs / f"a{extension}", COMPRESSORS[extension]
    append(archive, compress(b"one\n") + compress(b"two\n")[:11])
    done = site.tailrace("ship", archive, status=1)
    assert done.stdout == b"one\n"
    assert "stops before its end" in done.stderr


def test_f15_f18_ten_thousand_files_need_128_descriptors_and_one_watch(site):
    lines = numbered(0, 10_000)
    for number, line in enumerate(lines):
        append(site.logs / f"f{number}x.log", [line])
    daemon = site.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)))
    wait_until(lambda: len(site.shipped()) >= 10_000, 60)
    append(site.logs / "f0x.log", [b"more"])
    wait_until(lambda: len(site.shipped()) > 10_000)
    assert watches(daemon) == 1
    daemon.stop()
    assert sorted(site.shipped()) == [*lines, b"more"]


def test_a_write_whose_event_is_lost_to_an_overflow_ships(site):
    queue_length = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    site.configure(top=EVENTS_ONLY)
    noise = [site.logs / "x", site.logs / "y"]
    for path in site.log, *noise:
        append(path, [b"one"])
    daemon = site.start()
    site.expect([b"one"])
    daemon.freeze()
    with open(noise[0], "ab", buffering=0) as first, open(noise[1], "ab", buffering=0) as second:
        for _ in range(queue_length // 2 + 1):
            first.write(b".")
            second.write(b".")
    append(site.log, [b"two"])
    daemon.thaw()
    site.expect([b"one", b"two"])


def test_own_output_and_state_matched_by_the_glob_are_not_read(site):
    site.configure(paths=[f"{site.logs}/*", f"{site.out.parent}/*", f"{site.state}/**"])
    append(site.log, [b"one"])
    site.once()
    site.out.rename(f"{site.out}.1")
    append(site.log, [b"two"])
    site.once()
    site.once()
    assert site.shipped() == [b"two"]


def test_redirected_standard_output_is_not_read(site):
    append(site.log, [b"one"])
    append(output := site.logs / "b.log", [b"earlier"])
    with open(output, "ab") as file:
        assert site.spawn("ship", f"{site.logs}/*.log", stdout=file).process.wait(30) == 0
    assert lines_of(output) == [b"earlier", b"one"]


def test_a_name_that_is_not_utf8_ships_as_json_once(site):
    site.configure(sinks={"out": {"type": "file", "path": str(site.out), "encoding": "json"}})
    append(site.logs / os.fsdecode(b"caf\xe9.log"), [b"one"])
    site.once()
    site.once()
    assert [event["message"] for event in site.events()] == ["one"]


def test_the_spool_keeps_a_deleted_file_for_a_sink_that_was_down(site, dead_address):
    down = {"out": {"type": "kafka", "brokers": [dead_address], "topic": "logs"}}
    site.configure(sinks=down)
    append(site.log, numbered(0, 1000))
    daemon = site.start()
    site.log.unlink()
    wait_until(lambda: any(path.stat().st_size > 13_000 for path in site.state.glob("spool/*.spool")))
    daemon.kill()
    site.configure()
    site.once()
    assert site.shipped() == numbered(0, 1000)
