"""The profile for builds, the operator's own, and what box says when a limit or the lack of a network stops work."""

import json
import os

import pytest

import harness

in_namespaces = pytest.mark.backends(*harness.ENCLOSURES)

CONFIG = """\
box:
  profiles:
    CI:
      memory: 700
      cpus: 1.5
      pids: 300
      allow_host: [example.com]
      mount: ["~/cache:/cache:rw", "../../tools:/tools"]
      env: {MODE: fast, TOKEN: hunter2, PASSED: }
      workdir: sub
"""

CONNECT = "import socket; socket.create_connection(('192.0.2.1', 80), 5)"
RESOLVE = "import socket; socket.getaddrinfo('host.example', 80)"
REFUSED = "import socket; socket.create_connection(('127.0.0.1', 9))"


@pytest.fixture
def ci(box):
    box.write(box.config, CONFIG)
    box.write(box.root / "tools/a", "tool\n")
    return box.mkdir(box.home / "cache")


def test_build_is_sized_to_the_machine(box):
    box.sh("true", "-s", "a", "--profile", "build")
    session = box.session("a")
    half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") >> 21
    assert [session[key] for key in ("cpus", "memory_mb", "pids", "network")] == [os.cpu_count(), half, 4096, False]


def test_an_own_profile_gives_limits_mounts_and_variables(box, ci):
    script = "pwd; echo $MODE $PASSED; cat /tools/a; touch /cache/made"
    assert box.sh(script, "-s", "a", "--profile", "ci", env={"PASSED": "on"}) == "/workspace/sub\nfast on\ntool\n"
    session = box.session("a")
    assert [session[key] for key in ("profile", "memory_mb", "cpus", "pids")] == ["ci", 700, 1.5, 300]
    assert session["allow_hosts"] == ["example.com"] and (ci / "made").exists()


def test_flags_beat_the_profile(box, ci):
    other = box.write(box.root / "other/a", "other\n").parent
    flags = ["--memory", 600, "--network", "off", "-e", "MODE=slow", "--mount", f"{other}:/tools", "--workdir", "."]
    assert box.sh("pwd; echo $MODE; cat /tools/a", "-s", "a", "--profile", "ci", *flags) == "/workspace\nslow\nother\n"
    assert [box.session("a")[key] for key in ("memory_mb", "allow_hosts")] == [600, None]


def test_the_default_profile_may_be_defined_further_down(box):
    box.write(box.config, "box:\n  local: {profile: quick}\n  profiles: {quick: {timeout: 1, backend: host}}\n")
    result = box.run("exec", "--", "sleep", "60")
    assert result.returncode == 124 and "after 1 s" in result.stderr
    assert box.json("config")["settings"]["box.backend"] == {"value": "host", "source": "the profile quick"}


def test_a_profile_can_turn_off_the_configs_allow_list(box):
    box.write(box.config, "box: {allow_hosts: [example.com], profiles: {shut: {network: off}}}")
    box.sh("true", "-s", "a", "--profile", "shut")
    assert box.session("a")["allow_hosts"] is None


def test_config_shows_a_profile_without_its_secrets(box, ci):
    shown = box.json("config")["settings"]
    assert shown["box.profiles.ci.memory"] == {"value": 700, "source": f"{box.config}:4"}
    assert shown["box.profiles.ci.mount"]["value"][0] == f"{ci}:/cache:rw"
    assert "hunter2" not in json.dumps(shown)


@pytest.mark.users("user")
@pytest.mark.parametrize(
    ("profiles", "cause"),
    [
        ("{a: {memroy: 64}}", "box.profiles.a.memroy is an unknown key"),
        ("{a: {memory: lots}}", "box.profiles.a.memory must be a whole number"),
        ("{a: {mount: {x: y}}}", "must be a list of SOURCE"),
        ("{a: {env: {A: [1]}}}", "must map names to values"),
        ("{a: {network: off, allow-host: [example.com]}}", "with the network off"),
        ("{a: {allow-host: [a.example], allow_host: [b.example]}}", "is already set"),
        ("{a: {mount: /no/such/place}}", "the profile a: cannot use /no/such/place"),
        ("{a: {mount: /etc}}", "system directory"),
        ("{a: 1}", "box.profiles.a must be a mapping"),
        ("{build: {pids: 9}}", "the profile build is built in"),
        ("{b: }", 'build, b, not "a"'),
    ],
)
def test_a_bad_profile_runs_nothing(box, profiles, cause):
    box.write(box.config, f"box: {{profiles: {profiles}}}")
    assert cause in box.json("exec", "--profile", "a", "--", "touch", "ran", status=125)["error"]
    assert not (box.workspace / "ran").exists()


@in_namespaces
def test_a_limit_that_is_hit_names_the_way_to_raise_it(box):
    # The tool's bash would go on trying to fork until a sleep had ended.
    command = "exec sh -c 'for i in $(seq 20); do sleep 9 >/dev/null 2>&1 & done; sleep 0.3'"
    stderr = box.run("exec", "--pids", 8, "-c", command).stderr
    hint = json.loads(box.run("call", "exec", "--pids", 8, stdin=json.dumps({"command": command})).stdout)["hint"]
    for text in stderr, hint:
        assert "--pids N" in text and "--profile build" in text


@in_namespaces
@pytest.mark.parametrize("code", [CONNECT, RESOLVE])
def test_a_command_that_wanted_the_network_is_told_that_it_is_off(box, code):
    command = f'echo out; python3 -c "{code}" 2>/dev/null || exit 7'
    result = box.run("exec", "-c", command)
    assert (result.returncode, result.stdout) == (7, "out\n")
    assert "network, which is off" in result.stderr and "--allow-host" in result.stderr
    assert "which is off" in json.loads(box.run("call", "exec", stdin=json.dumps({"command": command})).stdout)["hint"]
    assert "locks it off" in box.json("exec", "--profile", "offline_readonly", "-c", command)["network_notice"]


@in_namespaces
def test_other_commands_hear_nothing_of_the_network(box):
    for command in [f'python3 -c "{CONNECT}" || true', "false", f'python3 -c "{REFUSED}"']:
        assert "network_notice" not in box.json("exec", "-s", "a", "-c", command)
    assert "network_notice" in box.json("exec", "-s", "a", "--", "python3", "-c", CONNECT)
    assert "network_notice" not in box.json("exec", "-s", "a", "-c", "false")
