"""The kubernetes backend beside kubectl, on the cluster of tests/vm/cluster, which this starts if none is named."""

import contextlib
import itertools
import json
import os
import re
import sys
import time

import kube
from bench_docker import compare
from bench_exec import TRUE, box_exec
from harness import PROJECT
from measure import Report, command, plain_box, pss_mib

IMAGE = "busybox:test"
START_ROUNDS = 5
WARM_ROUNDS = 21
IDLE_SECONDS = 65
IDLE_SESSIONS = 4  # they share the libraries' code, which is most of a lone one


def kubectl(box, *args):
    return command([kube.program("kubectl"), *args], box.env)


def starts(box, report):
    """kubectl runs a plain pod in the same namespace. Neither side's pods are removed while this is timed."""
    names = (f"start{number}" for number in itertools.count())
    user = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}
    rights = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    resources = {"limits": {"cpu": "1", "memory": "512Mi"}, "requests": {"cpu": "50m", "memory": "128Mi"}}

    def theirs():
        name = next(names)
        container = {"name": name, "securityContext": user | rights, "resources": resources}
        spec = {"automountServiceAccountToken": False, "containers": [container]}
        overrides = ["--override-type=strategic", f"--overrides={json.dumps({'spec': spec})}"]
        kubectl(box, "run", name, f"--image={IMAGE}", *overrides, "--", "sleep", "9999")()
        kubectl(box, "wait", "--for=condition=Ready", "--timeout=5m", f"pod/{name}")()

    def ours():
        box_exec(box, "--image", IMAGE, "-s", next(names))()

    compare(report, "first in a session / kubectl run", ours, theirs, START_ROUNDS, 1.3)
    box.out("session", "stop", "--all", timeout=300)
    kubectl(box, "delete", "pods", "--all", "--now")()


def warm(box, report):
    ours = box_exec(box, "--image", IMAGE, "-s", "warm")
    ours()
    [pod] = box.namespace.pods()
    theirs = kubectl(box, "exec", "--quiet", pod["metadata"]["name"], "--", *TRUE)
    compare(report, "warm / kubectl exec", ours, theirs, WARM_ROUNDS, 0.3)
    box.out("session", "stop", "--all", timeout=300)


def requests_served(server):
    """About the kinds of things that box has rights to. The server's own watches of them last for minutes."""
    counts = re.findall(
        r'^apiserver_request_total{.*\bresource="(\w+)".*} (\d+)$', server.request("GET", "/metrics"), re.M
    )
    return sum(int(count) for resource, count in counts if resource in kube.RIGHTS)


def idle(box, report):
    """On an API server that has no other client, and so counts box's requests."""
    with contextlib.closing(kube.SecondServer(box.namespace.cluster)) as server:
        config = kube.kubeconfig(server.server, server.authority, {"token": box.namespace.token}, box.namespace.name)
        box.write(box.env["KUBECONFIG"], json.dumps(config), 0o600)
        at_first = requests_served(server)
        box_exec(box, "--image", IMAGE, "-s", "idle")()
        time.sleep(2)
        started = requests_served(server)
        time.sleep(IDLE_SECONDS)
        detail = f"its start took {started - at_first}"
        report.at_most(
            f"requests in {IDLE_SECONDS} s of an idle session", requests_served(server) - started, 0, "", detail
        )
        alone = pss_mib(box.processes())
        for number in range(1, IDLE_SESSIONS):
            box_exec(box, "--image", IMAGE, "-s", f"idle{number}")()
        time.sleep(2)
        each = pss_mib(box.processes()) / IDLE_SESSIONS
        report.at_most(f"an idle session among {IDLE_SESSIONS}, Pss", each, 8, "MiB", f"a lone one has {alone:.1f}")
        box.out("session", "stop", "--all", timeout=300)


def main():
    if "BOX_TEST_CLUSTER" not in os.environ:
        os.execv(PROJECT / "tests/vm/cluster", ["cluster", sys.executable, __file__])
    report = Report("kubernetes")
    namespace = kube.Namespace(kube.Cluster(os.environ["BOX_TEST_CLUSTER"]), kube.RIGHTS | {"pods": ["*"]})
    with contextlib.closing(namespace), contextlib.closing(plain_box(backend="kubernetes")) as box:
        namespace.point(box)
        for part in (starts, warm, idle):
            part(box, report)
    return report.status


if __name__ == "__main__":
    sys.exit(main())
