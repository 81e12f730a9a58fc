"""packaging/kubernetes on the whole cluster: the server runs in a pod, and its sandboxes in others."""

import contextlib
import json
import subprocess

import pytest

import kube
from harness import PROJECT, read_until, wait_until
from langbot_client import Server, namespace

pytestmark = [pytest.mark.backends("kubernetes"), pytest.mark.users("user")]

SLOW = 240  # the node is emulated
TOKEN = "t" * 32
ANY_NODE = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]}]}
VOLUME = {
    "capacity": {"storage": "20Gi"},
    "accessModes": ["ReadWriteOnce"],
    "local": {"path": "/var/tmp"},
    "nodeAffinity": {"required": ANY_NODE},
}


class Forwarded(Server):
    """The deployment's server, once it is ready, through `kubectl port-forward`."""

    def __init__(self, cluster):
        cluster.kubectl("-n", "langbot", "rollout", "status", "deployment/langbot-box", f"--timeout={SLOW}s")
        argv = cluster.kubectl_command(
            "-n", "langbot", "port-forward", "--address=127.0.0.1", "svc/langbot-box", ":5410"
        )
        self.process = subprocess.Popen(argv, stdout=subprocess.PIPE, bufsize=0)
        self.port = int(read_until(self.process.stdout, b" ->").split(b":")[1].split()[0])
        self.token, self.stdio, self.sockets = TOKEN, False, []

    def close(self):
        for socket in self.sockets:
            socket.shutdown()
        with self.process:
            self.process.kill()


@pytest.fixture(name="deployed")
def applied_manifests(cluster):
    """No controller here removes a namespace, so what a second run finds is kept."""
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    made = {
        "Namespace": {"metadata": {"name": "langbot", "labels": labels}},
        "Secret": {"metadata": {"name": "langbot-box", "namespace": "langbot"}, "stringData": {"token": TOKEN}},
        "PersistentVolume": {"metadata": {"name": "data"}, "spec": VOLUME},
    }
    documents = [json.dumps({"apiVersion": "v1", "kind": kind} | fields) for kind, fields in made.items()]
    documents += [path.read_text() for path in (PROJECT / "packaging/kubernetes").iterdir()]
    text = "\n---\n".join(["# YAML", *documents]).replace("image: box\n", f"image: {kube.BOX_IMAGE}\n")
    cluster.kubectl("apply", "-f", "-", stdin=text)
    yield
    cluster.kubectl("-n", "langbot", "delete", "deployment/langbot-box", "--cascade=foreground")


def test_the_deployment_runs_commands_and_keeps_files_across_a_restart(box, cluster, deployed):
    def run(script):
        spec = {"session_id": "chat", "host_path": f"/data/box/default/tenants/{namespace()}", "timeout_sec": 120}
        with contextlib.closing(Forwarded(cluster)) as server:
            result = server.connect().call("box_exec", spec | {"cmd": script})
        assert (result["backend_name"], result["exit_code"]) == ("kubernetes", 0), result
        return result["stdout"]

    def pods(where):
        return cluster.request("GET", f"/api/v1/namespaces/{where}/pods")["items"]

    assert run(f"echo {box.root.name} >kept; id -u") == "1000"
    assert len(pods("box-sandboxes")) == 1
    cluster.kubectl("-n", "langbot", "delete", "pod", pods("langbot")[0]["metadata"]["name"])
    assert not pods("box-sandboxes")
    wait_until(lambda: pods("langbot"), "the next server")
    assert run("cat kept") == box.root.name
