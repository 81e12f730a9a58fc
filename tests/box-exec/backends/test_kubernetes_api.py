"""How box finds a cluster and proves who it is, against the real API server alone.

The users here have no rights, so a start that is let in ends at once, naming the namespace and the rights it lacks.
"""

import contextlib
import http.server
import json
import shutil
import ssl
import threading
import time

import pytest

import kube

pytestmark = pytest.mark.users("user")

PLUGIN_API = "client.authentication.k8s.io/v1"


@pytest.fixture(scope="module")
def namespace(api_server):
    with contextlib.closing(kube.Namespace(api_server, {})) as made:
        yield made


def failure(box, config=None, **options):
    if config:
        box.env["KUBECONFIG"] = box.write(box.root / "kube/config", json.dumps(config), 0o600)
    result = box.json("exec", "--backend", "kubernetes", "--", "true", **options)
    assert not result["ok"]
    return f"{result['error']} | {result.get('hint')}"


def let_in(name):
    return f"in the namespace {name}, box lacks the rights to: create pods"


def cluster_of(config):
    return config["clusters"][0]["cluster"]


def plugin(box, script):
    """A user whose plugin is this shell text, which may call `give STATUS`."""
    head = f'{{"kind": "ExecCredential", "apiVersion": "{PLUGIN_API}", "status": %s}}'
    text = f"#!/bin/sh\ncd {box.root}/kube; echo >>runs\ngive() {{ printf '{head}' \"$1\"; }}\n{script}\n"
    box.write(box.root / "kube/plugin", text, 0o755)
    return {"exec": {"apiVersion": PLUGIN_API, "command": "./plugin", "interactiveMode": "Never"}}


def runs(box):
    return (box.root / "kube/runs").read_text().count("\n")


def test_files_are_merged_and_their_paths_are_relative(box, namespace):
    config = namespace.kubeconfig({"tokenFile": "token"})
    box.write(box.home / "a/token", namespace.token + "\r\n")
    box.write(box.home / "a/users", json.dumps({"users": config["users"]}))
    box.write(box.home / "b", json.dumps(namespace.kubeconfig({"token": "loses"})))
    assert let_in(namespace.name) in failure(box, env={"KUBECONFIG": "missing:a/users::b"})


def test_the_usual_file_and_a_chosen_context_and_namespace(box, namespace):
    config = namespace.kubeconfig()
    config["contexts"].append({"name": "other", "context": {"cluster": "test", "user": "test"}})
    assert "no cluster is known" in failure(box)
    box.write(box.home / ".kube/config", json.dumps(config))
    assert let_in("default") in failure(box, env={"BOX__KUBERNETES__CONTEXT": "other"})
    assert let_in("mine") in failure(box, env={"BOX__KUBERNETES__NAMESPACE": "mine"})
    assert 'no context named "none"' in failure(box, env={"BOX__KUBERNETES__CONTEXT": "none"})


def test_a_certificate_and_impersonation(box, api_server, namespace):
    admin = api_server.certify("root", "/O=system:masters/CN=root")
    assert let_in(namespace.name) in failure(box, namespace.kubeconfig(admin | {"as": "nobody"}))


def test_the_server_must_prove_itself(box, api_server, namespace):
    config = namespace.kubeconfig()
    cluster_of(config)["tls-server-name"] = "localhost"
    assert let_in(namespace.name) in failure(box, config)
    cluster_of(config)["tls-server-name"] = "another.test"
    assert "check the certificates" in failure(box, config)
    config["clusters"][0]["cluster"] = {"server": api_server.server}
    assert "check the certificates" in failure(box, config)
    cluster_of(config)["insecure-skip-tls-verify"] = True
    assert let_in(namespace.name) in failure(box, config)


def test_the_service_account_of_a_pod(box, api_server, namespace):
    if not shutil.which("bwrap"):
        pytest.skip("this needs bubblewrap")
    for name, text in {
        "token": namespace.token,
        "namespace": "own",
        "ca.crt": api_server.authority.read_text(),
    }.items():
        box.write(box.root / "account" / name, text)
    pod = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/run"]
    pod += ["--ro-bind", box.root / "account", "/run/secrets/kubernetes.io/serviceaccount"]
    env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": api_server.port}
    assert let_in("own") in failure(box, wrapper=pod, env=env)
    mount = box.run("exec", "--mount", "/var/run/secrets/kubernetes.io:/k", "true", wrapper=pod, env=env)
    assert "it is a system directory" in mount.stderr


def test_a_plugin_runs_again_when_refused_or_expired(box, namespace):
    status = {"token": namespace.token}
    user = plugin(box, f"""[ $(wc -l <runs) = 1 ] && give '{{"token": "stale"}}' || give '{json.dumps(status)}'""")
    assert let_in(namespace.name) in failure(box, namespace.kubeconfig(user))
    assert runs(box) == 2
    user = plugin(box, f"give '{json.dumps(status | {'expirationTimestamp': '2001-01-01T00:00:00Z'})}'")
    assert let_in(namespace.name) in failure(box, namespace.kubeconfig(user))
    assert runs(box) > 4


def test_a_plugin_is_told_the_cluster_and_may_give_a_certificate(box, api_server, namespace):
    api_server.certify("plain", "/CN=plain")
    files = {"clientCertificateData": "plain.crt", "clientKeyData": "plain.key"}
    status = {key: (api_server.root / name).read_text() for key, name in files.items()}
    user = plugin(box, 'printf %s "$KUBERNETES_EXEC_INFO" >"$1"; give "$STATUS"')
    user["exec"] |= {"args": ["info"], "env": [{"name": "STATUS", "value": json.dumps(status)}]}
    user["exec"]["provideClusterInfo"] = True
    assert let_in(namespace.name) in failure(box, namespace.kubeconfig(user))
    assert json.loads((box.root / "kube/info").read_text())["spec"]["cluster"]["server"] == api_server.server


def test_no_message_holds_a_secret(box, namespace):
    users = {
        "does not accept box's credentials": {"token": "s3cr3t"},
        "line break": {"token": "s3cr3t\nX: y"},
        "cannot read the file of the cluster's tokenFile": {"tokenFile": "s3cr3t"},
        "failed with status 3": plugin(box, "echo s3cr3t; echo s3cr3t >&2; exit 3"),
    }
    for cause, user in users.items():
        text = failure(box, namespace.kubeconfig(user))
        assert cause in text and "s3cr3t" not in text
    text = failure(box, env={"KUBECONFIG": json.dumps(namespace.kubeconfig({"token": "s3cr3t"}))})
    assert "a kubeconfig itself" in text and "s3cr3t" not in text


def test_what_a_kubeconfig_names_stays_out_of_the_pod(box, namespace):
    token = box.write("token", namespace.token)
    assert "could reach a cluster's token" in failure(box, namespace.kubeconfig({"tokenFile": str(token)}))
    user = {"exec": {"apiVersion": PLUGIN_API, "command": str(box.write("plugin", "#!/bin/sh\n", 0o755))}}
    assert "cannot keep commands from changing" in failure(box, namespace.kubeconfig(user))


def test_doctor_names_each_missing_right(box, namespace):
    rights = kube.RIGHTS | {"pods": ["create", "get", "list", "watch"], "pods/exec": ["get"]}
    namespace.point(box, {"token": namespace.user(f"doctor-{box.uid}", rights)})
    report = box.json("doctor", "--backend", "kubernetes")
    (finding,) = (entry for entry in report["backends"] if entry["name"] == "kubernetes")
    assert finding["error"].endswith("lacks the rights to: delete pods, create pods/exec")


def test_requests_back_off(box, api_server, namespace):
    """A stand-in, since the real server sends a 429 only under load."""
    times = []

    class Busy(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            times.append(time.monotonic())
            self.send_response([429, 503, 418][len(times) - 1])
            self.send_header("Retry-After", str(int(len(times) == 1)))
            self.end_headers()
            self.wfile.write(f"you sent {self.headers['Authorization']}".encode())

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(api_server.root / "server.crt", api_server.root / "server.key")
    with http.server.HTTPServer(("127.0.0.1", 0), Busy) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        config = namespace.kubeconfig()
        cluster_of(config)["server"] = f"https://127.0.0.1:{server.server_port}"
        text = failure(box, config)
        server.shutdown()
    assert "you sent Bearer [token] (HTTP 418)" in text
    assert times[1] - times[0] >= 1 and times[2] - times[1] >= 0.2
