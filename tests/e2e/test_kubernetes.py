"""The shipped manifests, and the agent with their ServiceAccount, on a real API server."""

import os
import shutil
import signal
import uuid
from pathlib import Path

import pytest
import yaml

from agent.config.load import load_config
from tests.installation import append
from tests.servers.kubernetes import Kubernetes, make_certificate
from tests.waiting import wait_until

MANIFESTS = Path(__file__).parents[2] / "etc" / "kubernetes"


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with Kubernetes(tmp_path_factory.mktemp("kubernetes")) as cluster:
        cluster.kubectl("apply", "-k", MANIFESTS / "daemonset")
        cluster.token = cluster.kubectl("create", "token", "tailrace", "-n", "tailrace")
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.start()
    return shared_cluster


class Node:
    """Runs the DaemonSet's stream, with the environment that its pod would have."""

    def __init__(self, site, cluster):
        self.site, self.cluster = site, cluster
        self.name = f"node-{uuid.uuid4().hex[:8]}"
        self.token_file = site.root / "token"
        self.token_file.write_text(cluster.token)
        self.environment = os.environ | {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(cluster.port),
            "NODE_NAME": self.name,
            "POD_NAMESPACE": "tailrace",
            "POD_NAME": "tailrace-x",
        }
        self.configure()

    def configure(self, out=None, **settings):
        shipped = (MANIFESTS / "daemonset/tailrace.yaml").read_text()
        stream = yaml.safe_load(shipped.replace("/var/log/pods", str(self.site.logs)))["streams"]["pods"]
        access = {"token_file": str(self.token_file), "ca_file": str(self.cluster.ca_file)}
        stream["kubernetes"] |= access | {"label_wait": "60s"} | settings
        sink = {"type": "file", "path": str(out or self.site.out), "encoding": "json"}
        self.site.configure(sinks={"events": sink}, streams={"pods": stream})

    def start(self):
        return self.site.start(env=self.environment)

    def pod(self, name, **metadata):
        return self.cluster.create_pod(name, self.name, **metadata)

    def write(self, directory, message):
        path = self.site.logs / directory / "main" / "0.log"
        path.parent.mkdir(parents=True, exist_ok=True)
        append(path, [f"2027-01-02T03:04:05.000000006Z stdout F {message}".encode()])
        return path

    def labels(self):
        return {event["message"]: event["kubernetes"].get("labels") for event in self.site.events()}

    def expect(self, labels):
        wait_until(lambda: len(self.labels()) >= len(labels), 45, f"{labels}")
        assert self.labels() == labels

    def expect_soon(self, directory, labels):
        def has_them():
            self.write(directory, "again")
            return self.labels().get("again") == labels

        wait_until(has_them, 60, f"{labels}", 0.1)


@pytest.fixture
def node(site, cluster):
    return Node(site, cluster)


@pytest.mark.parametrize("kind", ["daemonset", "sidecar"])
def test_manifests_pass_a_dry_run_and_their_configuration_passes_check(cluster, site, kind):
    strict = {"pod-security.kubernetes.io/enforce": "restricted"} if kind == "sidecar" else {}
    if strict:
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": "strict", "labels": strict}})
    options = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "-o", "yaml"]
    applied = cluster.kubectl(
        "apply", "-k", MANIFESTS / kind, *options, *(["-n", "strict"] if strict else [])
    )
    objects = {item["kind"]: item for item in yaml.safe_load(applied)["items"]}
    site.config.write_text(objects["ConfigMap"]["data"]["tailrace.yaml"])
    site.tailrace("check", "-c", site.config)
    pod = objects["Deployment" if strict else "DaemonSet"]["spec"]["template"]["spec"]
    config = load_config(str(site.config))
    assert config.shutdown_timeout < pod["terminationGracePeriodSeconds"]
    assert config.drain_on_stop == (kind == "sidecar")


def test_the_service_account_can_only_read_pods(cluster):
    def status(method, path):
        return cluster.exchange(method, f"/api/v1/{path}", token=cluster.token.strip())[0]

    assert status("GET", "pods") == 200
    for path in "secrets", "configmaps", "nodes", "namespaces/default/pods/any/log":
        assert status("GET", path) == 403
    assert status("DELETE", "namespaces/default/pods/any") == 403


def test_records_have_the_labels_of_pods_that_come_change_and_go(node, cluster):
    old = node.pod("old", labels={"app": "shop", "app.kubernetes.io/name": "cart"})
    node.write(old, "first")
    node.write("tailrace_tailrace-x_1", "our own")
    daemon = node.start()
    expected = {"first": {"app": "shop", "app_kubernetes_io/name": "cart"}}
    node.expect(expected)
    assert node.site.events()[0]["kubernetes"] == {
        "namespace": "default",
        "pod": "old",
        "container": "main",
        "node": node.name,
        "pod_uid": old.rpartition("_")[2],
        "labels": expected["first"],
    }
    node.write("default_static_0123abcd", "before the API knew")
    node.pod("static", labels={"tier": "control"}, annotations={"kubernetes.io/config.mirror": "0123abcd"})
    expected["before the API knew"] = {"tier": "control"}
    node.expect(expected)
    cluster.change_pod("old", labels={"app": "changed", "app.kubernetes.io/name": None})
    node.expect_soon(old, {"app": "changed"})
    cluster.delete_pod("old")
    reborn = node.pod("old", labels={"app": "reborn"})
    node.write(reborn, "same name")
    wait_until(lambda: "same name" in node.labels())
    node.write(old, "last words")
    wait_until(lambda: "last words" in node.labels())
    daemon.stop()
    assert (node.labels()["same name"], node.labels()["last words"]) == (
        {"app": "reborn"},
        {"app": "changed"},
    )
    assert "our own" not in node.labels()


def test_labels_outlast_the_pod_its_directory_and_a_restart(node, cluster):
    obstacle = node.site.out.parent
    obstacle.touch()  # the sink cannot make its directory
    directory = node.pod("brief", labels={"app": "job"})
    node.write(directory, "unsent")
    daemon = node.start()
    daemon.wait_for_log(str(obstacle))
    cluster.delete_pod("brief")
    shutil.rmtree(node.site.logs / directory)
    wait_until(lambda: list((node.site.state / "spool").iterdir()))
    daemon.process.terminate()
    daemon.process.wait(30)
    obstacle.unlink()
    node.start()
    node.expect({"unsent": {"app": "job"}})
    wait_until(lambda: not list((node.site.state / "spool").iterdir()))


def test_an_outage_of_the_api_neither_leaks_nor_loses(node, cluster):
    node.configure(labels="logs=on", annotations="!example.com/quiet")
    known = node.pod("known", labels={"logs": "on"})
    node.write(known, "before")
    daemon = node.start()
    expected = {"before": {"logs": "on"}}
    node.expect(expected)
    daemon.stop()
    node.write(node.pod("wanted", labels={"logs": "on"}), "held")
    node.write(node.pod("private"), "secret")
    node.write(node.pod("quiet", labels={"logs": "on"}, annotations={"example.com/quiet": ""}), "secret")
    cluster.kill()
    daemon = node.start()
    daemon.wait_for_log("held back")
    node.write(known, "during")
    expected["during"] = {"logs": "on"}
    node.expect(expected)
    cluster.start()
    node.expect(expected | {"held": {"logs": "on"}})
    daemon.stop()
    assert len(node.site.events()) == 3


def test_shipping_goes_on_with_a_refused_token_and_a_new_one_is_read(node):
    node.token_file.write_text("outdated")
    directory = node.pod("rotating", labels={"app": "a"})
    node.write(directory, "bare")
    daemon = node.start()
    node.expect({"bare": None})
    assert "the token was refused" in daemon.log
    node.token_file.write_text(node.cluster.token)
    node.expect_soon(directory, {"app": "a"})
    daemon.stop()
    assert "outdated" not in daemon.log


def test_a_server_of_another_authority_is_not_trusted(node):
    node.configure(ca_file=str(make_certificate(node.site.root)[1]))
    node.write(node.pod("untrusted", labels={"app": "a"}), "bare")
    assert "certificate verify failed" in node.site.once(env=node.environment, status=1).stderr
    assert node.labels() == {"bare": None}


def test_once_waits_for_labels(node):
    node.write(node.pod("once", labels={"app": "a"}), "line")
    node.site.once(env=node.environment)
    assert node.labels() == {"line": {"app": "a"}}


def test_a_reload_can_add_a_stream_of_pods_and_change_its_selection(node):
    node.write(node.pod("red", labels={"team": "red"}), "red")
    node.write(node.pod("blue", labels={"team": "blue"}), "blue")
    node.site.configure()
    daemon = node.start()
    expected = {}
    for team in "red", "blue":
        node.configure(labels=f"team={team}")
        daemon.process.send_signal(signal.SIGHUP)
        expected[team] = {"team": team}
        node.expect(expected)
    daemon.stop()
