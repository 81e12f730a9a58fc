"""The package box_sandbox. Each test is a Python program, which runs as the test's user with the real programs."""

import re
import shutil
import signal
import sys
import textwrap

import pytest

from harness import PATIENCE, PROJECT, proc_file, read_until, wait_until

pytestmark = pytest.mark.users("user")

PYTHON = sys.executable  # tests/interop/test_oldest_python.py names another
PRELUDE = """
import contextlib, os, time
from box_sandbox import *

@contextlib.contextmanager
def fails(code):
    try:
        yield
    except BoxError as error:
        assert error.code == code, vars(error)
    else:
        raise AssertionError("no " + code)
"""


def arguments(box, program):
    shutil.copytree(PROJECT / "python/box_sandbox", box.home / "box_sandbox", dirs_exist_ok=True)
    return "-X", "dev", "-W", "error", "-c", PRELUDE + textwrap.dedent(program)


def python(box, program, stderr="", **options):
    """Development mode reports on stderr any file or process that is left open."""
    done = box.run(*arguments(box, program), program=PYTHON, **options)
    assert done.returncode == 0 and re.fullmatch(stderr, done.stderr, re.DOTALL), done.stderr
    return done.stdout


def start_python(box, program):
    process = box.spawn(*arguments(box, program), program=PYTHON, stderr=None)
    read_until(process.stdout, b"ready\n")
    return process


def all_sessions(box):
    return [session["session_id"] for session in box.json("session", "list", "--all")["sessions"]]


@pytest.mark.users("root", "user")
def test_commands(box):
    program = """
        with Sandbox(workspace="job", memory=64, env={"A": "1", "B": "2"}) as box:
            os.chdir("/")
            result = box.exec("echo $A$B $PWD; echo no >&2; exit 125", env={"B": "3"}, workdir="sub")
            assert (result.exit_code, result.stdout, result.stderr) == (125, "13 /workspace/sub\\n", "no\\n")
            assert not result.ok and box.info()["memory_mb"] == 64
            assert box.exec(["echo", "--help", "$A"]).stdout == "--help $A\\n"
            assert box.exec("wc -c", input=bytes(3_000_000)).stdout == "3000000\\n"
            assert box.exec("#" * 200_000 + "\\necho long > /tmp/kept").ok
            assert box.exec("test -t 1 && cat /tmp/kept", tty=True).stdout == "long\\r\\n"
            late = box.exec("echo early; sleep 99", timeout=0.2)
            assert (late.timed_out, late.exit_code) == (True, None)
            assert box.exec("seq 300000").stdout_truncated
            with fails("too_large"):
                box.exec(["echo", "x" * 3_000_000])
        with fails("session_not_found"):
            box.exec("true")
        """
    box.mkdir(box.home / "job")
    python(box, program)
    assert (box.home / "job/sub").is_dir() and all_sessions(box) == []


def test_variables_are_on_no_command_line_and_do_not_act_on_box(box):
    program = """
        import glob
        value = os.urandom(8).hex()
        os.environ["OWN"] = "mine"
        with Sandbox(env={"A": value, "OWN": "other", "BOX_CONFIG": "/nowhere", "EMPTY": ""}) as box:
            with box.stream('echo "$A $B $OWN ${EMPTY-unset}"; sleep 99', env={"B": value, "OWN": None}) as run:
                assert next(iter(run)).text == f"{value} {value} mine \\n"
                for path in glob.glob("/proc/[0-9]*/cmdline"):
                    with contextlib.suppress(OSError), open(path, "rb") as file:
                        assert value.encode() not in file.read()
            assert box.call("exec", {"command": "echo $A $OWN $B"})["stdout"] == f"{value} other"
            assert "BOX_ENV_" not in box.exec("env").stdout
        """
    python(box, program)


def test_a_sandbox_ends_wherever_it_was_made(box):
    box.write(box.home / "box.yaml", "box: {}\n")
    program = """
        import subprocess
        Sandbox(config="box.yaml").open()
        os.chdir("gone")
        with Sandbox():
            os.chdir("..")
            os.rmdir("gone")
        print(subprocess.check_output(["box", "session", "list", "--all"], text=True), end="")
        """
    box.mkdir(box.home / "gone")
    assert python(box, program) == ""


def test_errors_keep_the_code_and_the_hint(box):
    expected = box.json("exec", "--profile", "nowhere", "--", "true")
    program = """
        import pickle
        try:
            Sandbox(profile="nowhere").__enter__()
        except BoxError as error:
            error = pickle.loads(pickle.dumps(error))
            print(error.code, error.message, error.hint, sep="|")
        with contextlib.suppress(TypeError):
            print(Sandbox(memroy=1))
        os.environ["PATH"] = "/nowhere"
        with fails("program_not_found"):
            Sandbox()
        """
    assert python(box, program) == f"{expected['code']}|{expected['error']}|{expected.get('hint')}\n"


def test_a_limit_that_is_not_enforced_is_logged(box):
    program = 'assert "memory" in Sandbox(backend="host", memory=64).exec("true").unenforced'
    python(box, program, stderr=".*the host backend does not enforce: memory\n.*")


def test_files(box):
    box.write(box.home / "shared/note", "mounted")
    program = """
        with Sandbox(mount="shared:/workspace/shared") as box:
            blob = bytes(range(256)) * 9000 + b'{"ok":false}'
            box.write("deep/blob", blob)
            assert box.read_bytes("/workspace/deep/blob") == blob
            box.write("-a.txt", "é\\r\\n")
            box.write("-a.txt", "two\\n", append=True)
            box.edit("-a.txt", "two", "x" * 200_000)
            box.edit("-a.txt", "x" * 200_000, "--three")
            box.write("empty", "gone gone")
            box.edit("empty", "gone", "", all=True)
            assert box.read("empty") == " "
            assert box.read("-a.txt") == "é\\r\\n--three\\n"
            assert box.read("shared/note") == "mounted"
            assert (box.glob("*.txt"), box.glob("*.none")) == (["-a.txt"], [])
            assert box.grep("THREE", ignore_case=True) == [{"file": "-a.txt", "line": 2, "content": "--three"}]
            for code, path in {"not_found": "x", "not_a_file": "deep", "outside_workspace": "../x"}.items():
                with fails(code):
                    box.read_bytes(path)
            with fails("bad_encoding"):
                box.read("deep/blob")
            with fails("read_only"):
                box.write("shared/note", "changed")
        """
    python(box, program)


def test_streaming(box):
    program = r"""
        with Sandbox() as box:
            script = r"printf 'a\303'; until [ -e go ]; do sleep 0.01; done; printf '\251'; echo no >&2; exit 125"
            with box.stream(script) as run:
                first = next(iter(run))
                assert (first.stream, first.data, first.text) == ("stdout", b"a\303", "a")
                box.write("go", "")
                assert sorted((chunk.stream, chunk.text) for chunk in run) == [("stderr", "no\n"), ("stdout", "é")]
                assert run.wait().exit_code == 125
            with box.stream("cat", input=bytes(3_000_000)) as run:
                assert b"".join(chunk.data for chunk in run) == bytes(3_000_000)
            with box.stream("echo $$; exec yes") as run:
                pid = next(iter(run)).text.split()[0]
            assert not box.exec(f"kill -0 {pid}").ok
            with fails("usage"), box.stream("true", timeout=-1) as run:
                assert list(run) == []
        """
    python(box, program)


def test_background_processes_and_ports(box):
    program = """
        import urllib.request
        with Sandbox(publish=7000) as box:
            asker = box.start("read name; echo hello $name; exit 3")
            assert asker.wait(0).running
            asker.write("you\\n")
            end = asker.wait()
            assert (end.output, end.running, end.exit_code) == ("hello you\\n", False, 3)
            assert asker.logs(6, wait=0.5).output == "you\\n"
            with fails("process_conflict"):
                asker.write("too late")

            box.write("page", "served")
            server = box.start("python3 -u -m http.server -b 127.0.0.1 8000", name="web")
            assert "Serving" in Process(box, "web").logs(wait=30).output
            port = box.publish(8000)
            with urllib.request.urlopen(port.url + "/page") as page:
                assert page.read() == b"served"
            assert port in box.ports() and sorted(each.port for each in box.ports()) == [7000, 8000]
            server.kill()
            with fails("process_not_found"):
                server.write("anybody?")
        """
    python(box, program, stderr="box: [^\n]*7000[^\n]*\n")


def test_a_models_tools_and_skills(box):
    shutil.copytree(PROJECT / "examples/skills/csv-summary", box.home / "csv-summary")
    program = """
        with Sandbox(tools=["exec", "grep"], no_toolchains=True) as box:
            assert [tool["function"]["name"] for tool in box.tools("openai")] == ["exec", "grep"]
            box.exec("echo same > /tmp/sandbox")
            assert box.call("exec", '{"command": "cat /tmp/sandbox"}')["stdout"] == "same"
            assert box.call("write", {"path": "a", "content": ""})["code"] == "permission_denied"
            assert box.call("--help", {})["code"] == "usage"

            box.install_skill("./csv-summary")
            assert [skill["name"] for skill in box.skills()] == ["csv-summary"]
            assert "csv-summary" in box.skills_prompt()
            assert box.exec(["test", "-f", box.activate_skill("csv-summary")["mount_path"] + "/SKILL.md"]).ok
            with fails("skill_not_found"):
                box.activate_skill("absent")
        with Sandbox(skill="csv-summary") as box:
            assert box.call("exec", {"command": "ls .skills"})["stdout"] == "csv-summary"
        """
    python(box, program)


def test_checkpoints_are_of_the_sessions_workspace(box):
    box.sh("echo old > a", "-s", "kept", "-w", box.mkdir(box.home / "job"))
    program = """
        with Sandbox(session="kept") as box:
            saved = box.checkpoint("before")
            box.exec("echo new > a")
            assert box.changes() == [{"path": "a", "change": "modified"}]
            assert [(each["id"], each["message"]) for each in box.checkpoints()] == [(saved, "before")]
            undo = box.restore(saved)["undo"]
            assert box.read("a") == "old\\n"
            box.restore(undo, "a")
            assert box.read("a") == "new\\n"
            with fails("bad_argument"):
                box.restore("--dry-run")
        """
    python(box, program)
    assert box.session_names() == ["kept"]
    python(box, 'Sandbox(session="kept").stop()')
    assert all_sessions(box) == []


def test_what_a_checkpoint_lacks_is_logged(box):
    program = """
        with Sandbox(checkpoint=True) as box:
            box.write("locked", "text")
            box.restore(box.exec("rm locked").details["checkpoint"])
            box.exec("chmod 0 locked")
            assert box.changes() == []
            box.checkpoint()
            box.restore()
        """
    lines = [f"checkpoint {verb} left out 'locked' (unreadable)\n" for verb in ("diff", "save", "restore")]
    python(box, program, stderr=re.escape("".join(lines)))


def test_asyncio(box):
    program = """
        import asyncio

        async def main():
            async with AsyncSandbox() as box:
                await box.exec("mkfifo meet")
                heard, _ = await asyncio.gather(box.exec("cat meet"), box.exec("echo both > meet"))
                assert heard.stdout == "both\\n"
                async with box.stream("echo piece") as run:
                    assert [chunk.text async for chunk in run] == ["piece\\n"] and (await run.wait()).ok
                assert (await (await box.start("exit 4")).wait()).exit_code == 4
                with fails("not_found"):
                    await box.read("absent")

                task = asyncio.create_task(box.exec("setsid sleep 99 & echo $! > meet; wait"))
                pid = (await box.exec("cat meet")).stdout
                task.cancel()
                await asyncio.wait([task])
                assert task.cancelled() and not (await box.exec(f"kill -0 {pid}")).ok

        asyncio.run(main())
        public = lambda kind: {name for name in dir(kind) if name[0] != "_"}
        assert public(Sandbox) == public(AsyncSandbox) and public(Process) == public(AsyncProcess)
        """
    # In development mode asyncio remarks on each step that a loaded machine makes slow.
    python(box, program, stderr="(Executing [^\n]*\n)*")
    assert all_sessions(box) == []


def test_ctrl_c_ends_the_command_and_not_the_sandbox(box):
    program = """
        with Sandbox() as box:
            print("ready", flush=True)
            try:
                box.exec("echo $$ > /tmp/pid; exec sleep 99")
            except KeyboardInterrupt:
                print(box.exec("test -s /tmp/pid && ! kill -0 $(cat /tmp/pid)").ok)
        """
    process = start_python(box, program)
    wait_until(lambda: box.running("sleep 99"))
    # Once Python sleeps it is waiting for the command, and is no longer inside Popen().
    wait_until(lambda: b"State:\tS" in proc_file(process.pid, "status"))
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=PATIENCE)[0] == b"True\n"


@pytest.mark.users("root", "user")
def test_only_a_named_session_outlives_a_killed_python(box):
    """The forked child has all of its parent's descriptors, and lives on until its input is closed."""
    program = """
        named, unnamed = Sandbox(session="kept"), Sandbox()
        named.start(["sleep", "97"])
        unnamed.start(["sleep", "98"])
        if os.fork() == 0:
            os.read(0, 1)
            os._exit(0)
        print("ready", flush=True)
        unnamed.exec(["sleep", "99"])
        """
    process = start_python(box, program)
    wait_until(lambda: box.running("sleep 98") and box.running("sleep 99"))
    process.kill()
    wait_until(lambda: not box.running("sleep 98") and not box.running("sleep 99") and all_sessions(box) == ["kept"])
    assert box.running("sleep 97")


def test_a_forked_child_that_leaves_the_block_spares_the_sandbox(box):
    program = """
        with Sandbox() as box:
            box.exec("touch /tmp/kept")
            if os.fork() == 0:
                raise SystemExit
            os.wait()
            assert box.exec("test -e /tmp/kept").ok
        """
    python(box, program)


def test_an_unnamed_sandbox_lasts_as_long_as_its_object(box):
    program = """
        import subprocess
        box = Sandbox()
        box.exec("touch /tmp/kept")
        time.sleep(1.2)
        assert box.exec("test -e /tmp/kept").ok
        del box
        print(subprocess.check_output(["box", "session", "list", "--all"], text=True), end="")
        """
    assert python(box, program, env={"BOX__SESSION_TTL_SEC": 1}) == ""


def test_the_keywords_are_the_flags(box):
    keywords = python(box, "print(*Options.__optional_keys__)").replace("_", "-").split()
    listed = box.out("exec", "--help") + box.out("call", "exec", "--help")
    flags = set(re.findall(r"^  (?:-\w, |    )--([\w-]+)", listed, re.MULTILINE))
    of_one_run = {"command", "script", "tty", "no-stdin", "detach", "result-fd", "json", "help", "version"}
    assert flags - of_one_run == set(keywords)


def test_the_flags_behind_the_package_refuse_misuse(box):
    assert box.json("exec", "-s", "a", "--", "true", env={"BOX_OWNER_PID": "nobody"})["code"] == "bad_config"
    assert box.json("exec", "--result-fd", "9", "--", "true")["code"] == "usage"
    assert "--json" in box.run("exec", "--result-fd", "9", "true").stderr
    assert box.json("fs", "read", "--bytes", "--limit", "1", "a")["code"] == "usage"
    assert box.session_names() == []


def test_the_readmes_example(box):
    (example,) = re.findall(r"```python\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)
    assert len(example.splitlines()) == 5 and python(box, example) == "42\n"
