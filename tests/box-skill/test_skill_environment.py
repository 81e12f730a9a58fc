"""box skill setup and box skill check, with a package index on loopback."""

import functools
import http.server
import json
import threading
import zipfile

import pytest

from harness import named_under

as_user = pytest.mark.users("user")

SLOW = 300


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def index(tmp_path):
    """The flags with which a setup finds tiny 1 and 2, and extra 1."""
    for name, version in ("tiny", 1), ("tiny", 2), ("extra", 1):
        (tmp_path / name).mkdir(exist_ok=True)
        info = f"{name}-{version}.dist-info"
        with zipfile.ZipFile(tmp_path / name / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", f"VERSION = {version}\ndef main():\n    print('{name} ran')\n")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
            wheel.writestr(f"{info}/RECORD", "")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        yield "-e", f"PIP_INDEX_URL=http://{address}", "--network", "public", "--allow-host", address
        server.shutdown()


def put_skill(box, files, front_matter="", at=None):
    directory = at or box.data / "skills/greet"
    box.write(directory / "SKILL.md", f"---\nname: greet\ndescription: Greets.\n{front_matter}---\nGreet.\n")
    for name, text in files.items():
        box.write(directory / name, text)
    return directory


def set_up(box, *flags, status=0):
    return box.json("skill", "setup", "greet", *flags, status=status, timeout=SLOW)["skills"][0]


def missing(box, *flags):
    done = box.run("skill", "check", "--json", *flags, timeout=SLOW)
    [skill] = json.loads(done.stdout)["skills"]
    found = {(item["kind"], item["name"]) for item in skill["missing"]}
    assert (done.returncode, skill["status"]) == ((1, "not_ready") if found else (0, "ready"))
    return found


def call(box, tool, *flags, **arguments):
    return json.loads(box.run("call", tool, *flags, stdin=json.dumps(arguments), timeout=SLOW).stdout)


def count_copies(box, name):
    return len(named_under(box.data, name))


def test_one_environment_serves_every_workspace_of_its_tenant(box, index):
    put_skill(box, {"requirements.txt": "tiny==1\n", "core/make.py": "import extra, tiny\nprint(tiny.VERSION)\n"})
    assert missing(box) == {("environment", "greet"), ("import", "extra"), ("import", "tiny")}
    box.sh("true", "-s", "running")
    assert set_up(box, *index, "--with", "extra")["status"] == "built"
    assert set_up(box)["status"] == "up_to_date"
    assert missing(box) == set()

    other = box.mkdir(box.home / "other")
    for workspace, flags in (box.workspace, ("-s", "running")), (other, ("-w", other, "--only", "greet")):
        box.write(workspace / "mine.py", "import core.make\n")
        assert not call(box, "exec", *flags, command="python3 mine.py")["ok"]
        assert call(box, "activate", *flags, skill_name="greet")["missing"] == []
        result = call(box, "exec", *flags, command="python3 mine.py && extra && ls .skills")
        assert (result["stdout"].split(), result["stderr"]) == (["1", "extra", "ran", "greet"], "")
        assert "VERSION" not in json.dumps(call(box, "grep", *flags, pattern="^VERS"))
        assert sorted(path.name for path in workspace.rglob("*")) == [".skills", "mine.py"]
    assert "Read-only" in box.run("exec", "--skill", "greet", "-c", 'touch "$VIRTUAL_ENV/x"').stderr
    own = "python3 -m venv --without-pip /tmp/v; (cd /tmp/v/lib/*/site-packages; echo VERSION = 9 >tiny.py)"
    assert box.sh(f"{own}; /tmp/v/bin/python mine.py", "-s", "running") == "9\n"

    put_skill(box, {"requirements.txt": "tiny==1\n"}, at=box.data / "skills/tenants/ws-other/greet")
    assert box.run("exec", "--tenant", "ws-other", "--skill", "greet", "--", "extra").returncode == 127
    assert count_copies(box, "extra.py") == 1


@as_user
def test_an_environment_follows_its_skill(box, index):
    source = put_skill(box, {"requirements.txt": "tiny==1\n"}, at=box.home / "greet")
    box.out("skill", "install", source)
    set_up(box, *index, "--with", "extra")
    box.out("skill", "activate", "greet", "-s", "s", timeout=SLOW)
    show = ("python3 -c 'import extra, tiny; print(tiny.VERSION)'", "-s", "s")
    assert box.sh(*show) == "1\n"
    box.write(source / "requirements.txt", "tiny==2\n")
    box.out("skill", "update", timeout=SLOW)
    assert box.sh(*show) == "2\n"

    box.write(source / "requirements.txt", "tiny==3\n")
    failed = box.json("skill", "install", "--force", source, status=1, timeout=SLOW)
    assert "keeps its old environment" in failed["error"] and "tiny==3" in failed["error"]
    assert box.sh(*show) == "2\n"
    assert missing(box) == {("environment", "greet")}

    box.out("skill", "remove", "greet")
    assert count_copies(box, "tiny.py") == 0
    assert box.sh("ls -A .skills; printenv PYTHONPATH; true", "-s", "s") == ""


@as_user
def test_setup_refuses_what_it_cannot_do(box):
    put_skill(box, {})
    assert set_up(box)["status"] == "not_needed"
    assert box.json("skill", "setup", "greet", "--with=--pre", status=2)["code"] == "usage"
    assert box.json("skill", "setup", "gret", status=1)["code"] == "skill_not_found"
    assert "isolates nothing" in set_up(box, "--with", "tiny", "--backend", "host", status=1)["error"]
    writable = f"{box.mkdir(box.home / 'cache')}:/cache:rw"
    assert set_up(box, "--with", "tiny", "--mount", writable, status=1)["code"] == "bad_mount"


@as_user
def test_check_and_activate_name_what_is_missing_and_run_nothing(box):
    script = """import json, helper, absent_one.part
open("/workspace/ran", "w")
try:
    import optional_one
except ImportError:
    pass
try:
    from absent_two import thing
except ImportError:
    raise SystemExit("install it")
"""
    files = {"a.py": script, "lib/helper.py": "", "ast.py": "raise SystemExit(1)", "tests/t.py": "import absent_three"}
    files |= {"old.py": "print 1", "tool": "#!/usr/bin/env -S absent-shell -e\n"}
    requires = {"bins": ["sh", "absent; <b>"], "anyBins": ["absent-too", "cat"], "env": ["GREET_KEY"]}
    put_skill(box, files, f"metadata: {json.dumps({'openclaw': {'requires': requires}})}\n")
    lacking = {("import", "absent_one"), ("import", "absent_two"), ("syntax", "old.py")}
    lacking |= {("program", "absent-shell"), ("program", "absent; <b>")}
    assert missing(box) == lacking | {("variable", "GREET_KEY")}
    assert missing(box, "greet", "-e", "GREET_KEY=k") == lacking
    content = call(box, "activate", skill_name="greet")["content"]
    assert "the program absent; &lt;b&gt;" in content and "the Python module absent_one" in content
    assert "isolates nothing" in box.json("skill", "check", "--backend", "host", status=1)["error"]
    assert call(box, "activate", "--backend", "host", skill_name="greet")["missing"] is None
    assert not (box.workspace / "ran").exists()


@as_user
@pytest.mark.every_backend
@pytest.mark.not_on("host", "e2b", "kubernetes", reason="it has no shared environments")
def test_a_skill_s_own_wheels_are_set_up_without_a_network(box, index, tmp_path):
    wheel = "tiny-1-py3-none-any.whl"
    put_skill(box, {"requirements.txt": f"./{wheel}\n", wheel: (tmp_path / "tiny" / wheel).read_bytes()})
    assert set_up(box, "--network", "off")["status"] == "built"
    assert call(box, "activate", skill_name="greet")["missing"] == []
    assert call(box, "exec", command="python3 -c 'import tiny' && tiny")["stdout"].strip() == "tiny ran"
    assert not (box.workspace / ".skill-envs").exists()


@as_user
def test_a_setup_that_a_private_index_fails_names_the_flags(box, index):
    put_skill(box, {"requirements.txt": "tiny\n"})
    failed = box.run("skill", "setup", "greet", *index[:2], "-e", "PIP_RETRIES=0", timeout=SLOW)
    assert failed.returncode == 1 and "--network public --allow-host localhost:PORT" in failed.stderr


@as_user
def test_check_answers_for_each_of_several_skills(box):
    for name, script in ("fine", "import json"), ("lacking", "import absent_one"), ("other", "import lacking_helper"):
        directory = box.data / "skills" / name
        box.write(directory / "SKILL.md", f"---\nname: {name}\ndescription: Works.\n---\nWork.\n")
        box.write(directory / f"{name}_helper.py", script)

    def check(*names, status):
        skills = box.json("skill", "check", *names, status=status, timeout=SLOW)["skills"]
        return [(one["name"], one["status"], [item["name"] for item in one.get("missing", [])]) for one in skills]

    fine, lacking = ("fine", "ready", []), ("lacking", "not_ready", ["absent_one"])
    assert check(status=1) == [fine, lacking, ("other", "not_ready", ["lacking_helper"])]
    assert check("lacking", "unknown", "fine", status=1) == [lacking, ("unknown", "failed", []), fine]
    plain = box.run("skill", "check", "lacking", "fine", timeout=SLOW)
    assert (plain.returncode, plain.stdout) == (1, "lacking: not ready\nfine: ready\n")


@as_user
def test_check_finds_the_packages_that_node_scripts_import(box):
    if box.run("exec", "--", "node", "-v").returncode:
        pytest.skip("the system has no node")
    common = """\ufeffconst first = require("absent-first");
const fs = require('fs'), own = require("./own"), second = require('absent-second/part');
const {
  Document,
  Packer,
} = require("absent-lines");
require("absent-bare").config();
const shipped = require("shipped"), deep = require("fs/promises");
// const old = require("commented");
try {
  const optional = require("optional");
} catch {}
const text = "you may require('quoted')";
"""
    modern = """import path from "node:path";
import {
  a,
} from '@absent/scoped/part';
import "absent-effect";
import{b}from"absent-tight";
export * from "absent-export";
const late = await import("absent-late");
import only from "modules-only";
"""
    exports = json.dumps({"exports": {"import": "./index.js"}})
    files = {"a.js": common.replace("\n", "\r\n"), "scripts/b.mjs": modern, "node_modules/shipped/index.js": ""}
    put_skill(box, files | {"scripts/node_modules/modules-only/package.json": exports})
    names = ["first", "second", "lines", "bare", "effect", "tight", "export", "late"]
    assert missing(box) == {("node_module", name) for name in ["@absent/scoped", *(f"absent-{one}" for one in names)]}
