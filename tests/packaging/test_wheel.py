"""`make test-package`: the wheel, in a root that has only Python, on this machine, and built from git or an sdist."""

import http.server
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path

import pytest
from debian_root import fresh_root

import keyed_site
import langbot_client
import peers
from harness import BUILD, PROJECT, public_directory, remove_tree
from skill_sources import skill_md, zip_of
from world import PUBLIC

VERSION = (PROJECT / "VERSION").read_text().strip()
PROGRAMS = "box_sandbox/_programs"
GLIBC = {"libc.so.6", "libm.so.6", "libresolv.so.2"}
FROM_PYTHON = """from box_sandbox import Sandbox
with Sandbox() as box:
    box.write("a", "from Python")
    print(box.exec("cat a").stdout)"""


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def wheel():
    (path,) = BUILD.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def uv():
    try:
        return peers.python_with(peers.UV).with_name("uv")
    except peers.Unavailable as reason:
        pytest.skip(str(reason))


# What the wheel holds


def test_it_has_every_program_of_the_makefile(wheel):
    rule = "list: ; @echo $(PUBLIC:%=bin/%) $(HELPERS:%=libexec/box/%)"
    expected = output("make", "-s", "--eval", rule, "list", cwd=PROJECT, env={"PATH": os.environ["PATH"]}).split()
    with zipfile.ZipFile(wheel) as archive:
        executable = [entry.filename for entry in archive.infolist() if entry.external_attr >> 16 & 0o111]
    assert sorted(executable) == sorted(f"{PROGRAMS}/{path}" for path in expected)


def test_it_has_the_notices_of_what_is_carried_and_of_what_is_linked_in(wheel):
    top = zipfile.Path(wheel, f"box_sandbox-{VERSION}.dist-info/licenses/")
    packages = {source: name for name, source in re.findall(r"^(\S+) (\S+)=\d", (top / "README").read_text(), re.M)}
    for source in "curl", "gnutls28", "libarchive", "glib2.0", "jansson", "musl":
        assert "copyright" in (top / packages[source]).read_text("utf-8").lower()
    assert "LESSER GENERAL PUBLIC LICENSE" in (top / "common-licenses/LGPL-2.1").read_text()


def test_its_tag_covers_all_that_it_asks_of_the_machine(wheel, tmp_path):
    shutil.unpack_archive(wheel, tmp_path, "zip")
    files = [*tmp_path.glob(f"{PROGRAMS}/bin/*"), *tmp_path.glob(f"{PROGRAMS}/libexec/box/box-*")]
    carried = list(tmp_path.glob(f"{PROGRAMS}/libexec/box/lib/*"))
    listing = output("readelf", "--dynamic", "--version-info", *files, *carried)
    left = set(re.findall(r"Shared library: \[(.*)\]", listing)) - {path.name for path in carried}
    assert {name for name in left if not name.startswith("ld-linux")} <= GLIBC
    newest = max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", listing)))
    assert newest <= int(re.search(rf"-py3-none-manylinux_2_(\d+)_{os.uname().machine}\.whl", wheel.name)[1])


# In a root with no compiler, and none of the libraries


@pytest.fixture(scope="module")
def root(wheel, uv):
    with fresh_root("python3-venv", [wheel, uv, uv.with_name("uvx")]) as fresh:
        assert not re.search(r"/(cc|make|libcurl\S*|libarchive\S*)$", fresh.sh("find /usr/bin /usr/lib"), re.M)
        (fresh.path / "one.zip").write_bytes(zip_of({"one/SKILL.md": skill_md("one")}))
        # A sandbox that root starts runs as another user, who can neither reach nor read these files.
        fresh.sh("chmod 644 /one.zip; umask 077; python3 -m venv /root/venv")
        fresh.sh(f"umask 077; /root/venv/bin/pip install --no-index /{wheel.name}")
        yield fresh


def do_a_days_work(root, user, box):
    script = f"""cd; mkdir job
        {box} exec -w job --backend native -c 'id -un | tee who; touch /usr/x 2>/dev/null || echo read-only'
        echo '{{"pattern": "^box$"}}' | {box} call grep -w job | grep -o who
        {box} skill install /one.zip >/dev/null; {box} skill prompt | grep -o 'The one skill'
        KEY=a-long-enough-value {box} exec --secret KEY@api.test -c 'case "${{KEY:?}}" in *enough*) exit 1; esac'
        {box} langbot run -- sh -c '"$BOX_LANGBOT_PROGRAM" --help' | grep -o 'box langbot' | head -n 1"""
    said = root.sh(f"runuser -u {user} -- sh -ec {shlex.quote(script)}")
    assert said.splitlines() == ["box", "read-only", "who", "The one skill", "box langbot"]


def test_pip_is_all_that_root_needs(root):
    do_a_days_work(root, "root", "/root/venv/bin/box")
    assert root.sh(f"/root/venv/bin/python -c {shlex.quote(FROM_PYTHON)}") == "from Python\n"


def test_uvx_is_all_that_a_user_needs(root, wheel):
    do_a_days_work(root, "visitor", f"/uvx --quiet --offline --from /{wheel.name} box-sandbox")


def test_a_helper_has_its_libraries_inside_a_sandbox(root):
    """box-mcp-remote runs in one. A server that answers every POST with 501 shows that it got as far as asking."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        said = root.sh(f"""unset http_proxy https_proxy; PATH=/root/venv/bin:$PATH
            box mcp add far --url http://127.0.0.1:{server.server_port}/mcp
            box mcp call far echo 2>&1 || :""")
        server.shutdown()
    assert re.search(r"\b501\b", said), said


def test_every_program_loads_the_carried_libraries(root):
    search = "LD_LIBRARY_PATH=/usr/lib/$(arch)-linux-gnu"
    listing = root.sh(f"cd /root/venv/lib/*/*/{PROGRAMS}; {search} ldd bin/* libexec/box/box-* || :")
    found = re.findall(r"(lib\S+) => (\S+)", listing)
    assert "libcurl.so.4" in dict(found)
    assert {name for name, path in found if PROGRAMS not in path} <= GLIBC


# On this machine


@pytest.fixture(scope="module")
def programs(wheel, uv):
    """Makes the `box` fixture run the wheel's command."""
    venv = public_directory()
    try:
        output(uv, "venv", "--quiet", "--python", sys.executable, venv, umask=0o022)
        output(uv, "pip", "install", "--quiet", "--no-cache", "--offline", "--python", venv, wheel, umask=0o022)
        yield venv / "bin"
    finally:
        remove_tree(venv)


def test_the_command_leaves_no_trace_of_python(box):
    script = 'grep SigIgn /proc/self/status; echo "${LC_CTYPE-unset}"; exit 7'
    result = box.run("langbot", "run", "--", "sh", "-c", script, env={"LANG": None})
    _, ignored, locale = result.stdout.split()
    # make(1) passes on as ignored the two signals that the C library reserves.
    assert (int(ignored, 16) & ~(3 << 31), locale, result.returncode) == (0, "unset", 7)


def test_it_serves_langbot(box):
    client = langbot_client.Server(box, "--stdio").connect()
    client.call("box_init", {})
    assert client.call("box_exec", {"cmd": "id -un", "session_id": "chat"})["stdout"] == "box"


@pytest.mark.users("user")
def test_a_sandbox_cannot_change_the_libraries_in_its_workspace(box, wheel):
    shutil.unpack_archive(wheel, box.workspace, "zip")
    for path in box.workspace.rglob("*"):
        box.own(path)
        path.chmod(0o755)
    script = f"touch box_sandbox/x; touch {PROGRAMS}/libexec/box/lib/libc.so.6 || echo refused"
    assert box.sh(script, program=box.workspace / PROGRAMS / "bin/box") == "refused\n"
    assert (box.workspace / "box_sandbox/x").exists()


@pytest.mark.users("root")
def test_the_carried_libraries_find_the_authorities_of_another_system(box, world):
    site = keyed_site.Site(box, world, "api.test", PUBLIC)
    box.env["KEY"] = keyed_site.VALUE
    box.run("-t", "tmpfs", "-o", "mode=755", "none", "/etc/ssl", program="/usr/bin/mount", check=True)

    def ask_with_libcurl_and_gnutls():
        box.run("exec", *keyed_site.FLAGS, "-c", f"{keyed_site.FETCH} https://api.test/")
        return box.json("skill", "install", "https://api.test/a.zip", status=1)["error"]

    assert "certificate" in ask_with_libcurl_and_gnutls() and not site.seen
    # This is openSUSE's place.
    box.run(site.certificate, "/etc/ssl/ca-bundle.pem", program="/usr/bin/cp", check=True)
    assert "401" in ask_with_libcurl_and_gnutls() and site.seen == [keyed_site.VALUE]


# From source


@pytest.fixture
def compiled(tmp_path):
    """An environment in which make takes its objects from this build, and has only the dispatcher left to compile."""
    objects = shutil.copytree(BUILD / "obj", tmp_path / "obj", ignore=shutil.ignore_patterns("*.d", "tests"))
    later = time.time() + 3600
    for path in objects.rglob("*"):
        os.utime(path, (later, later))
    for directory in objects.glob("static*/box"):
        shutil.rmtree(directory)
    return {key: value for key, value in os.environ.items() if key != "BUILD"} | {"MAKEFLAGS": f"OBJ={objects}"}


@pytest.mark.users("root")
def test_pip_builds_it_from_a_git_url(box, compiled, tmp_path):
    source, venv = tmp_path / "source", box.root / "venv"
    git = ["git", f"--git-dir={source}", f"--work-tree={PROJECT}", "-c", "user.name=t", "-c", "user.email=t@t.invalid"]
    output("git", "init", "--quiet", "--bare", source)
    output(*git, "add", "--all")
    output(*git, "commit", "--quiet", "--message", "The working tree")
    output(sys.executable, "-m", "venv", venv)
    output(venv / "bin/pip", "install", f"git+file://{source}", env=compiled, cwd=tmp_path)
    assert box.out("-c", FROM_PYTHON, program=venv / "bin/python", env={"PATH": "/usr/bin:/bin"}) == "from Python\n"
    assert VERSION in box.out("--version", program=venv / "bin/box")


def test_an_sdist_built_without_dpkg_gives_a_wheel_for_that_machine_alone(compiled, uv, tmp_path):
    (tmp_path / "bin").mkdir()
    for program in Path("/usr/bin").iterdir():
        if not program.name.startswith("dpkg"):
            (tmp_path / "bin" / program.name).symlink_to(program)
    # uv builds the sdist, and then the wheel from that.
    flags = ["--quiet", "--no-cache", "--python", sys.executable, "--out-dir", tmp_path]
    output(uv, "build", *flags, PROJECT, env=compiled | {"PATH": str(tmp_path / "bin")})
    with zipfile.ZipFile(tmp_path / f"box_sandbox-{VERSION}-py3-none-linux_{os.uname().machine}.whl") as archive:
        assert f"{PROGRAMS}/bin/box" in archive.namelist()
        assert not [name for name in archive.namelist() if ".so." in name]
