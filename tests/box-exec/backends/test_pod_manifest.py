"""The pod that box asks for, and why it is refused. A real API server admits it, and nothing runs it."""

import contextlib
import json
import re

import pytest

import kube
from harness import wait_until

pytestmark = pytest.mark.users("user")

EXEC = ["exec", "--backend", "kubernetes", "-c", "true"]

TEMPLATE = """\
apiVersion: v1
kind: Pod
metadata:
  labels: {team: "7"}
spec:
  securityContext: {runAsUser: 4000}
  tolerations:
    - {key: sandboxes, operator: Exists}
  containers:
    - name: any
      env: [{name: EXTRA, value: "yes"}]
      resources: {requests: {cpu: 0.25}}
"""


@pytest.fixture
def namespace(box, api_server):
    with contextlib.closing(kube.Namespace(api_server)) as made:
        made.point(box)
        yield made


def use_template(box, template):
    text = template if isinstance(template, str) else json.dumps(template)
    box.env["BOX__KUBERNETES__POD_TEMPLATE"] = str(box.write(box.root / "pod.yaml", text))


def container(**fields):
    return {"containers": [fields]}


def test_the_pod_is_restricted_has_its_settings_and_goes_with_its_client(box, api_server, namespace):
    runtime = {"metadata": {"name": namespace.name}, "handler": "runsc"}
    api_server.request("POST", "/apis/node.k8s.io/v1/runtimeclasses", runtime)
    box.env |= {"BOX__KUBERNETES__RUNTIME_CLASS": namespace.name, "BOX__KUBERNETES__SERVICE_ACCOUNT": "box"}
    use_template(box, "\ufeff" + TEMPLATE.replace("\n", "\r\n"))
    client = box.spawn(*EXEC, "--memory", "1024", "--cpus", "0.5", "--disk", "100")
    [pod] = wait_until(namespace.pods, "the pod")
    spec, [only] = pod["spec"], pod["spec"]["containers"]
    assert only["resources"]["limits"] == {"cpu": "500m", "memory": "1Gi", "ephemeral-storage": "100Mi"}
    assert (spec["runtimeClassName"], spec["serviceAccountName"]) == (namespace.name, "box")
    assert not any("projected" in volume for volume in spec["volumes"])
    assert spec["enableServiceLinks"] is False
    assert (pod["metadata"]["labels"]["team"], spec["securityContext"]["runAsUser"]) == ("7", 4000)
    assert only["resources"]["requests"]["cpu"] == "250m"
    assert {"EXTRA", "HOME"} <= {variable["name"] for variable in only["env"]}
    assert "sandboxes" in [toleration["key"] for toleration in spec["tolerations"]]
    client.kill()
    wait_until(lambda: not namespace.pods(), "the pod to go")


def test_a_template_cannot_undo_the_sandbox(box):
    """Before any request, so that it does not depend on what the cluster forbids. Nothing listens at this port."""
    cluster = {"name": "c", "cluster": {"server": f"https://127.0.0.1:{kube.reserve_port()}"}}
    config = {"current-context": "c", "clusters": [cluster], "contexts": [{"name": "c", "context": {"cluster": "c"}}]}
    box.env["KUBECONFIG"] = str(box.write(box.root / "kubeconfig", json.dumps(config)))
    token = {"name": "t", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}
    for named, spec in [
        ("spec.hostNetwork", {"hostNetwork": True}),
        ("spec.automountServiceAccountToken", {"automountServiceAccountToken": None}),
        ("spec.restartPolicy", {"restartPolicy": "Always"}),
        ("spec.containers:", {"containers": [{}, {"name": "proxy", "image": "envoy"}]}),
        ("spec.initContainers", {"initContainers": [{"name": "first"}]}),
        ("hostPath", {"volumes": [{"name": "node", "hostPath": {"path": "/"}}]}),
        ("serviceAccountToken", {"volumes": [token]}),
        ("seccompProfile", {"securityContext": {"seccompProfile": {"type": "Unconfined"}}}),
        ("fsGroup", {"securityContext": {"fsGroup": 1}}),
        ("command", container(command=["sh"])),
        ("privileged", container(securityContext={"privileged": True})),
        ("runAsNonRoot", container(securityContext=None)),
        ("capabilities.add", container(securityContext={"capabilities": {"add": ["NET_RAW"]}})),
        ("livenessProbe", container(livenessProbe={"exec": {"command": ["/workspace/probe"]}})),
        ("volumeMounts", container(volumeMounts=[{"name": "box-2", "mountPath": "/tmp/../.box/box-init"}])),
    ]:
        use_template(box, {"spec": spec})
        result = box.json(*EXEC, status=125)
        assert (result["code"], named in result["error"]) == ("bad_config", True), result


def test_what_the_cluster_adds_is_vetted_too(box):
    """A policy of the API server's own stands for the webhook of a service mesh."""
    group = "admissionregistration.k8s.io/v1beta1"
    flags = ["--feature-gates=MutatingAdmissionPolicy=true", f"--runtime-config={group}=true"]
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    patch = '[JSONPatch{op: "add", path: "/spec/shareProcessNamespace", value: true}]'
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
    }
    with contextlib.closing(kube.ControlPlane(flags)) as plane:
        for kind, spec in [("policies", policy), ("policybindings", {"policyName": "mesh"})]:
            plane.request(
                "POST", f"/apis/{group}/mutatingadmission{kind}", {"metadata": {"name": "mesh"}, "spec": spec}
            )
        kube.Namespace(plane).point(box)
        plane.request("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})
        trial = {"metadata": {"name": "trial"}, "spec": container(name="c", image="i")}
        path = "/api/v1/namespaces/default/pods?dryRun=All"
        wait_until(lambda: "shareProcessNamespace" in plane.request("POST", path, trial, False).get("spec", {}))
        assert "admission may not change the pod's spec.shareProcessNamespace" in box.json(*EXEC, status=125)["error"]
        wait_until(lambda: not box.namespace.pods(), "the pod to go")


def test_a_misspelt_field_is_named(box, namespace):
    use_template(box, {"spec": {"nodeSelectors": {"a": "b"}}})
    assert 'unknown field "spec.nodeSelectors"' in box.json(*EXEC, status=125)["error"]
    assert not namespace.pods()


def test_another_architecture_needs_its_box_init(box, namespace):
    use_template(box, {"spec": {"nodeSelector": {"kubernetes.io/arch": "s390x"}}})
    assert "there is no box-init-s390x" in box.json(*EXEC, status=125)["error"]
    assert not namespace.pods()


def test_a_quota_is_named(box, api_server, namespace):
    quotas = f"{namespace.path}/resourcequotas"
    api_server.request("POST", quotas, {"metadata": {"name": "few"}, "spec": {"hard": {"pods": "0"}}})
    api_server.request("PATCH", f"{quotas}/few/status", {"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}})
    result = box.json(*EXEC, status=125)
    assert (result["code"], "exceeded quota: few" in result["error"]) == ("capacity_exceeded", True), result


def test_pods_own_box_init_and_a_late_one_gets_it_again(box, api_server, namespace):
    def owners():
        return sorted(owner["uid"] for program in namespace.programs() for owner in program["ownerReferences"])

    clients = [box.spawn(*EXEC) for _ in range(3)]
    wait_until(lambda: len(owners()) == 3, "three owners")
    assert owners() == sorted(pod["metadata"]["uid"] for pod in namespace.pods())
    api_server.request("DELETE", f"{namespace.path}/configmaps")
    wait_until(owners, "the ConfigMap to come back", 60)
    for client in clients:
        client.kill()


def test_rights_take_one_request(box, api_server, namespace):
    def reviews():
        pattern = r'^apiserver_request_total{.*resource="selfsubject\w+".*} (\d+)$'
        return sum(map(int, re.findall(pattern, api_server.request("GET", "/metrics"), re.MULTILINE)))

    before, client = reviews(), box.spawn(*EXEC)
    wait_until(namespace.pods, "the pod")
    client.kill()
    assert reviews() == before + 1


def test_another_program_in_box_inits_place_is_refused(box, api_server, namespace):
    client = box.spawn(*EXEC)
    [program] = wait_until(namespace.programs, "the ConfigMap")
    client.kill()
    metadata, maps = {"name": program["name"]}, f"{namespace.path}/configmaps"
    api_server.request("DELETE", f"{maps}/{metadata['name']}")
    api_server.request("POST", maps, {"metadata": metadata, "immutable": True, "binaryData": {"box-init": "AAAA"}})
    assert "is not the one that box made" in box.json(*EXEC, status=125)["error"]


def test_doctor_names_each_missing_right_and_asks_only_when_told(box, namespace):
    namespace.point(box, {"token": namespace.user("weak", kube.RIGHTS | {"pods": ["create", "get", "list"]})})
    [unasked] = [one for one in box.json("doctor")["backends"] if one["name"] == "kubernetes"]
    assert unasked["code"] == "not_tried", unasked["error"]
    assert "watch pods, delete pods" in box.run("doctor", "--backend", "kubernetes").stdout
    assert not namespace.pods()
