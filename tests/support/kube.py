"""Kubernetes' own etcd and API server on loopback, and an administrator's client of a cluster.

Nothing here runs a pod: tests/vm/cluster starts a whole cluster, in a virtual machine.
"""

import base64
import contextlib
import http.client
import json
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import time
from pathlib import Path

import peers
from harness import public_directory, remove_tree, wait_until

VERSION = "1.34.3"
ETCD = "etcd==3.4.16"
SERVICE_ADDRESS = "10.96.0.1"  # where a pod finds the API server
BOX_IMAGE = "box:test"  # the node's image with the programs of a server
START_SECONDS = 180

# What the user of a namespace may do there, unless a test says otherwise.
RIGHTS = {
    "pods": ["create", "get", "list", "watch", "delete"],
    "pods/exec": ["create", "get"],
    "configmaps": ["create", "get", "patch"],
    "events": ["list"],
}

# The files are in the directory of a NewCluster.
API_SERVER = {
    "advertise-address": SERVICE_ADDRESS,
    "endpoint-reconciler-type": "none",
    "service-cluster-ip-range": f"{SERVICE_ADDRESS}/24",
    "tls-cert-file": "server.crt",
    "tls-private-key-file": "server.key",
    "client-ca-file": "ca.crt",
    "authorization-mode": "Node,RBAC",
    "service-account-issuer": "https://kubernetes.default.svc",
    "service-account-key-file": "server.crt",
    "service-account-signing-key-file": "server.key",
    "kubelet-client-certificate": "admin.crt",
    "kubelet-client-key": "admin.key",
    "kubelet-preferred-address-types": "Hostname",
    "kubelet-timeout": "2m",
    # This waits in vain for reports of progress, which etcd 3.4.16 cannot be asked for.
    "feature-gates": "SizeBasedListCostEstimate=false",
    # No controller watches the node, so none would lift the taint that it starts with.
    "disable-admission-plugins": "TaintNodesByCondition",
}
API_SERVER_FLAGS = [f"--{name}={value}" for name, value in API_SERVER.items()]


def program(name):
    if name == "etcd":
        return peers.conda_program(name, ETCD)
    package = {"kubectl": "client", "kubelet": "node"}.get(name, "server")
    return peers.conda_program(name, f"kubernetes-{package}=={VERSION}")


def reserve_port():
    """A port that the kernel gives to nobody else while this process lives. A server with SO_REUSEADDR can take it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    holder.detach()
    return port


def kubeconfig(server, authority, user, namespace="default"):
    """A kubeconfig, as a dictionary, with one context. `authority` is a certificate's path."""
    cluster = {"server": server, "certificate-authority-data": base64.b64encode(authority.read_bytes()).decode()}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
    }


class Cluster:
    """The administrator of the cluster whose keys are in `root`, the directory of a NewCluster."""

    def __init__(self, root):
        self.root = Path(root)
        self.authority = self.root / "ca.crt"
        self.kubeconfig = self.root / "admin.kubeconfig"
        self.server = json.loads(self.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        self.tls = ssl.create_default_context(cafile=self.authority)
        self.tls.load_cert_chain(self.root / "admin.crt", self.root / "admin.key")

    def request(self, method, path, body=None, check=True):
        """The answer's JSON. A PATCH is a merge patch."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        connection = http.client.HTTPSConnection(self.server.removeprefix("https://"), context=self.tls)
        try:
            connection.request(method, path, None if body is None else json.dumps(body), {"Content-Type": kind})
            answer = connection.getresponse()
            text = answer.read()
        finally:
            connection.close()
        assert not check or answer.status < 300, text
        return json.loads(text) if "json" in answer.getheader("Content-Type", "") else text.decode()

    def kubectl_command(self, *args):
        return [program("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.root}/cache", *args]

    def kubectl(self, *args, stdin="", check=True):
        """What `kubectl ARGS` prints; None if it fails and `check` is false."""
        argv = self.kubectl_command(*args)
        result = subprocess.run(argv, input=stdin, capture_output=True, text=True, check=False)
        assert not check or result.returncode == 0, result
        return None if result.returncode else result.stdout

    def observe(self, namespace):
        """The answer of tests/vm/observer.py."""
        address = (self.root / "observer-address").read_text()
        with contextlib.closing(http.client.HTTPConnection(address)) as connection:
            connection.request("GET", f"/{namespace}")
            return json.load(connection.getresponse())

    def is_ready(self):
        try:
            return self.request("GET", "/readyz", check=False) == "ok"
        except (OSError, http.client.HTTPException):
            return False


class Namespace:
    """A new namespace that admits only `restricted` pods, and a user, `token`, with `rights` there and no others."""

    def __init__(self, cluster, rights=RIGHTS):
        self.cluster = cluster
        self.name = f"test-{secrets.token_hex(5)}"
        self.path = f"/api/v1/namespaces/{self.name}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.name, "labels": labels}})
        # Where controllers run, one of them may be first with this.
        cluster.request("POST", f"{self.path}/serviceaccounts", {"metadata": {"name": "default"}}, check=False)
        self.token = self.user("box", rights)

    def user(self, name, rights):
        """The token of a new service account. `rights` is like RIGHTS."""
        request, metadata = self.cluster.request, {"metadata": {"name": name}}
        rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{self.name}"
        rules = [
            {"resources": [resource.partition(".")[0]], "apiGroups": [resource.partition(".")[2]], "verbs": verbs}
            for resource, verbs in rights.items()
            if verbs
        ]
        binding = {"roleRef": {"kind": "Role", "name": name}, "subjects": [{"kind": "ServiceAccount", "name": name}]}
        request("POST", f"{rbac}/roles", metadata | {"rules": rules})
        request("POST", f"{rbac}/rolebindings", metadata | binding)
        request("POST", f"{self.path}/serviceaccounts", metadata)
        lifetime = {"spec": {"expirationSeconds": 86400}}
        return request("POST", f"{self.path}/serviceaccounts/{name}/token", lifetime)["status"]["token"]

    def kubeconfig(self, user=None):
        return kubeconfig(self.cluster.server, self.cluster.authority, user or {"token": self.token}, self.name)

    def point(self, box, user=None):
        """Gives a harness.Box this namespace, as `box.namespace` and in its $KUBECONFIG."""
        box.namespace = self
        box.env["KUBECONFIG"] = str(box.write(box.root / "kubeconfig", json.dumps(self.kubeconfig(user)), 0o600))

    def pods(self):
        return self.cluster.request("GET", f"{self.path}/pods")["items"]

    def programs(self):
        """The metadata of the ConfigMaps that hold box-init."""
        maps = self.cluster.request("GET", f"{self.path}/configmaps?labelSelector=app.kubernetes.io/managed-by")
        return [item["metadata"] for item in maps["items"]]

    def processes(self):
        """Those in its pods, like Box.processes(). Their ids are text, which no signal can be sent to."""
        time.sleep(0.2)  # tests poll this, and would starve the emulated node
        return {f"node:{pid}": line for pid, line in self.cluster.observe(self.name).items()}

    def close(self):
        """The namespace stays: removing one takes a controller a hundred requests."""
        self.cluster.request("DELETE", f"{self.path}/pods", {"gracePeriodSeconds": 0})


class NewCluster(Cluster):
    """A directory with a cluster's keys, and the processes that serve it at `port`. `keys` is another's, to share."""

    def __init__(self, keys=None):
        self.root, self.port, self.processes = public_directory(), reserve_port(), {}
        if keys:
            for name in ("ca.crt", "ca.key", "server.crt", "server.key"):
                shutil.copy(keys / name, self.root)
        else:
            self._make_key("ca", "/CN=test-cluster")
            self.certify("server", "/CN=server", f"subjectAltName=IP:127.0.0.1,IP:{SERVICE_ADDRESS},DNS:localhost")
        self.admin = self.certify("admin", "/O=system:masters/CN=admin")
        admin = kubeconfig(f"https://127.0.0.1:{self.port}", self.root / "ca.crt", self.admin)
        (self.root / "admin.kubeconfig").write_text(json.dumps(admin))
        super().__init__(self.root)

    def _make_key(self, name, subject, *options):
        argv = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        argv += ["-subj", subject, "-keyout", f"{name}.key", "-out", f"{name}.crt", *options]
        subprocess.run(argv, cwd=self.root, capture_output=True, check=True)

    def certify(self, name, subject, *extensions):
        """Makes NAME.crt and NAME.key in `root`, and returns a kubeconfig's user who has them."""
        options = [word for text in ("basicConstraints=CA:FALSE", *extensions) for word in ("-addext", text)]
        self._make_key(name, subject, "-CA", "ca.crt", "-CAkey", "ca.key", *options)
        files = {"client-certificate-data": f"{name}.crt", "client-key-data": f"{name}.key"}
        return {key: base64.b64encode((self.root / file).read_bytes()).decode() for key, file in files.items()}

    def spawn(self, name, *argv):
        """Starts a process in `root` that ends with this one. It writes to NAME.log."""
        with open(self.root / f"{name}.log", "a") as log:
            self.processes[name] = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *argv],
                cwd=self.root,
                env={"PATH": os.environ["PATH"]},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def wait_until(self, condition, what, timeout=START_SECONDS):
        """Fails at once if one of the cluster's processes ends."""

        def check():
            for name, process in self.processes.items():
                assert process.poll() is None, (self.root / f"{name}.log").read_text(errors="replace")[-3000:]
            return condition()

        return wait_until(check, what, timeout)

    def stop(self, name="apiserver"):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def close(self):
        for name in reversed(list(self.processes)):
            self.stop(name)
        remove_tree(self.root)


class ControlPlane(NewCluster):
    """etcd and the API server, with RBAC and Pod Security admission. `flags` are further ones for the API server."""

    def __init__(self, flags=()):
        etcd, self.etcd, self.flags = program("etcd"), f"http://127.0.0.1:{reserve_port()}", flags
        super().__init__()
        urls = [f"--listen-client-urls={self.etcd}", f"--advertise-client-urls={self.etcd}"]
        self.spawn("etcd", etcd, *urls, "--listen-peer-urls=http://127.0.0.1:0", "--unsafe-no-fsync")
        self.start()

    def start(self):
        """Starts the API server, also after stop()."""
        places = [f"--etcd-servers={self.etcd}", "--bind-address=127.0.0.1", f"--secure-port={self.port}"]
        try:
            self.spawn("apiserver", program("kube-apiserver"), *places, *API_SERVER_FLAGS, *self.flags)
            self.wait_until(self.is_ready, "the API server to start")
        except BaseException:
            self.close()
            raise


class SecondServer(ControlPlane):
    """Another API server of tests/vm/cluster, which a test may stop without disturbing the others."""

    def __init__(self, cluster):
        self.etcd, self.flags = (cluster.root / "etcd-address").read_text(), ()
        NewCluster.__init__(self, cluster.root)
        self.start()
