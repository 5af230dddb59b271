"""A real kube-apiserver with RBAC, on etcd. Pods can be made and watched, but never start."""

import json
import os
import secrets
import ssl
import subprocess
from contextlib import closing
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

from tests.servers.process import Server
from tests.servers.programs import require

PREFIX = Path(os.environ.get("TAILRACE_TEST_KUBERNETES", "/opt/tailrace-kubernetes"))
_INSTALL = f"micromamba create -y -p {PREFIX} -c conda-forge kubernetes-server kubernetes-client etcd"


def _program(name):
    return require(str(PREFIX / "bin" / name), _INSTALL)


def make_certificate(directory):
    """A key, and a certificate for 127.0.0.1 that is its own authority."""
    key, certificate = directory / "server.key", directory / "server.crt"
    options = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    command = [require("openssl", "apt-get install openssl"), *options, "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    return key, certificate


class Kubernetes(Server):
    def __init__(self, directory):
        super().__init__()
        self._programs = {name: _program(name) for name in ("etcd", "kube-apiserver", "kubectl")}
        self._directory = directory
        self._key, self.ca_file = make_certificate(directory)
        self.port, self._etcd_port, self._peer_port = (self._own_port() for _ in range(3))
        self.url = f"https://127.0.0.1:{self.port}"
        self._admin = secrets.token_hex()
        self._processes = {
            name: self._own_process(name, directory / f"{name}.txt") for name in ("etcd", "kube-apiserver")
        }

    def _start_etcd(self):
        client, peer = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        (self._directory / "tokens.csv").write_text(f"{self._admin},admin,1,system:masters\n")
        (self._directory / "kubeconfig").write_text("{apiVersion: v1, kind: Config}\n")
        self._spawn(
            "etcd",
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )

    def _spawn(self, name, *arguments):
        self._processes[name].spawn([self._programs[name], *arguments], cwd=self._directory, env={})

    def start(self):
        """Does nothing if the server is running."""
        process = self._processes["kube-apiserver"]
        if process.started:
            return
        if not self._processes["etcd"].started:
            self._start_etcd()
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--permit-address-sharing",
            f"--tls-cert-file={self.ca_file}",
            f"--tls-private-key-file={self._key}",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={self._key}",
            f"--service-account-signing-key-file={self._key}",
            "--service-cluster-ip-range=127.1.0.0/24",
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=ServiceAccount",  # no controller makes the default accounts
        )
        process.wait_for(self._is_ready, 120, 0.2)

    def kill(self, name="kube-apiserver"):
        self._processes[name].kill()

    def _is_ready(self):
        try:
            return self.exchange("GET", "/readyz")[0] == 200
        except (OSError, HTTPException):
            return False

    def exchange(self, method, path, body=None, token=None):
        tls = ssl.create_default_context(cafile=self.ca_file)
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {token or self._admin}", "Content-Type": kind}
        with closing(HTTPSConnection("127.0.0.1", self.port, timeout=30, context=tls)) as connection:
            connection.request(method, path, body and json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.status, reply.read()

    def request(self, method, path, body=None):
        status, reply = self.exchange(method, path, body)
        assert status < 300, reply
        return json.loads(reply)

    def kubectl(self, *arguments):
        options = [
            "--kubeconfig=kubeconfig",
            "--cache-dir=cache",
            f"--server={self.url}",
            f"--certificate-authority={self.ca_file}",
            f"--token={self._admin}",
        ]
        command = [self._programs["kubectl"], *options, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self._directory, env={}, capture_output=True, text=True, timeout=90
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def create_pod(self, name, node, **metadata):
        """In the namespace `default`. Returns the name of its log directory."""
        spec = {"nodeName": node, "containers": [{"name": "main", "image": "none"}]}
        body = {"metadata": {"name": name, **metadata}, "spec": spec}
        pod = self.request("POST", "/api/v1/namespaces/default/pods", body)
        return f"default_{name}_{pod['metadata']['uid']}"

    def change_pod(self, name, **metadata):
        self.request("PATCH", f"/api/v1/namespaces/default/pods/{name}", {"metadata": metadata})

    def delete_pod(self, name):
        self.request("DELETE", f"/api/v1/namespaces/default/pods/{name}?gracePeriodSeconds=0")
