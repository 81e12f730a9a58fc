"""What box tells nsjail, seen by a stand-in that records it; and what only a real nsjail can show."""

import ast
import os
import re
import shutil
import signal

import pytest

from harness import proc_file, wait_until

real = pytest.mark.backends("nsjail")

AWKWARD = 'a" } mount { dst: "x" rw: true }\n# \\ \t\x01 é $HOME'
TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|[\w-]+|\S')


def parse(tokens):
    """Protobuf's text format as {field: [value, ...]}. A string becomes bytes."""
    message = {}
    for field in tokens:
        if field == "}":
            break
        opening = next(tokens)
        assert field.isidentifier() and opening in ":{", (field, opening)
        value = parse(tokens) if opening == "{" else next(tokens)
        quoted = opening == ":" and value.startswith('"')
        message.setdefault(field, []).append(ast.literal_eval(f"b{value}") if quoted else value)
    return message


def stand_in(box, script):
    program = box.write(box.root / "stand-in/nsjail", script, 0o755)
    box.env["PATH"] = f"{program.parent}:{box.env['PATH']}"


def refusal(box, *flags, **options):
    result = box.json("exec", "--backend", "nsjail", *flags, "--", "touch", box.home / "ran", status=125, **options)
    assert result["code"] == "backend_unavailable" and not (box.home / "ran").exists()
    wait_until(lambda: not box.processes() and not box.on_disk(), "all to be cleared away")
    return result


def configuration(box, *flags, **options):
    stand_in(box, f'#!/bin/sh\ntest "$#$1" = 2--config && cat "$2" >{box.home}/recorded\n')
    refusal(box, *flags, **options)
    return parse(iter(TOKEN.findall((box.home / "recorded").read_text("ascii"))))


def mounts_of(config):
    return {mount["dst"][0]: mount for mount in config["mount"]}


def move_programs(box, name):
    box.bin = shutil.copytree(box.bin, box.root / name)


def test_the_defaults_are_overridden(box):
    config = configuration(box, wrapper=["nice", "-n", "3"], env={"SECRET": "x"})
    expected = {
        "mode": ["ONCE"],
        "time_limit": ["0"],
        "disable_rl": ["true"],
        "nice_level": [str(min(os.nice(0) + 3, 19))],
        "hostname": [b"box"],
        "stderr_to_null": ["true"],
        "clone_newnet": ["true"],
    }
    assert {field: config.get(field) for field in expected} == expected
    assert config.keys() - expected.keys() == {"log_level", "mount", "uidmap", "gidmap", "envar", "exec_bin"}
    names = {variable.split(b"=")[0] for variable in config["envar"]}
    assert names == {b"PATH", b"HOME", b"USER", b"LOGNAME", b"LANG", b"PYTHONUNBUFFERED"}


def test_root_is_never_mapped(box):
    config = configuration(box)
    for (mapping,), own in ((config["uidmap"], box.uid), (config["gidmap"], box.gid)):
        outside = int(mapping["outside_id"][0])
        assert mapping["inside_id"] == [b"1000"]
        assert outside >= 0x70000000 if box.is_root else outside == own


@pytest.mark.parametrize("network", ["on", "off"])
def test_the_view_is_read_only_and_follows_the_spec(box, network):
    config = configuration(box, "--network", network, "--memory", 128)
    mounts = mounts_of(config)
    assert config["clone_newnet"] == ["false" if network == "on" else "true"]
    assert not [path for path in mounts if path.startswith(b"/etc")]
    assert next(iter(mounts)) == b"/" and mounts[b"/usr"]["src"] == [b"/usr"]
    assert mounts[b"/dev/shm"]["options"] == [b"mode=1777,size=65536k"]
    assert {path for path, mount in mounts.items() if "rw" in mount} == {b"/", b"/proc", b"/dev/pts", b"/dev/shm"}
    assert all("is_symlink" in mount or mount["nosuid"] == ["true"] for mount in mounts.values())


@pytest.mark.users("user")
def test_paths_and_values_stay_text(box):
    def fields(config):
        return config.keys(), {path: mount.keys() for path, mount in mounts_of(config).items()}

    plain = configuration(box)
    move_programs(box, AWKWARD)
    odd = box.mkdir(box.home / AWKWARD)
    config = configuration(box, "-w", odd, "--mount", f"{box.workspace}:/with space", "-e", f"A={AWKWARD}")
    assert mounts_of(config)[b"/box-init"]["src"] == [bytes(box.bin / "box-init")]
    assert fields(config) == fields(plain) and config["envar"] == plain["envar"]


def test_a_missing_nsjail_is_named_with_the_fix(box):
    box.env["PATH"] = str(box.bin)
    result = refusal(box)
    assert "no program nsjail on PATH" in result["error"] and "install nsjail" in result["hint"]
    (finding,) = (each for each in box.json("doctor")["backends"] if each["name"] == "nsjail")
    assert (finding["usable"], finding["error"], finding["hint"]) == (False, result["error"], result["hint"])


@pytest.mark.users("user")
@pytest.mark.parametrize(
    ("script", "cause", "fix"),
    [
        ("#!/no/such/shell\n", "cannot run", "nsjail --help"),
        ("#!/bin/sh\nexit 1\n", "without saying why", "nsjail --help"),
        ("#!/bin/sh\necho 'libprotobuf.so: not found' >&2\n", "libprotobuf.so: not found", "nsjail --help"),
        ("#!/bin/sh\necho usage: some other program\n", "did not start box-init", "nsjail --help"),
        ("#!/bin/sh\necho '[W][now][7] run():4 No space left on device' >&2\n", "failed: No space", "sysctl"),
    ],
)
def test_a_failing_nsjail_is_explained(box, script, cause, fix):
    stand_in(box, script)
    result = refusal(box)
    assert cause in result["error"] and fix in result["hint"], result


def test_nothing_runs_if_nsjail_makes_no_jail(box):
    stand_in(box, "#!/bin/sh\nexec box-init\n")
    assert ("as user id" if box.is_root else "cannot join") in refusal(box)["error"]


@real
def test_awkward_paths_reach_the_jail(box):
    move_programs(box, AWKWARD)
    workspace = box.write(box.home / AWKWARD / "file", "content").parent
    assert box.sh('cat file; printf %s "$A"', "-w", workspace, "-e", f"A={AWKWARD}") == f"content{AWKWARD}"


@real
def test_limits_and_priority_are_those_of_native(box):
    script = "nice; grep -v -e 'open files' -e 'file locks' /proc/self/limits; head -c 2M /dev/zero >big && wc -c big"
    assert box.sh(script) == box.sh(script, "--backend", "native")
    assert int(box.sh("ulimit -n")) >= int(box.sh("ulimit -n", "--backend", "native"))


@real
def test_a_session_is_one_jail_and_ends_with_nsjail(box):
    assert box.sh("readlink /proc/self/ns/pid", "-s", "s") == box.sh("readlink /proc/self/ns/pid", "-s", "s")
    client = box.start("echo ready; sleep 99", "-s", "s")
    (nsjail,) = (pid for pid in box.processes() if proc_file(pid, "comm") == b"nsjail\n")
    os.kill(nsjail, signal.SIGKILL)
    assert client.wait() == 125
    wait_until(lambda: not box.processes(), "the jail to end")
    assert box.sh("echo afresh", "-s", "s") == "afresh\n"
