"""--writable-root, and keeping its changes with `box image commit`. tests/packaging has the real package managers."""

import functools
import os
import stat
import tempfile

import pytest

from harness import ELSEWHERE, wait_until
from images import Image, directory, file, layer, programs, store_of, symlink
from langbot_client import serving

pytestmark = pytest.mark.backends("native", "nsjail")
# Were the store ever to lack them, the pull would stay on this machine.
BASE, KEPT = "localhost:1/base:1", "localhost:1/kept:1"
ROOT = ("--image", BASE, "--writable-root")
SESSION = ("-s", "work")
TOOLS = "sh cat chmod chown chroot fallocate head id ln mkdir mkfifo mount perl rm setpriv stat unshare"


@functools.cache
def base():
    files = layer(
        *(file(name, name) for name in ("etc/old", "opt/tree/deep/leaf", "opt/emptied/file", "etc/apt/apt.conf.d/x")),
        file("etc/passwd", "root:x:0:0::/root:/bin/sh\n"),
        directory("sealed", 0o555),
        directory("run"),
        symlink("var/run", "/run"),
    )
    return Image([layer(*programs(*TOOLS.split())), files], compression=None, Env=["PATH=/bin", "FROM=base"])


@pytest.fixture(autouse=True)
def image(box):
    base().add_to(box, BASE)


def newest_layer(box, name):
    diff_id = box.json("image", "show", name, status=0)["layers"][-1]
    diff_id = diff_id["diff_id"] if isinstance(diff_id, dict) else diff_id
    top = store_of(box) / "layers" / diff_id.removeprefix("sha256:") / "tree"
    return sorted(str(path.relative_to(top)) for path in top.rglob("*"))


def test_changes_last_for_the_session_and_reach_no_other(box):
    assert box.sh("id -un; echo $USER; echo new >/etc/old; echo x >/sealed/x", *SESSION, *ROOT) == "root\nroot\n"
    assert box.sh("cat /etc/old /sealed/x", *SESSION) == "new\nx\n"
    assert box.sh("cat /etc/old", *ROOT) == "etc/old"
    box.out("session", "stop", "work")
    assert box.sh("cat /etc/old", *SESSION, *ROOT) == "etc/old"


def test_what_installers_do_as_root_seems_to_succeed(box):
    script = """set -e; echo x >/file; chown 12:34 /file; chmod 6750 /file; stat -c '%u %g %a' /file
        setpriv --reuid 12 --regid 34 --clear-groups id -u; chroot / id -u; chroot /opt id || echo refused
        perl -e 'umask 027; sysopen(F, "/made", 0301, 04777) && print F "text" or die $!'; stat -c '%a %s' /made
        perl -e 'rename "/opt/tree", "/opt/moved" or die $!'; echo /opt/.box* /opt/*; cat /opt/moved/deep/leaf"""
    expected = "0 0 750\n0\n0\nrefused\n750 4\n/opt/.box* /opt/emptied /opt/moved\nopt/tree/deep/leaf"
    assert box.sh(script, *ROOT) == expected


def test_root_has_no_more_hold_on_the_sandbox_or_the_host(box):
    shared = box.write(box.home / "shared/file", "mine").parent
    refused = [
        "mount -t tmpfs none /opt",
        "mount -o remount,rw /shared",
        "echo x >/shared/file",
        *(f"unshare --{kind} id" for kind in ("user", "mount", "net")),
        "echo 1 >/proc/sys/user/max_user_namespaces",
        "head -c1 /proc/1/environ",
        "stat -L /proc/1/fd/0",
        "echo 1000 >/proc/1/oom_score_adj",
        """perl -e 'sysopen(F, "/proc/1/mem", 0100, 04755) or die'""",
    ]
    script = "".join(f"({line}) >/dev/null 2>&1 && echo allowed {number}\n" for number, line in enumerate(refused))
    script += """echo x >one; chmod 6755 one; chown 0:0 one; perl -e 'sysopen(F, "two", 0101, 06755) or die'
        cat /proc/self/status"""
    said = box.sh(script, *ROOT, "--mount", f"{shared}:/shared")
    assert "allowed " not in said
    assert "CapEff:\t0000000000000002" in said and "CapBnd:\t0000000000000002" in said
    for name in ("one", "two"):
        made = os.stat(box.workspace / name)
        assert (stat.S_IMODE(made.st_mode), made.st_uid) == (0o755, box.uid)


def test_changes_count_towards_the_disk_cap(box):
    flags = (*ROOT, "--disk", "4")
    assert box.json("exec", *flags, "-c", "head -c 1M /dev/zero >/big")["limit_hit"] is None
    assert box.json("exec", *flags, "-c", "head -c 16M /dev/zero >/big")["limit_hit"] == "disk"
    nameless = "exec 3>/big; rm /big; head -c 16M /dev/zero >&3; perl -e 'sleep 20'"
    assert box.json("exec", *flags, "-c", nameless)["limit_hit"] == "disk"


def test_an_allocation_past_the_disk_cap_is_refused(box):
    script = "fallocate -l 1M /fits && fallocate -l 8M /big; stat -c %b /big"
    result = box.json("exec", *ROOT, "--disk", 4, "-c", script)
    assert (result["stdout"], result["limit_hit"]) == ("0\n", "disk") and "refused" in result["disk_notice"], result


def test_the_config_and_a_profile_can_ask_for_it(box):
    box.write(box.config, "box: {profiles: {mine: {writable-root: true}}}")
    assert box.sh("id -u", "--image", BASE, "--profile", "mine") == "0\n"
    box.write(box.config, "box: {writable_root: true}")
    assert box.sh("id -u", "--image", BASE) == "0\n"
    assert box.sh("id -u", "--image", BASE, "--profile", "offline_readonly") == "1000\n"


@pytest.fixture
def serve(box):
    yield from serving(box)


def test_langbot_asks_for_it_by_read_only_rootfs(serve):
    client = serve().connect()
    for read_only, said in [(True, "1000"), (False, "0\nwritten")]:
        request = {"session_id": str(read_only), "image": BASE, "read_only_rootfs": read_only}
        assert client.call("box_exec", request | {"cmd": "id -u; echo >/etc/new && echo written"})["stdout"] == said


def test_where_it_cannot_be_had_nothing_runs(box):
    def refusal(*flags):
        return box.json("exec", *flags, "--", "id")["error"]

    assert "needs an image" in refusal("--writable-root")
    assert "locks the root" in refusal(*ROOT, "--profile", "offline_readonly")
    for backend in ("docker", "e2b", "host"):
        assert f"the {backend} backend cannot" in refusal(*ROOT, "--backend", backend)
    box.sh("id", *SESSION, "--image", BASE)
    assert "running with writable_root false" in refusal(*SESSION, "--writable-root")
    assert "has no writable root" in box.json("image", "commit", "work", KEPT, status=1)["error"]
    assert box.json("image", "commit", "other", KEPT, status=1)["code"] == "session_not_found"


def test_a_commit_keeps_every_kind_of_change(box):
    outside = box.write(box.home / "outside", "the host's")
    script = f"""set -e; rm -r /etc/old /opt/emptied; mkdir /opt/emptied /opt/bare /shut; echo new >/shut/one
        ln /shut/one /two; ln -s {outside} /link; mkfifo /fifo; chmod 0 /shut/one /shut"""
    box.sh(script, *SESSION, *ROOT)
    box.json("image", "commit", "work", KEPT, status=0)
    script = (
        """echo $FROM /etc/ol* /opt/* /opt/emptied/*; cat /two; stat -c '%a %h' /shut/one; stat -c %F /link /fifo"""
    )
    said = box.sh(script, "--image", KEPT, "--writable-root")
    assert said == "base /etc/ol* /opt/bare /opt/emptied /opt/tree /opt/emptied/*\nnew\n0 2\nsymbolic link\nfifo\n"


def test_a_session_can_be_committed_over_its_own_image_again_and_again(box):
    for text in ("one", "two"):
        box.sh(f"echo {text} >>/log", *SESSION, *ROOT)
        box.json("image", "commit", "work", BASE, status=0)
    assert box.sh("cat /log", "--image", BASE) == "one\ntwo\n"


def test_nothing_of_boxs_own_is_committed(box):
    project, shared = box.mkdir(box.home / "project"), box.write(box.home / "shared", "mine")
    flags = ("-w", project, "--mount", f"{shared}:/var/run/a b/file", "--secret", "KEY@localhost:1")
    script = 'for file in /opt/new /tmp/x /var/tmp/x ~/x x; do echo x >"$file" || exit; done'
    box.sh(script, *SESSION, *ROOT, *flags, env={"KEY": "k" * 20})
    box.sh("cat /later/file", *SESSION, "--mount", f"{shared}:/later/file")
    box.json("image", "commit", "work", KEPT, status=0)
    assert newest_layer(box, KEPT) == ["opt", "opt/new"]


def test_a_commit_leaves_out_boxs_link_at_the_projects_path(box):
    with tempfile.TemporaryDirectory(dir=ELSEWHERE) as project:
        box.own(project)
        box.sh("echo x >/opt/new", "-s", "linked", *ROOT, "-w", project)
        box.json("image", "commit", "linked", KEPT, status=0)
        assert newest_layer(box, KEPT) == ["opt", "opt/new"]


def test_a_name_that_would_delete_a_file_is_refused(box):
    box.sh("echo >/etc/.wh.passwd", *SESSION, *ROOT)
    assert "cannot hold /etc/.wh.passwd" in box.json("image", "commit", "work", KEPT, status=1)["error"]
    assert len(box.json("image", "list")["images"]) == 1


def test_a_file_that_changes_meanwhile_fails_the_commit(box):
    script = "head -c 8M /dev/zero >/busy; echo ready; while :; do echo 1<>/busy; done"
    box.start(script, *SESSION, *ROOT)
    wait_until(lambda: box.json("image", "commit", "work", KEPT).get("code") == "busy", "a refusal")
