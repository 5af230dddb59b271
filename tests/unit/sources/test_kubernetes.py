"""Pods' files on a hand-driven clock. The watch never runs here: the tests say what the API would."""

import asyncio
import json
import shutil

import pytest

from agent.config.load import build_config
from agent.model import ConfigError
from agent.sources.files.discovery import OwnFiles, Survey
from agent.sources.files.probe import Probe
from agent.sources.files.roster import DAY
from agent.sources.kubernetes import watch
from agent.sources.kubernetes.pods import LINGER_SECONDS, Pod, without_dots
from agent.sources.rules import Rules
from tests.installation import append
from tests.rig import Rig, rotate

WEB = Pod("shop", "web", "1", {"app": "web"})


class PodRig(Rig):
    def __init__(self, root, **settings):
        kubernetes = {"root": f"{root}/logs", "node": "n1"} | settings
        super().__init__(root, paths=f"{root}/logs/*/*/*.log", kubernetes=kubernetes)
        self.fields = {}

    @property
    def pods(self):
        return self.stream.gate.watch.pods

    def deliver(self, batch, position, receipts):
        self.fields |= dict.fromkeys(batch.records, batch.origin.fields["kubernetes"])
        super().deliver(batch, position, receipts)

    def write(self, line, directory="shop_web_1"):
        path = self.logs / directory / "main" / "0.log"
        path.parent.mkdir(parents=True, exist_ok=True)
        append(path, [line])
        return path

    def reconfigure(self, **settings):
        self.settings["kubernetes"] |= settings
        streams = {"app": self.settings | {"sinks": "out"}}
        config = build_config({"sinks": {"out": {"type": "stdout"}}, "streams": streams}).streams["app"]
        self.stream.reconfigure(config, Rules("app", config))
        return self.settle()


@pytest.fixture
def make(tmp_path):
    made = []
    yield lambda **settings: made.append(PodRig(tmp_path, **settings).start()) or made[-1]
    for rig in made:
        rig.crash()


def test_a_deleted_pod_is_drained_with_its_labels_and_then_forgotten(make):
    rig = make().stall()
    rig.pods.put(WEB)
    log = rig.write(b"one")
    rig.settle()
    rotate(log)
    rig.write(b"two")
    rig.settle()
    rig.pods.delete(WEB, rig.now)
    shutil.rmtree(rig.logs / "shop_web_1")
    files = list(rig.stream.roster)
    rig.settle(1).settle(LINGER_SECONDS).release()
    assert rig.records == [b"one", b"two"]
    assert [fields["labels"] for fields in rig.fields.values()] == [WEB.labels] * 2
    assert not (rig.pods.by_directory or list(rig.stream.roster) or rig.spool_files or rig.lost)
    assert [file.descriptor for file in files] == [None, None]


def test_first_lines_wait_only_briefly_for_labels(make):
    rig = make()
    rig.write(b"early")
    assert rig.settle().settle(4).records == []
    assert rig.stream.next_scan_at(3600) == pytest.approx(rig.now + 1, abs=0.01)
    assert rig.settle(1).fields == {
        b"early": {"namespace": "shop", "pod": "web", "container": "main", "node": "n1", "pod_uid": "1"}
    }


def test_application_files_may_be_in_a_directory_without_a_uid(make):
    rig = make(layout="files")
    rig.pods.put(WEB)
    rig.write(b"line", "shop_web")
    assert rig.settle().fields == {
        b"line": {"namespace": "shop", "pod": "web", "node": "n1", "pod_uid": "1", "labels": WEB.labels}
    }


def test_namespaces_and_our_own_pod_are_told_by_the_path(make):
    rig = make(watch=False, namespaces="team-*", exclude_namespaces="team-b", own_pod="team-a/agent")
    for directory in "team-a_web_1", "team-b_web_2", "other_web_3", "team-a_agent_4", "no-pod":
        rig.write(directory.encode(), directory)
    assert rig.settle().records == [b"team-a_web_1"]


@pytest.mark.parametrize(
    ("requirement", "is_selected"),
    [
        ("app", True),
        ("!app", False),
        ("app=web", True),
        ("app=db", False),
        ("app!=web", False),
        ("x!=y", True),
    ],
)
def test_an_unknown_pod_is_held_through_deletion_and_restart(make, requirement, is_selected):
    rig = make(labels=requirement)
    rig.write(b"line")
    rig.settle().settle(60)
    shutil.rmtree(rig.logs / "shop_web_1")
    assert rig.settle(1).restart().settle(60).records == []
    assert "held back" in rig.stream.problems()[0]
    rig.pods.put(WEB)
    assert rig.settle().settle(1).records == [b"line"] * is_selected
    assert not (rig.stream.problems() or rig.spool_files)


def test_held_logs_can_be_let_through_by_a_reload(make):
    rig = make(labels="app")
    rig.write(b"line")
    assert rig.settle().settle(60).records == []
    assert rig.reconfigure(unknown_pods="ship").records == [b"line"]


def test_deleted_logs_of_a_pod_never_seen_count_as_lost_after_a_day(make):
    rig = make(labels="app")
    rig.write(b"line")
    rig.settle()
    shutil.rmtree(rig.logs / "shop_web_1")
    assert rig.settle(1).settle(2 * DAY).lost == {}  # the API has not answered yet
    rig.pods.replace([], rig.now)
    assert (rig.settle().lost, rig.records, rig.spool_files) == ({"pod_unknown": 5}, [], [])


def test_a_pod_that_opts_out_is_read_no_further(make):
    rig = make(annotations="!quiet")
    rig.pods.put(WEB)
    rig.write(b"public")
    rig.settle()
    rig.pods.put(Pod("shop", "web", "1", annotations={"quiet": ""}))
    rig.write(b"private")
    assert rig.settle().settle(60).records == [b"public"]


def test_links_lead_nowhere_outside_a_pods_directory(make, tmp_path):
    rig = make(watch=False, layout="files", exclude_namespaces="bank")
    outside = tmp_path / "outside"
    outside.mkdir()
    for name in "x.log", "x.log.1":
        append(outside / name, [b"of the host"])
    main = rig.write(b"own").parent
    (main / "host.log").symlink_to(outside / "x.log")
    (main / "neighbour.log").symlink_to(rig.write(b"of another pod", "bank_vault_2"))
    (main.parent / "linked").symlink_to(outside)
    append(main / "data", [b"by a link inside"])
    (main / "inside.log").symlink_to("data")
    assert sorted(rig.settle().settle(10).records) == [b"by a link inside", b"own"]
    assert list(rig.stream.passed_over.values()).count("leads out of its pod's directory") == 3


def test_a_link_made_after_the_scan_is_not_followed(make, tmp_path):
    rig = make(watch=False)
    main = rig.write(b"line").parent
    [sighting] = Survey(rig.stream.selection, {}, OwnFiles()).sightings.values()
    main.symlink_to(main.rename(tmp_path / "outside"))
    with pytest.raises(OSError, match="symbolic link"):
        Probe(sighting)


def test_the_runtimes_links_are_followed_once_its_directory_is_named(make, tmp_path):
    rig = make(watch=False)
    (tmp_path / "docker").mkdir()
    link = rig.write(b"line")
    link.symlink_to(link.rename(tmp_path / "docker" / "id-json.log"))
    assert rig.settle().records == []
    assert rig.reconfigure(runtime_directory=str(tmp_path / "docker")).fields[b"line"]["pod"] == "web"


def test_label_keys_lose_their_dots_and_stay_distinct():
    assert without_dots({"a.b": "1", "a_b": "2", "a": "3"}) == {"a": "3", "a_b": "2", "a_b_": "1"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labels": "a in (b)"}, "is not KEY"),
        ({"labels": "a!=b,c!=d"}, "as a list"),
        ({"labels": "a", "watch": False}, "needs watch"),
        ({"api_server": "http://127.0.0.1:1"}, "https://"),
        ({"layout": "files", "runtime_directory": "/x"}, "needs layout"),
    ],
)
def test_bad_settings_are_refused(tmp_path, settings, message):
    with pytest.raises(ConfigError, match=message):
        PodRig(tmp_path, **settings).start()


def test_the_watch_resumes_from_a_bookmark_and_lists_again_when_expired(monkeypatch):
    """A real server sends its first bookmark after a minute, and expires versions after several."""
    monkeypatch.setattr(watch, "_FIRST_DELAY", 0.001)

    def listing(version, name):
        pod = {"metadata": {"namespace": "n", "name": name, "uid": "1"}}
        return {"metadata": {"resourceVersion": version}, "items": [pod]}

    answers = [
        {"metadata": {}},  # no items: not to be taken for a node without pods
        listing("5", "old"),
        {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "9"}}},
        {"type": "ERROR", "object": {"metadata": {}, "code": 410}},
        listing("20", "new"),
    ]
    asked = []

    class Script:
        async def pods(self, kind, query):
            asked.append((query.get("resourceVersion"), watcher.is_failing))
            if not answers:
                raise LookupError
            yield json.dumps(answers.pop(0)).encode()

    watcher = watch.Watch(Script(), lambda: None)
    with pytest.raises(LookupError):
        asyncio.run(watcher.run())
    assert asked == [("0", False), ("0", True), ("5", False), ("9", False), ("9", False), ("20", False)]
    watcher.pods.prune(float("inf"), lambda directory: False)
    assert list(watcher.pods.by_directory) == ["n_new", "n_new_1"]
