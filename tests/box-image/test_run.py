"""Sandboxes whose root is an image from box's store."""

import functools
import json
import os
import tempfile
import time
from pathlib import Path

import pytest

from harness import ELSEWHERE, PATIENCE, remove_tree
from images import Image, directory, file, hard_link, layer, opaque, programs, store_of, symlink, whiteout, write_files
from langbot_client import serving
from registry_standin import StandIn

pytestmark = pytest.mark.backends("native", "nsjail")
# Were the store ever to lack it, the pull would stay on this machine.
NAME = "localhost:1/tools:1"
IN_IMAGE = ("--image", NAME)


@functools.cache
def tools():
    return layer(*programs("sh", "cat", "ls", "id"))


def add(box, *layers, name=NAME, **settings):
    Image([tools(), *layers], compression=None, **settings).add_to(box, name)


def stack():
    lower = layer(
        *(file(name, name) for name in ("d/gone", "d/kept", "o/hidden")),
        file("d/private", "private", 0o600),
        directory("closed", 0o700),
        file("closed/file", "closed", 0o400),
        file("etc/passwd", "root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n"),
    )
    return lower, layer(whiteout("d/gone"), opaque("o"), file("o/new", "new"), hard_link("o/link", "o/new"))


def check_stack(box, **options):
    script = (
        "echo d/* o/*; cat d/private closed/file o/link; echo; id -un; echo x >d/kept || echo x >new || echo sealed"
    )
    said = box.sh(script, *IN_IMAGE, "--workdir", "/", **options)
    assert said == "d/kept d/private o/link o/new\nprivateclosednew\nbox\nsealed\n"


def test_the_root_is_the_layers_and_nothing_of_the_hosts(box):
    add(box, *stack())
    check_stack(box)
    script = "cat /etc/passwd /etc/hosts /proc/self/status /proc/self/mounts; ls /usr/bin || echo bare; echo x >made"
    result = box.json("exec", *IN_IMAGE, "-c", script, status=0)
    for part in ("\nroot:x:0:", "127.0.1.1 box", "CapEff:\t0000000000000000", "Seccomp:\t2", " / overlay ro,", "bare"):
        assert part in result["stdout"]
    assert "image" not in result["unenforced"] and "/usr" not in result["stdout"]
    assert (box.workspace / "made").read_text() == "x\n"


def test_its_variables_apply_and_its_user_and_entry_point_do_not(box):
    variables = ["PATH=/bin:/opt", "A=1=2", "B=image", "HOME=/root", "FROM_HOST", "=x"]
    add(box, Env=variables, User="0", Entrypoint=["/missing"], WorkingDir="/bin")
    said = box.sh("echo $PATH $A $B $HOME $PWD $FROM_HOST; id -u", *IN_IMAGE, "-e", "B=flag", env={"FROM_HOST": "leak"})
    assert said == "/bin:/opt 1=2 flag /home/box /workspace\n1000\n"


def test_over_a_hundred_layers_keep_their_order(box):
    image = Image([tools(), *(layer(file("last", str(n)), file(f"n/{n}")) for n in range(120))], compression=None)
    # Each layer syncs the file system, and so waits for what other tests have written.
    box.out("image", "import", write_files(box, image.layout()), NAME, timeout=5 * PATIENCE)
    assert box.sh("set -- /n/*; echo $#; cat /last", *IN_IMAGE) == "120\n119"


@pytest.mark.parametrize("etc", ["/real", "/proc/self", "/nowhere"])
def test_symlinks_in_boxs_own_places_lead_nothing_astray(box, etc):
    outside = box.mkdir(box.root / "outside")
    links = [symlink(name, outside) for name in ("tmp", "proc", "dev", "sys", "workspace", "home", "real/hosts")]
    add(box, layer(*links, symlink("etc", etc), file("real/own", "own")))
    script = "echo a >/tmp/a && echo b >~/b && echo c >c && cat /tmp/a ~/b /dev/null /proc/1/comm && id -un"
    assert box.sh(script + "; cat /etc/own; :", *IN_IMAGE) == "a\nb\nbox-init\nbox\n" + "own" * (etc == "/real")
    assert os.listdir(outside) == [] and (box.workspace / "c").exists()


def test_the_home_is_not_put_where_the_image_says(box):
    add(box, layer(symlink("home/box", "/opt"), file("opt/own", "own"), file("home/other/file", "other")))
    assert box.sh("cd; pwd -P; cat /opt/own /home/other/file", *IN_IMAGE) == "/home/box\nownother"


def test_a_symlink_cannot_lead_a_read_only_mount_off_its_place(box):
    kept = box.write(box.root / "shared/kept/file", "kept")
    mounts = ("--mount", f"{box.root}/shared:/data:rw", "--mount", f"{kept.parent}:/data/kept:ro")
    script = "echo x >/a/kept/file || echo sealed"
    add(box, layer(directory("a"), symlink("data", "/a")))
    assert box.sh(script, *IN_IMAGE, *mounts) == "sealed\n"
    # This /data is /a until the first mount covers the link in it, and / afterwards.
    add(box, layer(directory("a/p/q"), symlink("a/kept", "p/q"), symlink("data", "/a/kept/../..")))
    result = box.json("exec", *IN_IMAGE, *mounts, "-c", script)
    assert (kept.read_text(), result.get("code")) == ("kept", "bad_mount")


@pytest.mark.parametrize(
    ("links", "first"),
    [
        ({"a/kept": "p/q", "data": "/a/kept/../.."}, None),  # it covers a link on its own way
        ({"data": "/a"}, "/a/kept"),
        ({"data": "/workspace"}, None),
    ],
)
def test_a_symlink_cannot_lead_a_late_mount_off_its_place_or_over_another(box, links, first):
    kept = box.write(box.root / "shared/kept/file", "kept")
    add(box, layer(directory("a/p/q"), *(symlink(*link) for link in links.items())))
    box.sh(":", *IN_IMAGE, "-s", "s", *(("--mount", f"{kept.parent}:{first}:ro") if first else ()))
    before = box.sh("cat /proc/self/mounts", "-s", "s")
    result = box.json("exec", "-s", "s", "--mount", f"{box.root}/shared:/data:rw", "-c", "echo x >/a/kept/file")
    assert (kept.read_text(), result.get("code")) == ("kept", "bad_mount")
    assert box.sh("cat /proc/self/mounts", "-s", "s") == before
    assert box.sh("cat /data/new/file", "-s", "s", "--mount", f"{kept.parent}:/data/new") == "kept"


@pytest.fixture
def project(box):
    path = Path(tempfile.mkdtemp(prefix="bx", dir=ELSEWHERE)).resolve()
    box.own(path)
    box.write(path / "mine", "mine")
    yield path
    remove_tree(path)


@pytest.mark.parametrize("theirs", [file("var/tmp/theirs"), symlink("var/tmp", "/tmp"), symlink("var", "/tmp")])
def test_var_tmp_is_boxs_whatever_the_image_has(box, theirs):
    add(box, layer(theirs))
    assert box.sh("echo >/var/tmp/a; ls /var/tmp; ls /tmp", *IN_IMAGE) == "a\n"


@pytest.mark.parametrize("kind", ["directory", "file", "symlink"])
def test_the_project_covers_what_the_image_has_at_its_path(box, project, kind):
    place = str(project)[1:]
    tree = [directory(f"{place}/a", 0o555), file(f"{place}/a/b/c/theirs")]
    there = {"directory": tree, "file": [file(place)], "symlink": [symlink(place, "/bin")]}
    add(box, layer(*there[kind], file(f"{place}-beside", "beside")))
    assert box.sh(f"ls {project}/; cat {project}-beside", *IN_IMAGE, "-w", project) == "mine\nbeside"


@pytest.mark.parametrize("linked", [False, True])
def test_a_commit_keeps_what_the_project_covered(box, project, linked):
    parent = "real" if linked else str(project.parent)[1:]
    links = [symlink(str(project.parent)[1:], "/real")] * linked
    add(box, layer(file(f"{parent}/{project.name}/theirs"), *links))
    assert box.sh(f"ls {project}/", *IN_IMAGE, "-w", project, "-s", "s", "--writable-root") == "mine\n"
    box.out("image", "commit", "s", "localhost:1/kept")
    assert box.sh(f"ls {project}/", "--image", "localhost:1/kept") == "theirs\n"


@pytest.mark.backends("native")
def test_doctor_gives_a_stored_image_no_workspace(box):
    add(box, layer(file("bin/real", programs("sh")[0][1], 0o755), file("bin/sh", "#!/bin/real\necho >ran\n", 0o755)))
    box.json("doctor", status=0)
    assert not (box.workspace / "ran").exists()
    box.out("exec", *IN_IMAGE, "-c", "exit 0")
    assert (box.workspace / "ran").exists()


def test_a_session_keeps_its_image_and_gains_mounts_and_skills(box):
    add(box, layer(file("version", "old\n")))
    assert box.sh("cat /version", *IN_IMAGE, "-s", "s") == "old\n"
    add(box, layer(file("version", "new\n")))
    box.out("image", "prune")
    shared = box.write(box.root / "shared/note", "shared\n")
    box.write(box.data / "skills/demo/SKILL.md", "---\nname: demo\ndescription: Shows.\n---\nskill\n")
    flags = ("-s", "s", "--mount", f"{shared}:/etc/note", "--skill", "demo")
    said = box.sh("cat /version /etc/note .skills/demo/SKILL.md", *flags)
    assert said.startswith("old\nshared\n") and said.endswith("skill\n")
    assert box.sh("cat /version", *IN_IMAGE) == "new\n"


def test_a_secrets_authority_joins_the_images_own(box):
    own = "-----BEGIN CERTIFICATE-----\nb3du\n-----END CERTIFICATE-----\n"
    links = symlink("etc/resolv.conf", "/run/missing"), symlink("etc/ssl/certs/ca-certificates.crt", "/proc/version")
    add(box, layer(file("etc/ssl/cert.pem", own), *links))
    flags = ("--secret", "KEY@api.example.test")
    said = box.sh("cat /etc/resolv.conf $SSL_CERT_FILE", *IN_IMAGE, *flags, env={"KEY": "a-long-enough-value"})
    assert said.startswith("nameserver 127.0.0.1\n") and said.endswith(own) and said.count("BEGIN") == 2


# Overlays may be stacked two deep, so a store that is seen through two can be no layer of a third.
BENEATH_TWO_OVERLAYS = """
    mount -t overlay -o "lowerdir=$1:$2" overlay "$1" && mount -t overlay -o "lowerdir=$1:$2" overlay "$1" &&
    user=$3 && shift 3 && exec setpriv --reuid "$user" --regid "$user" --clear-groups "$@"
"""


@pytest.mark.skipif(os.getuid() != 0, reason="only root can mount over the store")
def test_without_overlayfs_an_image_runs_and_doctor_says_why(box, backend):
    add(box, layer(file("d/kept", "lower"), symlink("home/box", "/d"), symlink("tmp", "/d")), stack()[0])
    script = (BENEATH_TWO_OVERLAYS, "-", store_of(box) / "layers", box.mkdir(box.root / "empty"), box.uid)
    options = {"wrapper": ("unshare", "-m", "sh", "-c", *script), "user": 0, "group": 0}
    said = box.sh("cat /d/kept /d/private /tmp/*; id -un; echo x >/d/kept || echo sealed", *IN_IMAGE, **options)
    assert said == "d/keptprivatebox\nsealed\n"
    finding = next(found for found in box.json("doctor", **options)["backends"] if found["name"] == backend)
    assert any("overlayfs" in warning["problem"] for warning in finding["warnings"])
    assert "box:" not in "".join(path.read_text() for path in store_of(box).rglob("passwd"))


@pytest.mark.backends("local")
def test_an_image_in_the_store_needs_no_engine(box):
    add(box)
    result = box.json("exec", *IN_IMAGE, "-c", "ls /bin", status=0)
    assert (result["backend"], result["stdout"].split()) == ("native", ["cat", "id", "ls", "sh"])


@pytest.mark.backends("local")
def test_a_missing_image_is_pulled_from_the_callers_mirror_and_outside_the_timeout(box):
    image = Image([tools()])
    with StandIn().on_loopback() as registry:
        for blob in image.blobs:
            registry.put(blob, "1" if blob is image.manifest else None)
        registry.intercept = lambda request: "/manifests/1" in request.path and time.sleep(2.2)
        config = box.write(box.root / "other.yaml", f"box: {{images: {{mirrors: ['localhost:1={registry.host}']}}}}")
        result = box.json(
            "exec", "--config", config, *IN_IMAGE, "-s", "s", "--timeout", 2, "-c", "ls /bin/id", status=0
        )
        assert (result["backend"], result["stdout"]) == ("native", "/bin/id\n")
        failure = box.json("exec", "--image", f"{registry.host}/tools:2", "-c", ":", status=125)
        assert failure["code"] == "bad_image" and "tools:2" in failure["error"]


ECHO = ["sh", "-c", 'echo "$PWD $WORD $*" $(cat ~/seen) >&2; echo seen >~/seen', "-"]


@pytest.mark.backends("native")
def test_a_server_is_its_images_entry_point(box):
    def said(*words):
        """The input stays open, since its end would leave the sandbox only a few seconds to start."""
        process = box.spawn("mcp", "run", "--network", "off", *words)
        process.wait(PATIENCE)
        return process.stderr.read().decode()

    add(box, Entrypoint=ECHO, Cmd=["usual"], WorkingDir="/bin", Env=["WORD=one"])
    add(box, name="localhost:1/other", Cmd=ECHO)
    add(box, name="localhost:1/bare")
    assert "/bin one usual\n" in said(*IN_IMAGE)
    assert "/bin one given\n" in said(*IN_IMAGE, "--", "@entrypoint", "given")
    assert "\n/  \n" in said("--image", "localhost:1/other")  # and has not the first one's home
    assert "no image with an entry point" in said("--image", "localhost:1/bare")
    assert "COMMAND is missing" in said()


@pytest.mark.backends("native")
@pytest.mark.users("user")
def test_docker_run_is_imported_as_its_image(box):
    def load(*words):
        entry = {"command": "docker", "args": ["run", "-i", "--rm", *words], "env": {"KEY": "k", "DOCKER_HOST": "x"}}
        return box.run("mcp", "import", "--force", "-", stdin=json.dumps({"mcpServers": {"s": entry}}))

    data = box.mkdir(box.root / "d")
    mounts = ("-v", f"{data}:/a", f"--mount=type=bind,src={data},dst=/b,ro")
    assert load("-e", "KEY", "--env=A=b", *mounts, "--network", "none", "-m", "1g", NAME, "-x").returncode == 0
    server = json.loads(next(box.data.glob(".box/mcp/*.json")).read_text())["servers"]["s"]
    assert (server["command"], server["env"]) == (["@entrypoint", "-x"], {"KEY": "k", "A": "b"})
    mounted = [f"{data}:/a:rw", f"{data}:/b:ro"]
    assert server["options"] == {"image": NAME, "mount": mounted, "network": "off", "memory": "1024"}
    for words, named in [(("--privileged", NAME), "--privileged"), (("-v", "volume:/a", NAME), "-v"), ((), "no image")]:
        assert named in load(*words).stderr


@pytest.fixture
def serve(box):
    yield from serving(box)


@pytest.mark.backends("local")
@pytest.mark.users("user")
def test_langbots_default_image_is_used_only_once_it_is_in_the_store(box, serve):
    def system(session, image):
        request = {"session_id": session, "image": image, "cmd": "cat /system || echo host"}
        return client.call("box_exec", request)["stdout"]

    default = "rockchin/langbot-sandbox:latest"
    box.env["https_proxy"] = "http://localhost:1"  # a pull would fail, and here
    client = serve().connect()
    assert system("before", default) == "host"
    add(box, layer(file("system", "default")), name=default)
    add(box, layer(file("system", "chosen")))
    assert [system("before", default), system("after", default), system("other", NAME)] == ["host", "default", "chosen"]
    assert box.sh("cat /system || echo host") == "host\n"
