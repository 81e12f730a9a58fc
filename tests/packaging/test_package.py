"""`make test-package`: the built Debian package, installed in a root that has nothing else."""

import contextlib
import os
import subprocess

import pytest
import yaml
from debian_root import fresh_root

import langbot_client
from engine import Engine
from harness import BUILD, PROJECT, public_directory, remove_tree, wait_until

COMPOSE = yaml.load((PROJECT / "packaging/container/compose.yaml").read_text(), yaml.BaseLoader)
SERVICE = COMPOSE["services"]["langbot_box"]
TOKEN = "t" * 32


@pytest.fixture(scope="session")
def root():
    (package,) = BUILD.glob("deb/box_*.deb")
    with fresh_root(f"/{package.name}", [package]) as fresh:
        yield fresh


@pytest.mark.parametrize("user", ["root", "visitor"])
def test_the_package_runs_a_sandboxed_command(root, user):
    script = "id -un; echo $(ls /sys/class/net /home/visitor 2>/dev/null); touch /usr/x 2>/dev/null || echo read-only"
    assert root.sh(f"runuser -u {user} -- box exec --backend native -c '{script}'") == "box\n\nread-only\n"


def test_the_package_has_what_the_shells_and_systemd_look_for(root):
    files = root.sh("dpkg --listfiles box")
    for end in [
        "completions/box",
        "zsh/vendor-completions/_box",
        "box.fish",
        "lib/systemd/system/box-langbot@.service",
    ]:
        assert f"{end}\n" in files
    assert '"/usr/bin/box-exec"' in (root.path / "usr/share/box/apparmor/box").read_text()


@pytest.fixture(scope="module")
def engine(root):
    with contextlib.closing(Engine(programs=())) as instance:
        instance.docker("import", "-", "box", stdin=subprocess.check_output(["tar", "-c", "-C", root.path, "."]))
        yield instance


class Service(langbot_client.Server):
    """compose.yaml's service with its rights, less those named, on the engine's own loopback."""

    def __init__(self, engine, data, without=(), user=0):
        flags = [
            f"--{key.replace('_', '-')}={value}"
            for key in ("cap_drop", "cap_add", "security_opt")
            for value in SERVICE[key]
            if value not in without
        ]
        flags += [f"--user={user}:{user}", "--env=DOCKER_HOST=unix:///no-engine.sock"]
        flags += [f"--env=BOX__LOCAL__{key}={data}" for key in ("HOST_ROOT", "ALLOWED_MOUNT_ROOTS")]
        flags += [f"--env=LANGBOT_BOX_CONTROL_TOKEN={TOKEN}", f"--volume={data}:{data}", "--network=host"]
        self.engine, self.token, self.stdio, self.port, self.sockets = engine, TOKEN, False, 5410, []
        self.container = engine.docker("run", "--detach", *flags, SERVICE["image"], *SERVICE["command"]).strip()
        wait_until(self.answers, "the service to listen")

    def answers(self):
        with contextlib.suppress(ConnectionError):
            return self.engine.in_network(lambda: self.get("/healthz"))

    def close(self):
        for socket in self.sockets:
            socket.shutdown()
        self.engine.docker("rm", "--force", self.container)


@pytest.fixture
def data():
    directory = public_directory()
    yield directory
    remove_tree(directory)


def do_a_days_work(service, data):
    """Commands on files that LangBot made, a skill that joins a running session, and the session's end."""
    client = service.engine.in_network(service.connect)
    client.call("box_init", {})
    workspace = data / "tenants" / langbot_client.namespace() / "default"

    def run(command, **fields):
        spec = {"cmd": command, "session_id": "chat", "host_path": str(workspace), "host_path_mode": "rw"}
        result = client.call("box_exec", spec | fields)
        assert result["exit_code"] == 0, result
        return result["stdout"]

    assert run("id -un; touch made /tmp/kept; grep CapEff /proc/self/status") == f"box\nCapEff:\t{0:016}"
    assert (workspace / "made").stat().st_uid == data.stat().st_uid
    (workspace / "upload").write_text("one\n")
    os.chown(workspace / "upload", data.stat().st_uid, data.stat().st_gid)
    assert run("echo two >>upload; cat upload") == "one\ntwo"
    skill = workspace.parent / "skills/notes"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: notes\ndescription: Notes\n---\n")
    mount = {"host_path": str(skill), "mount_path": "/workspace/.skills/notes", "mode": "ro"}
    run("ls .skills/notes/SKILL.md /tmp/kept", extra_mounts=[mount])
    run("mkdir -m 1700 /tmp/private; touch /tmp/private/file")
    assert list(data.glob("**/.box/sandboxes/*"))
    client.call("box_delete_session", {"session_id": "chat"})
    wait_until(lambda: not list(data.glob("**/.box/sandboxes/*")), "the session's files to go", timeout=10)
    return client


def test_the_compose_service_works_with_its_rights(engine, data):
    with contextlib.closing(Service(engine, data)) as service:
        wait_until(lambda: engine.in_network(lambda: service.get("/readyz"))[0] == 200, "the service to be ready")
        client = do_a_days_work(service, data)
        # tail keeps a whole line, and this one is harmless even if nothing stops it.
        hungry = "bash -c 'tail < <(head -c 300M /dev/zero; sleep 20)'"
        assert client.call("box_exec", {"cmd": hungry, "session_id": "hungry", "memory_mb": 64})["exit_code"] == 137


def test_an_ordinary_user_needs_no_capability(engine, data):
    os.chown(data, 1000, 1000)
    with contextlib.closing(Service(engine, data, SERVICE["cap_add"], user=1000)) as service:
        do_a_days_work(service, data)


# Whether AppArmor's profile is in the way depends on the host.
@pytest.mark.parametrize("right", [*SERVICE["cap_add"], "seccomp=unconfined", "systempaths=unconfined"])
def test_each_right_is_needed(engine, data, right):
    failure = pytest.raises(AssertionError, match="no backend works|the session's files to go")
    with contextlib.closing(Service(engine, data, [right])) as service, failure:
        do_a_days_work(service, data)
