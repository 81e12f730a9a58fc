"""packaging/kubernetes, applied to a real API server. The server runs here, with its pod's settings and rights."""

import json
from pathlib import Path

import pytest

import kube
from harness import wait_until
from langbot_client import Server

pytestmark = pytest.mark.users("user")

MANIFESTS = Path(__file__).parents[2] / "packaging/kubernetes"
OWN, SANDBOXES = "/api/v1/namespaces/langbot", "/api/v1/namespaces/box-sandboxes"


@pytest.fixture(scope="module", name="template")
def applied_template(api_server):
    """That of the server's pod."""
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api_server.request("POST", "/api/v1/namespaces", {"metadata": {"name": "langbot", "labels": labels}}, check=False)
    api_server.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", MANIFESTS)
    api_server.request("POST", f"{SANDBOXES}/serviceaccounts", {"metadata": {"name": "default"}}, check=False)
    return api_server.request("GET", "/apis/apps/v1/namespaces/langbot/deployments/langbot-box")["spec"]["template"]


def test_the_server_is_restricted_and_has_only_the_rights_that_box_checks(api_server, template):
    api_server.request("POST", f"{OWN}/pods?dryRun=All", template | {"metadata": {"name": "server"}})
    role = api_server.request("GET", "/apis/rbac.authorization.k8s.io/v1/namespaces/box-sandboxes/roles/box")
    assert {name: rule["verbs"] for rule in role["rules"] for name in rule["resources"]} == kube.RIGHTS
    service = api_server.request("GET", f"{OWN}/services/langbot-box")["spec"]
    assert service["selector"] == template["metadata"]["labels"]
    assert service["ports"][0]["targetPort"] == template["spec"]["containers"][0]["ports"][0]["containerPort"]


def test_the_server_passes_its_probes_and_may_make_pods(box, api_server, template):
    [container] = template["spec"]["containers"]
    account = f"{OWN}/serviceaccounts/{template['spec']['serviceAccountName']}"
    user = {"token": api_server.request("POST", f"{account}/token", {"spec": {}})["status"]["token"]}
    config = kube.kubeconfig(api_server.server, api_server.authority, user, "langbot")
    box.env["KUBECONFIG"] = str(box.write(box.root / "kubeconfig", json.dumps(config), 0o600))
    # The paths are those of the pod's volumes.
    box.env |= {each["name"]: each["value"] for each in container["env"] if each.get("value", "/")[0] != "/"}
    server = Server(box, token="t" * 32)
    for probe in "livenessProbe", "readinessProbe":
        wait_until(lambda probe=probe: server.get(container[probe]["httpGet"]["path"])[0] == 200, probe)
    server.stop()
    client = box.spawn("exec", "-c", "true")
    wait_until(lambda: api_server.request("GET", f"{SANDBOXES}/pods")["items"], "the pod")
    client.kill()
    wait_until(lambda: not api_server.request("GET", f"{SANDBOXES}/pods")["items"], "the pod to go")
