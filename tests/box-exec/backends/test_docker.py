"""What is particular to the docker backend, against a real engine."""

import contextlib
import json
import os
import pty
import shutil
import signal
import socket
import subprocess
import time

import pytest

from engine import IMAGE, KIND, Engine, Podman, Registry, unpacked
from harness import PATIENCE, read_until, wait_until
from images import Image, layer, programs
from registry_standin import StandIn, encode

pytestmark = [pytest.mark.backends("docker"), pytest.mark.users("user")]
both_users = pytest.mark.users("root", "user")


@pytest.fixture(scope="session")
def registry(engine):
    with Registry.serving(engine) as server:
        yield server


@pytest.fixture(autouse=True)
def empty_engine(engine):
    """The container of an earlier test's killed sandbox may still be on its way out."""
    engine.empty()


def refusal(box, engine, *flags, **options):
    """The failure of a command that must not run, and must leave nothing behind."""
    failure = box.json("exec", *flags, "-c", "touch ran", status=125, **options)
    assert failure["hint"]
    assert (engine.leftovers(), box.on_disk(), list(box.workspace.iterdir())) == ([], [], [])
    return failure


def finding(box, **options):
    return next(found for found in box.json("doctor", **options)["backends"] if found["name"] == "docker")


def put_skill(box, name):
    box.write(box.data / f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: Greets.\n---\nGreet.\n")


@both_users
def test_the_container_is_confined_and_files_are_the_owners(box, engine):
    shared = box.mkdir(box.home / "shared")
    script = """
        grep -E '^(CapEff|CapBnd|NoNewPrivs|Seccomp):' /proc/self/status; ls /sys/class/net | grep -c eth
        for dir in / /usr /.box /shared /tmp "$HOME" /workspace; do touch "$dir/new" 2>/dev/null && echo "$dir"; done
    """
    words = box.sh(script, "--mount", f"{shared}:/shared", "--mount", f"{shared}:/workspace/a/b").split()
    assert words[1:8:2] == ["0" * 16, "0" * 16, "1", "2"]
    assert words[8:] == ["0", "/tmp", "/home/box", "/workspace"]
    assert {path.stat().st_uid for path in box.workspace.rglob("*")} == {box.uid}
    assert (engine.leftovers(), box.on_disk()) == ([], [])


@pytest.mark.users("root")
def test_root_runs_as_the_workspaces_owner(box):
    os.chown(box.workspace, 12345, 12346)
    box.sh("touch new /tmp/new ~/new")
    made = (box.workspace / "new").stat()
    assert (made.st_uid, made.st_gid) == (12345, 12346)


@pytest.mark.users("root")
def test_roots_hosted_server_can_write_its_home_and_cache(box):
    script = 'for dir in ~ "$XDG_CACHE_HOME"; do echo >>"$dir/n"; wc -l <"$dir/n" >&2; done'
    for count in "12":
        # Its stdin stays open, since the end of that gives a server only a short while.
        server = box.spawn("mcp", "run", "--", "sh", "-c", script)
        assert (server.wait(PATIENCE), server.stderr.read().decode().split()[-2:]) == (0, [count, count])


def test_limits_hold_and_their_hits_are_reported(box, engine):
    flags = ["-s", "s", "--memory", 64, "--pids", 20, "--cpus", 0.5]
    hungry = box.json("exec", *flags, "--", "python3", "-c", "b'x' * (200 << 20)")
    assert (hungry["exit_code"], hungry["limit_hit"], hungry["unenforced"]) == (137, "memory", [])
    assert box.json("exec", *flags, "--", "true")["limit_hit"] is None
    assert box.json("exec", *flags, "-c", "for i in $(seq 40); do sleep 9 & done")["limit_hit"] == "pids"
    assert engine.docker("inspect", "-f", "{{.HostConfig.CpuQuota}}", *engine.containers()) == "50000\n"


def test_the_disk_cap_says_that_it_leaves_out_a_writable_root(box):
    for profile, warns in {"default": False, "network_extended": True}.items():
        box.sh("true", "--disk", 2, "--profile", profile, "--network", "off", "-s", profile)
        assert any("container's root" in warning["problem"] for warning in box.session(profile)["warnings"]) == warns


@both_users
def test_the_disk_cap_sees_a_background_jobs_deleted_file(box):
    job = "exec 3>/tmp/big; rm /tmp/big; read line <go; head -c 3M /dev/zero >&3; exec sleep 99"
    flags = ["--disk", 2, "-s", "s"]
    bystander = box.start("echo ready; cat", *flags)
    result = box.json("exec", *flags, "-c", f"mkfifo go; ({job}) >/dev/null 2>&1 & echo $!")
    assert result["unenforced"] == []
    (box.workspace / "go").write_text("\n")
    wait_until(lambda: box.run("exec", *flags, "-c", f"kill -0 {result['stdout']}").returncode == 1, "the job's end")
    assert (bystander.communicate(b"spared", PATIENCE)[0], bystander.returncode) == (b"spared", 0)


def test_the_cpu_limit_can_be_turned_off(box, engine):
    result = box.json("exec", "-s", "s", "--", "true", env={"BOX__DOCKER__CPU_LIMIT_ENABLED": "false"})
    assert result["unenforced"] == ["cpus"]
    assert engine.docker("inspect", "-f", "{{.HostConfig.CpuQuota}}", *engine.containers()) == "0\n"


def test_secrets_stay_out_of_the_session_and_the_container(box, engine):
    seen = box.sh("env", "-s", "s", env={"BOX__E2B__API_KEY": "hush-hush"})
    seen += json.dumps(box.session("s")) + engine.docker("inspect", *engine.containers()) + str(box.processes())
    assert "hush-hush" not in seen


def test_skills_follow_the_store_and_other_late_mounts_are_refused(box):
    for name in ("greet", "unbound"):
        put_skill(box, name)
    box.sh("echo kept >/tmp/note", "-s", "s")
    box.out("skill", "activate", "greet", "-s", "s")
    note = box.write(box.data / "skills/greet/deep/note", "one\n")
    assert box.sh("ls .skills; cat .skills/greet/deep/note; ! touch .skills/greet/x", "-s", "s") == "greet\none\n"
    note.write_text("two\n")
    assert box.sh("cat .skills/greet/deep/note", "-s", "s") == "two\n"
    shutil.rmtree(note.parent)
    assert box.sh("ls .skills/greet", "-s", "s") == "SKILL.md\n"

    artifact = box.write(box.home / "artifact/file", "art\n").parent
    mount = f"{artifact}:/opt/langbot-artifacts/abc"
    assert box.sh("cat /opt/langbot-artifacts/abc/file", "-s", "s", "--mount", mount) == "art\n"
    failure = box.json("exec", "-s", "s", "--mount", f"{artifact}:/late", "--", "true", status=125)
    assert failure["code"] == "bad_mount" and "/late" in failure["error"]
    assert box.sh("cat /tmp/note", "-s", "s") == "kept\n"

    (box.workspace / ".skills").rmdir()
    assert "was removed" in box.json("exec", "-s", "s", "--", "true", status=125)["error"]
    assert box.sh("ls .skills", "-s", "s") == "greet\n"


# Images


def test_a_missing_image_is_pulled_with_progress_outside_the_timeout(box, engine, registry):
    image = f"{registry.address}/slow"
    ours, theirs = pty.openpty()
    with open(ours, "rb", 0) as terminal, open(theirs, "wb", 0) as stderr:
        interrupted = box.spawn("exec", "--image", image, "--", "true", stderr=stderr)
        read_until(terminal, b"pulling")
        interrupted.send_signal(signal.SIGINT)
        assert interrupted.wait() == 130
        wait_until(lambda: not box.processes(), "the pull to be given up")
        process = box.spawn("exec", "--image", image, "--timeout", 2, "--", "echo", "ran", stderr=stderr)
        time.sleep(2.5)
        registry.release.set()
        assert (process.communicate()[0], process.returncode) == (b"ran\n", 0)
    assert engine.leftovers() == []


@pytest.mark.parametrize(
    ("name", "cause"),
    [("unknown", "manifest unknown"), ("foreign", "linux/s390x"), ("corrupt", "sha256:"), ("a?b", "not an image")],
)
def test_a_bad_image_is_named_and_nothing_falls_back(box, engine, registry, name, cause):
    failure = refusal(box, engine, "--backend", "local", "--image", f"{registry.address}/{name}")
    assert failure["code"] == "bad_image"
    assert name in failure["error"] and cause in failure["error"]


def test_a_private_image_is_pulled_with_the_stored_login(box, engine, registry, monkeypatch):
    login = encode("ann", "???>>>~~~")  # in base64, these differ between its two alphabets
    monkeypatch.setattr(registry, "authorization", f"Basic {login}")
    box.env["XDG_RUNTIME_DIR"] = box.root / "xdg"
    image = f"{registry.address}/private"
    assert "docker login" in refusal(box, engine, "--image", image)["hint"]
    box.write(box.home / ".docker/config.json", f'{{"auths": {{"{registry.address}": {{"auth": "{login}"}}}}}}')
    assert box.sh("echo ran", "--image", image) == "ran\n"


class SearchingPodman(Podman):
    """Seeks short names at port 5001 of its own loopback, and has Docker Hub at port 5000."""

    def configure(self):
        super().configure()
        settings = self.root / "containers.conf"
        settings.write_text(settings.read_text().replace("[engine]", "[engine]\ncompat_api_enforce_docker_hub = false"))
        (self.root / "registries.conf").write_text("""
            unqualified-search-registries = ["127.0.0.1:5001"]
            registry = [
                {location = "127.0.0.1:5001", insecure = true},
                {prefix = "docker.io", location = "127.0.0.1:5000", insecure = true},
            ]
        """)


@pytest.mark.skipif(KIND != "podman", reason="Docker seeks a short name only on Docker Hub")
def test_a_login_for_docker_hub_reaches_no_other_registry(box):
    hub, other, login = StandIn(), StandIn(), encode("ann", "secret")
    image = Image([layer(*programs("sh"))])
    for blob in image.blobs:
        hub.put(blob)
    manifest = (200, image.manifest, "Content-Type: application/vnd.oci.image.manifest.v1+json")
    hub.intercept = lambda handler: "/blobs/" not in handler.path and handler.answer(*manifest)
    other.intercept = lambda handler: handler.answer(401, b"", 'WWW-Authenticate: Basic realm="r"')
    box.write(box.home / ".docker/config.json", json.dumps({"auths": {"docker.io": {"auth": login}}}))
    with contextlib.closing(SearchingPodman(())) as podman, contextlib.ExitStack() as stack:
        podman.in_network(lambda: [stack.enter_context(s.on_loopback(5000 + n)) for n, s in enumerate((hub, other))])
        env = {"DOCKER_HOST": podman.host, "XDG_RUNTIME_DIR": box.root / "xdg"}
        result = box.run("exec", "--image", "team/app", "-c", "echo ran", env=env)
    assert f"Basic {login}" not in [request.headers["Authorization"] for request in other.requests]
    assert result.stdout == "ran\n", result.stderr


def test_doctor_pulls_only_for_the_backend_in_use(box, engine, registry):
    image = f"{registry.address}/good"
    assert finding(box, env={"BOX__LOCAL__IMAGE": image, "BOX__BACKEND": "host"})["code"] == "not_tried"
    assert engine.docker("inspect", image, check=False) is None
    assert finding(box, env={"BOX__LOCAL__IMAGE": image, "BOX__BACKEND": "local"})["usable"]


def test_local_takes_docker_first_only_for_an_image_that_the_store_lacks(box, engine):
    local = ["exec", "--backend", "local", "-c", "true"]
    image = Image([layer(*programs("sh"))])
    assert box.json(*local)["backend"] == "native"
    with StandIn().on_loopback() as source:
        for blob in image.blobs:
            source.put(blob, "latest" if blob is image.manifest else None)
        own = f"{source.host}/own"
        engine.docker("tag", IMAGE, own)
        assert box.json(*local, "--image", own)["backend"] == "docker" and not source.requests
        result = box.json(*local, "--image", own, "-s", "s", env={"DOCKER_HOST": f"unix://{box.root}/none"})
    assert result["backend"] == "native" and "image" not in result["unenforced"]
    [passed] = box.session("s")["passed_over"]
    assert passed["backend"] == "docker" and f"{box.root}/none" in passed["error"]
    assert box.json(*local, "--image", own)["backend"] == "native"


def test_the_entry_point_is_that_of_the_engines_image(box, engine):
    settings = ("--change", 'ENTRYPOINT ["sh", "-c", "echo $PWD $0"]', "--change", "WORKDIR /bin")
    engine.docker("import", *settings, "-", "entered", stdin=layer(*programs("sh")))
    assert box.out("exec", "--image", "entered", "--", "@entrypoint", "word") == "/bin word\n"


# The engine


def test_a_socket_that_is_missing_forbidden_or_silent(box, engine):
    path = box.root / "engine.sock"
    env = {"DOCKER_HOST": f"unix://{path}"}
    assert "No such file" in refusal(box, engine, env=env)["error"]
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        path.chmod(0)
        failure = refusal(box, engine, env=env)
        assert "Permission denied" in failure["error"] and "group" in failure["hint"]
        path.chmod(0o666)
        assert "timed out" in refusal(box, engine, env=env)["error"]
    assert "ssh://" in refusal(box, engine, env={"DOCKER_HOST": "ssh://localhost"})["error"]


def test_the_rootless_socket_is_found(box, engine):
    (box.home / "docker.sock").symlink_to(engine.socket)
    box.sh("true", "-s", "s", env={"DOCKER_HOST": None, "XDG_RUNTIME_DIR": box.home})
    assert engine.containers() == [f"box-{box.session('s')['sandbox_id']}"]


def docker_client(box, *args, **env):
    """Docker's own client, so that the contexts are as it writes them."""
    client = box.root / "docker"
    if not client.exists():
        shutil.copy(unpacked("docker") / "usr/bin/docker", client)
    box.out(*args, program=client, env={"DOCKER_HOST": None} | env)


def test_contexts_are_followed_as_dockers_client_does(box, engine):
    hosts = {"good": engine.host, "dead": f"unix://{box.root}/dead", "far": "ssh://localhost"}
    for name, host in hosts.items():
        docker_client(box, "context", "create", name, "--docker", f"host={host}")
    box.env["DOCKER_HOST"] = None
    docker_client(box, "context", "use", "dead")
    assert f'{box.root}/dead, which the Docker context "dead" names' in refusal(box, engine)["error"]
    for name, cause in [("far", "ssh://localhost"), ("unknown", "No such file")]:
        error = refusal(box, engine, env={"DOCKER_CONTEXT": name})["error"]
        assert name in error and cause in error
    assert "relative" in refusal(box, engine, env={"DOCKER_CONFIG": ".docker"})["error"]
    box.sh("true", env={"DOCKER_CONTEXT": "good"})
    box.sh("true", env={"DOCKER_CONTEXT": "far", "DOCKER_HOST": engine.host})
    docker_client(box, "context", "use", "good")
    moved = (box.home / ".docker").rename(box.home / "moved")
    # If the context were missed, the search for a socket would end here.
    box.write(box.home / "docker.sock", "")
    box.sh("true", env={"DOCKER_CONFIG": moved, "XDG_RUNTIME_DIR": box.home})


def test_a_broken_docker_config_is_named_and_not_quoted(box, engine):
    box.write(box.home / ".docker/config.json", '{"auths": hush}')
    (box.home / "docker.sock").symlink_to(engine.socket)
    report = json.dumps(finding(box, env={"DOCKER_HOST": None, "XDG_RUNTIME_DIR": box.home}))
    assert "config.json" in report and "hush" not in report


@contextlib.contextmanager
def engine_with_tls(box):
    """An engine that wants a client certificate. One that signs itself serves all three roles."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=box -keyout key.pem -out cert.pem"
    subprocess.run(["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=box.home, check=True)
    shutil.copy(box.home / "cert.pem", box.home / "ca.pem")
    flags = [f"--tlscacert={box.home}/ca.pem", f"--tlscert={box.home}/cert.pem", f"--tlskey={box.home}/key.pem"]
    with contextlib.closing(Engine((), ["-H", "tcp://127.0.0.1:2376", "--tlsverify", *flags])) as engine:
        yield engine


@pytest.mark.skipif(KIND != "docker", reason="it starts a Docker engine of its own")
@pytest.mark.users("root")
def test_tcp_with_tls_and_an_engine_that_goes_away(box):
    with engine_with_tls(box) as engine:
        box.env |= {"DOCKER_HOST": "tcp://127.0.0.1", "DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": box.home}
        data = os.urandom(5 << 20)
        assert engine.in_network(lambda: box.out("exec", "--", "cat", stdin=data, text=False)) == data
        (box.home / "key.pem").rename(box.home / "away")
        assert "key.pem" in engine.in_network(lambda: refusal(box, engine))["hint"]
        (box.home / "away").rename(box.home / "key.pem")
        keys = f"host=tcp://127.0.0.1:2376,cert={box.home}/cert.pem,key={box.home}/key.pem"
        trust = {"own": f",ca={box.home}/ca.pem", "any": ",skip-tls-verify=true", "system": ""}
        plain = {"DOCKER_HOST": None, "DOCKER_TLS_VERIFY": None, "DOCKER_CERT_PATH": None}
        for name, option in trust.items():
            docker_client(box, "context", "create", name, "--docker", keys + option, **plain)
            env = plain | {"DOCKER_CONTEXT": name}
            result = engine.in_network(lambda env=env: box.run("exec", "--", "true", env=env))
            assert (result.returncode, "certificate" in result.stderr) == ((125, True) if not option else (0, False))

        box.env["DOCKER_HOST"] = engine.host
        running = box.start("touch /tmp/old; echo ready; sleep 99", "-s", "s")
        engine.stop()
        assert running.wait() == 125 and b"engine" in running.stderr.read()
        assert "cannot reach" in box.json("exec", "-s", "s", "--", "true", status=125)["error"]
        engine.start()
        assert box.sh("ls /tmp", "-s", "s") == ""
        box.out("session", "stop", "s")
        assert engine.leftovers() == []


@pytest.mark.parametrize("victims", [["keeper_pid"], ["init_pid"], ["init_pid", "keeper_pid"]], ids="+".join)
def test_kill_9_leaves_no_container(box, engine, victims):
    running = box.start("echo ready; sleep 99", "-s", "s")
    session = box.session("s")
    for victim in victims:
        with contextlib.suppress(ProcessLookupError):
            os.kill(session[victim], signal.SIGKILL)
    assert running.wait() == 125
    wait_until(lambda: not engine.leftovers(), "the container to go")


def test_only_its_own_leftovers_are_removed(box, engine):
    box.sh("true", "-s", "live")
    [live] = engine.containers()
    owner = os.readlink(box.data / ".box/docker-owner")
    for name, whose in [("box-ours", owner), ("box-theirs", "another")]:
        labels = ["-l", f"box.v1.owner={whose}", "-l", "box.v1.sandbox=gone"]
        engine.docker("create", "--name", name, *labels, IMAGE, "true")
    box.sh("true")
    left = engine.containers()
    engine.docker("rm", "box-theirs")
    assert sorted(left) == sorted([live, "box-theirs"])


# box in a container of its own: a mount namespace in which some paths are not the engine's


def hiding(*paths, then="true"):
    mounts = "".join(f"mount -t tmpfs tmpfs {path} && " for path in paths)
    return ["unshare", "--mount", "sh", "-c", f'{mounts}{then} && exec "$@"', "sh"]


@pytest.mark.users("root")
def test_only_the_workspace_need_be_on_the_engines_host(box):
    private, workspace = box.mkdir(box.root / "private"), box.mkdir(box.home / "shared")
    wrapper = hiding(private, box.data, then=f"cp -r {box.bin}/. {private}")
    script = "touch /tmp/new ~/new new"
    box.out("exec", "-w", workspace, "-c", script, program=private / "box", wrapper=wrapper)
    assert (workspace / "new").exists()


@pytest.mark.users("root")
def test_tools_read_a_tmp_that_is_in_the_engines_memory(box):
    script = """echo '{"command": "echo in >/tmp/a"}' | box call exec >/dev/null
        echo '{"path": "/tmp/a"}' | box call read; echo '{"pattern": "*", "path": "/tmp"}' | box call glob
        box session stop --all"""
    env = {"BOX_WORKSPACE": box.mkdir(box.root / "shared")}
    read, found = box.out("-c", script, program="/bin/sh", wrapper=hiding(box.data), env=env).splitlines()
    assert json.loads(read)["content"] == "in" and "/tmp/a" in json.loads(found)["matches"]


@pytest.mark.users("root")
def test_box_init_is_uploaded_if_the_data_directory_forbids_programs(box):
    wrapper = hiding(then=f"mount --bind -o noexec {box.data} {box.data}")
    assert "/volumes/" in box.sh("grep ' /.box ' /proc/self/mountinfo", wrapper=wrapper)


@pytest.mark.users("root")
def test_the_disk_cap_is_unenforced_where_the_engines_pids_are_not_ours(box):
    wrapper = ["unshare", "--pid", "--fork", "--mount-proc"]
    result = box.json("exec", "--disk", 2, "-c", "head -c 3M /dev/zero >big", wrapper=wrapper)
    assert (result["unenforced"], result["limit_hit"]) == (["disk"], "disk")


@pytest.mark.users("root")
def test_the_disk_reserve_is_reported_where_the_engines_pids_are_not_ours(box):
    assert "disk_reserve" not in finding(box)["limits"]
    blind = finding(box, wrapper=["unshare", "--pid", "--fork", "--mount-proc"])
    assert (blind["limits"]["disk_reserve"], blind["unenforced"]) == ("none", [])
    assert any("reserve" in warning["problem"] for warning in blind["warnings"])


@pytest.mark.users("root")
@pytest.mark.parametrize("workspace", ["mine", "mine/only"])
def test_a_workspace_that_differs_for_the_engine_is_explained(box, engine, workspace):
    wrapper = hiding(box.mkdir(box.home / "mine"), then="mkdir mine/only")
    failure = refusal(box, engine, "-w", workspace, wrapper=wrapper)
    assert workspace in failure["error"] and "same path" in failure["hint"]


@pytest.mark.users("root")
def test_on_another_kernel_only_the_workspace_is_compared(box, engine):
    """A boot id of our own stands in for an engine in a virtual machine."""
    mine = box.mkdir(box.home / "mine")
    wrapper = hiding(mine, then=f"mount --bind {box.write(box.home / 'id', 'other')} /proc/sys/kernel/random/boot_id")
    assert "different directory" in refusal(box, engine, "-w", mine, wrapper=wrapper)["error"]
    box.sh("true", "-s", "s", "--mount", f"{mine}:/mine", wrapper=wrapper)
    assert "another kernel" in json.dumps(box.session("s"))
