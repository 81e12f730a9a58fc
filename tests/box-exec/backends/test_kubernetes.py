"""A pod's start, limits and end, on the whole cluster. test_pod_manifest.py has what needs only an API server."""

import contextlib
import json
import os
import re
import signal

import pytest

import kube
import mcp_server
from harness import read_until, send, wait_until

pytestmark = [pytest.mark.backends("kubernetes"), pytest.mark.users("user")]

LEASE = 90
SLOW = 240  # the node is emulated


@pytest.fixture(autouse=True)
def _needs_the_cluster(cluster):
    """Skips these where there is none."""


def use_template(box, template):
    box.env["BOX__KUBERNETES__POD_TEMPLATE"] = str(box.write(box.root / "pod.json", json.dumps(template)))


def only_pod(box):
    [pod] = box.namespace.pods()
    return pod


def failure(box, *args):
    """The error with which `box exec ARGS` fails. It must leave no pod."""
    result = box.json("exec", *args, status=125, timeout=SLOW)
    wait_until(lambda: not box.namespace.pods(), "the pod to go")
    return result


def test_a_session_is_one_confined_pod_that_ends_with_it(box):
    box.write("in.txt", "out there\n")
    script = """
        cat in.txt; echo back >out.txt; id -u; grep -E 'CapEff|NoNewPrivs' /proc/self/status
        cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/cpu.max
        ls /var/run/secrets /run/secrets 2>/dev/null
        touch /.box/x /x 2>&1 | grep -c Read-only; cat /.box/box-init 2>&1 | grep -c denied
    """
    flags = ["-s", "s", "--memory", "200", "--cpus", "1.5", "--disk", "300"]
    result = box.json("exec", *flags, "-c", script, status=0, timeout=SLOW)
    expected = f"out there 1000 CapEff: {'0' * 16} NoNewPrivs: 1 {200 << 20} 150000 100000 2 1"
    assert result["stdout"].split() == expected.split()
    assert (box.workspace / "out.txt").read_text() == "back\n"
    assert {"pids"} == {"memory", "cpus", "disk", "pids", "network", "filesystem"} & set(result["unenforced"])
    name = only_pod(box)["metadata"]["name"]
    box.sh("true", "-s", "s")
    assert only_pod(box)["metadata"]["name"] == name
    box.out("session", "stop", "s")
    assert not box.namespace.pods()
    wait_until(lambda: not box.namespace.programs(), "the ConfigMap to go")


def test_a_running_pod_outlives_the_config_map(box):
    box.sh("echo kept >/tmp/mark", "-s", "s", timeout=SLOW)
    request, path = box.namespace.cluster.request, box.namespace.path
    request("DELETE", f"{path}/configmaps/{box.namespace.programs()[0]['name']}")
    # A change makes the kubelet look at the volumes again.
    request("PATCH", f"{path}/pods/{only_pod(box)['metadata']['name']}", {"metadata": {"annotations": {"a": "b"}}})
    wait_until(lambda: "FailedMount" in str(request("GET", f"{path}/events")), "the kubelet to miss it")
    assert box.sh("cat /tmp/mark; test -x /.box/box-init", "-s", "s") == "kept\n"


def test_the_other_programs_work_in_a_pod(box):
    """The shared suite has each of these at length, but starts a pod for each."""
    session = ["-s", "s"]
    box.write("server.py", mcp_server.SOURCE)
    assert box.sh("test -t 0 && wc -l", "--tty", "--checkpoint", *session, stdin="a\nb\n").endswith("2\r\n")
    box.out("fs", "write", *session, "kept", stdin="precious")
    removal = box.json("exec", *session, "-c", "mv kept ~/note", status=0)
    assert not (box.workspace / "kept").exists()
    assert "precious" in box.out("fs", "read", *session, "~/note")
    box.out("checkpoint", "restore", removal["checkpoint"])
    assert box.sh("cat kept", *session) == "precious"

    box.write(box.data / "skills/greet/SKILL.md", "---\nname: greet\ndescription: Greets.\n---\nRun it.\n")
    script = box.write(box.data / "skills/greet/run.sh", "#!/bin/sh\necho hello\n", 0o755)
    box.out("skill", "activate", "greet", *session)
    result = box.json("exec", *session, "-c", ".skills/greet/run.sh; echo : >>.skills/greet/run.sh")
    assert (result["stdout"], "read_only" in result["unenforced"]) == ("hello\n", True)
    assert script.read_text().endswith("hello\n")

    box.out("mcp", "add", "srv", *session, "--", "python3", "-S", "/workspace/server.py")
    assert box.out("mcp", "call", "srv", "read", '{"path": "/home/box/note"}') == "precious\n"
    only_pod(box)


def test_box_needs_no_program_of_the_images(box):
    """This image is a single file."""
    box.write("sent", (box.bin / "box").read_bytes(), 0o755)
    assert box.out("exec", "--image", "pause:test", "--", "./sent", "--version") == box.out("--version")


def test_a_template_that_loosens_the_sandbox_is_reported(box):
    box.namespace.cluster.request("POST", f"{box.namespace.path}/secrets", {"metadata": {"name": "keys"}})
    container = {"resources": {"limits": {"memory": "1Gi"}}, "volumeMounts": [{"name": "keys", "mountPath": "/keys"}]}
    volume = {"name": "keys", "secret": {"secretName": "keys"}}
    use_template(box, {"spec": {"containers": [container], "volumes": [volume]}})
    result = box.json("exec", "--memory", "100", "-c", "test -d /keys", status=0, timeout=SLOW)
    assert {"memory", "filesystem"} <= set(result["unenforced"])
    assert "cpus" not in result["unenforced"]


def test_an_image_that_cannot_be_pulled_is_named(box):
    result = failure(box, "--image", "localhost:1/absent:1", "-c", "true")
    assert result["code"] == "bad_image"
    assert "cannot pull the image localhost:1/absent:1" in result["error"]


def test_a_full_cluster_says_so(box):
    use_template(box, {"spec": {"containers": [{"resources": {"requests": {"memory": "60000Mi"}}}]}})
    result = failure(box, "--memory", "60000", "-c", "true")
    assert result["code"] == "capacity_exceeded"
    assert re.search("no room.*Insufficient memory", result["error"])


def test_running_out_of_memory_is_named(box):
    result = failure(box, "--memory", "64", "-c", "dd if=/dev/zero of=/dev/null bs=200M count=1")
    assert "ran out of memory and was killed (OOMKilled); the limit is 64Mi" in result["error"]
    assert "--memory" in result["hint"] and result["limit_hit"] == "memory"


def test_passing_the_disk_limit_evicts_the_pod(box):
    result = failure(
        box, "--disk", "8", "--timeout", str(SLOW), "-c", "head -c 20000000 /dev/zero >/tmp/big; sleep 999"
    )
    assert re.search("evicted.*ephemeral local storage", result["error"])
    assert "--disk" in result["hint"] and result["limit_hit"] == "disk"


@pytest.mark.parametrize("cause", ["evicted", "deleted"])
def test_a_pod_that_is_taken_away_says_how(box, cause):
    process = box.start("echo ready; sleep 999", "--timeout", str(SLOW))
    name = only_pod(box)["metadata"]["name"]
    request, path = box.namespace.cluster.request, f"{box.namespace.path}/pods/{name}"
    if cause == "evicted":
        request("POST", f"{path}/eviction", {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
    else:
        request("DELETE", path)
    assert f"its pod was {cause}" in process.communicate(timeout=SLOW)[1].decode()
    assert process.returncode == 125


def test_the_pod_goes_when_its_keeper_is_killed(box):
    box.sh("true", "-s", "s", timeout=SLOW)
    os.kill(box.session("s")["keeper_pid"], signal.SIGKILL)
    wait_until(lambda: not box.namespace.pods(), "the pod to go")


def test_a_pod_that_is_cut_off_ends_itself_and_an_idle_one_stays(box):
    """A stopped helper keeps its connection open and says nothing, as one behind a pulled cable does."""
    box.sh("true", "-s", "cut", timeout=SLOW)
    [helper] = [pid for pid, line in box.processes().items() if line.endswith("box-exec-kubernetes")]
    cut = only_pod(box)["metadata"]["name"]
    box.sh("echo kept >/tmp/mark", "-s", "idle", timeout=SLOW)
    box.sh("true", "-s", "cut")

    def phases():
        return {pod["metadata"]["name"]: pod["status"]["phase"] for pod in box.namespace.pods()}

    os.kill(helper, signal.SIGSTOP)
    try:
        wait_until(lambda: phases()[cut] != "Running", "the pod to end", LEASE + 45)
    finally:
        os.kill(helper, signal.SIGKILL)
    assert box.sh("cat /tmp/mark", "-s", "idle") == "kept\n"
    box.sh("true", timeout=SLOW)
    assert cut not in phases()


def test_a_restart_of_the_api_server_loses_and_repeats_nothing(box, cluster):
    script = "echo ready; (seq 20000; sleep 1; seq 20001 40000) >&2 & cat; wait; echo end"
    typed = [f"{number}\n".encode() * 2000 for number in range(3)]
    with contextlib.closing(kube.SecondServer(cluster)) as server, open(box.root / "stderr", "w+") as stderr:
        config = kube.kubeconfig(server.server, cluster.authority, {"token": box.namespace.token}, box.namespace.name)
        box.write(box.env["KUBECONFIG"], json.dumps(config), 0o600)
        process = box.start(script, "--timeout", str(SLOW), stderr=stderr)
        send(process, typed[0])
        assert read_until(process.stdout, b"\n") == b"0\n"
        server.stop()
        send(process, typed[1])
        server.start()
        stdout = process.communicate(typed[2], SLOW)[0]
        assert (process.returncode, b"0\n" + stdout) == (0, b"".join(typed) + b"end\n")
        stderr.seek(0)
        assert re.findall(r"^\d+$", stderr.read(), re.MULTILINE) == [str(number) for number in range(1, 40001)]
        wait_until(lambda: not box.namespace.pods(), "the pod to go")
