"""Settings: where they come from, how they may be written, and what they do."""

import json
import pwd
import re

import pytest

from harness import PROJECT

pytestmark = pytest.mark.users("user")

CLEAN = """\
box:
  enabled: true
  backend: native
  limits:
    max_sessions: 7
  docker:
    cpu_limit_enabled: false
  local:
    allowed_mount_roots: [/a, /b]
"""

# In the shape of LangBot's data/config.yaml, with keys of the same names outside box:.
LANGBOT = """\
api: {port: 5300}
plugin:
    enabled: false
    runtime: {endpoint: 'ws://plugins'}
box:
    enabled: true # 注释
    backend: 'local'
    runtime: {endpoint: ''}
    limits: {max_sessions: 64, max_managed_processes: 64, max_completed_processes: 256,
        max_workspace_entries: 100000, max_admission_records: 100000, max_rpc_file_bytes: 20971520}
    admission: {required: false, logical_session_id: 'global', required_backend: 'nsjail', max_sessions: 1,
        max_managed_processes: 0, max_grant_ttl_sec: 300, max_timeout_sec: 120, cpus: 1.0, memory_mb: 512,
        pids_limit: 128, read_only_rootfs: true, workspace_quota_mb: 0, readiness_cache_sec: 15}
    local:
        profile: 'default'
        image: ''
        host_root: './data/box'
        default_workspace: ''
        skills_root: 'skills'
        allowed_mount_roots: ['./data/box', '/tmp']
        workspace_quota_mb: null
    default_memory_mb: 1536
    docker: {cpu_limit_enabled: true}
    e2b: {api_key: '', api_url: '', template: ''}
"""


def settings(box, *args, **options):
    result = box.run("config", "--json", *args, check=True, **options)
    assert result.stderr == ""
    return {key.removeprefix("box."): setting for key, setting in json.loads(result.stdout)["settings"].items()}


def values(box, *args, **options):
    return {key: setting["value"] for key, setting in settings(box, *args, **options).items()}


def test_defaults(box):
    box.write(box.config, "# nothing\n")
    found = values(box)
    assert (found["enabled"], found["backend"], found["session_ttl_sec"]) == (True, "local", 300)
    assert found["local.default_workspace"] == str(box.workspace)
    assert {setting["source"] for setting in settings(box).values()} == {"default"}
    assert values(box, env={"XDG_DATA_HOME": "relative"})["local.host_root"] == f"{box.home}/.local/share/box"


def test_no_file_is_needed_and_none_is_read_unasked(box):
    box.config.unlink()
    for place in [box.home / "config.yaml", box.home / "data/config.yaml", box.workspace / "config.yaml"]:
        box.write(place, "box: {enabled: false}")
    assert box.sh("echo ran") == "ran\n"


def test_which_file(box):
    named, flagged, usual = (box.write(box.home / name, "") for name in ["a", "b", ".config/box/config.yaml"])
    assert box.json("config")["file"] == str(box.config)
    assert box.json("config", env={"XDG_CONFIG_HOME": None})["file"] == str(usual)
    assert box.json("config", env={"BOX_CONFIG": "a"})["file"] == str(named)
    assert box.json("config", "--config", "b", env={"BOX_CONFIG": "a"})["file"] == str(flagged)


def test_a_file_that_cannot_be_read_is_an_error(box):
    for path, cause in [("absent", "No such file"), (box.home, "Is a directory"), ("/dev/zero", "1 MiB")]:
        error = box.json("config", "--config", path, status=1)["error"]
        assert str(path) in error and cause in error
    box.config.chmod(0)
    assert "Permission denied" in box.json("config", status=1)["error"]
    box.config.unlink()
    box.config.symlink_to("moved")
    assert "No such file" in box.json("config", status=1)["error"]


def test_flags_beat_variables_which_beat_the_file(box):
    box.write(box.config, "box:\n  local:\n    profile: network_basic\n")
    env = {"BOX__LOCAL__PROFILE": "network_extended"}
    assert settings(box)["local.profile"] == {"value": "network_basic", "source": f"{box.config}:3"}
    assert settings(box, env=env)["local.profile"] == {"value": "network_extended", "source": "$BOX__LOCAL__PROFILE"}
    assert settings(box, "--profile", "default", env=env)["local.profile"] == {
        "value": "default",
        "source": "--profile",
    }
    assert re.search(rf"^box.local.profile +network_basic +{box.config}:3$", box.out("config"), re.M)


def test_variables_are_typed(box):
    env = {"BOX__ENABLED": "Off", "BOX__LIMITS__MAX_SESSIONS": "9", "BOX__LOCAL__ALLOWED_MOUNT_ROOTS": "/a, b,"}
    found = values(box, env=env)
    assert (found["enabled"], found["limits.max_sessions"]) == (False, 9)
    assert found["local.allowed_mount_roots"] == ["/a", f"{box.home}/b"]
    assert "$BOX__ENABLED: box.enabled" in box.json("config", env={"BOX__ENABLED": "flase"}, status=1)["error"]


def test_an_empty_variable_does_not_lift_the_allow_list(box):
    box.write(box.config, "box: {allow_hosts: [a.test]}")
    assert "$BOX__ALLOW_HOSTS" in box.json("config", env={"BOX__ALLOW_HOSTS": ""}, status=1)["error"]


def test_langbots_file_serves_as_it_is(box):
    defaults = values(box)
    path = box.write(box.root / "data/config.yaml", LANGBOT)
    assert values(box, "--config", path) == defaults | {"local.allowed_mount_roots": [str(box.data), "/tmp"]}
    box.write(path, LANGBOT + "skills: {root: ./data/skills}\n")
    assert values(box, "--config", path)["local.skills_root"] == f"{box.root}/data/skills"


def test_relative_paths(box):
    text = "box: {local: {host_root: store, default_workspace: w, skills_root: ~/s}}"
    for name, base in [("app/data/config.yaml", "app"), ("app/data/other.yaml", "app/data")]:
        box.write(box.home / name, text)
        found = values(box, "--config", name)
        assert found["local.default_workspace"] == f"{box.home}/{base}/store/w"
        assert found["local.skills_root"] == f"{box.home}/s"
    found = values(box, "--config", name, env={"BOX__LOCAL__HOST_ROOT": "here"})
    assert found["local.default_workspace"] == f"{box.home}/here/w"


def test_a_tilde_may_name_another_user(box):
    for name, home in [("daemon", pwd.getpwnam("daemon").pw_dir), ("1", None), ("--help", None), ("no-one", None)]:
        found = values(box, env={"BOX__LOCAL__HOST_ROOT": f"~{name}/store"})
        assert found["local.host_root"] == f"{home or box.home / f'~{name}'}/store"


@pytest.mark.users("root")
def test_without_home_the_accounts_own_is_used(box):
    found = values(box, env={"HOME": None, "PATH": None, "BOX__LOCAL__HOST_ROOT": "~/store"})
    assert found["local.host_root"] == f"{pwd.getpwuid(box.uid).pw_dir}/store"


SPELLINGS = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "utf-16": CLEAN.encode("utf-16"),
    "yes": CLEAN.replace("true", "yes").replace("false", "no"),
    "on": CLEAN.replace("true", "on").replace("false", "OFF"),
    "python": CLEAN.replace("true", "True").replace("false", "'False'"),
    "quoted-number": CLEAN.replace("7", '"7"'),
    "capitals": CLEAN.replace("box", "Box").replace("backend: native", "BACKEND: Native"),
    "commas": CLEAN.replace("[/a, /b]", "/a, /b"),
    "nulls": CLEAN + "  e2b:\n  session_ttl_sec: null\n",
    "merge": "shared: &s {max_sessions: 7}\n" + CLEAN.replace("max_sessions: 7", "<<: *s"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_read_as_the_clean_file(box, spelling):
    box.write(box.config, CLEAN)
    clean = values(box)
    assert (clean["limits.max_sessions"], clean["docker.cpu_limit_enabled"]) == (7, False)
    box.write(box.config, SPELLINGS[spelling])
    assert values(box) == clean


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (CLEAN.replace("true", "maybe"), 2, "box.enabled must be true or false"),
        (CLEAN.replace("true", ""), 2, "box.enabled must be true or false"),
        (CLEAN.replace("7", "many"), 5, "box.limits.max_sessions must be a whole number from 0 to 5000"),
        (CLEAN.replace("7", "-1"), 5, "box.limits.max_sessions"),
        (CLEAN.replace("native", "[native]"), 3, "box.backend must be a single value"),
        (CLEAN + "    profile: fast\n", 10, "box.local.profile must be one of default"),
        (CLEAN + "  e2b: key\n", 10, "box.e2b must be a mapping"),
        (CLEAN + "  enabled: false\n", 10, "box.enabled is already set on line 2"),
        (CLEAN.replace("    max", "\tmax"), 5, "not valid YAML"),
        (CLEAN.encode() + b"# caf\xe9 \n", 10, "UTF-8"),
        (CLEAN + "  allow_hosts:\n  # - a.test\n", 10, "box.allow_hosts must be a list of hosts, but has no value"),
        (CLEAN.replace("  ", "\u00a0\u00a0"), 2, "indented with the character U+00A0"),
        ("- box\n", 1, "must be a mapping"),
        ("box: " + "[" * 100000, 1, "nested"),
    ],
    ids=range(14),
)
def test_an_error_names_file_line_and_key(box, text, line, words):
    box.write(box.config, text)
    failure = box.json("config", status=1)
    assert failure["code"] == "bad_config"
    assert failure["error"].startswith(f"{box.config}:{line}: ") and words in failure["error"]


def test_a_bad_config_runs_nothing(box):
    box.write(box.config, "box: {enabled: maybe}")
    assert box.json("exec", "-c", "touch ran", status=125)["code"] == "bad_config"
    assert not (box.workspace / "ran").exists()


def test_unknown_keys_are_warnings(box):
    box.write(box.config, 'box:\n  novel: {a: 1, b: 2}\n  local:\n    "x\\e": 1\nenabled: false\n')
    result = box.run("config", "--json", env={"BOX__NO__SUCH": "1"}, check=True)
    assert json.loads(result.stdout)["ok"]
    assert result.stderr.replace("box: warning: ", "").splitlines() == [
        f"{box.config}:2: unknown key box.novel is ignored",
        f"{box.config}:4: unknown key box.local.x\\x1b is ignored",
        f"{box.config}:5: enabled is ignored, because it is not beneath box:",
        "$BOX__NO__SUCH: unknown key box.no.such is ignored",
    ]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("box: {local: {profil: offline_readonly}}", "box.local.profile?"),
        ("box: {profile: offline_readonly}", "box.local.profile?"),
        ("box: {local: {allow_hosts: []}}", "box.allow_hosts?"),
        ("box: {allow-hosts: []}", "box.allow_hosts?"),
        ("box: {sessionTtl: 5}", "box.session_ttl_sec?"),
        ("box: {limit: {max_sessions: 1}}", "box.limits?"),
        ("boxx: {enabled: false}", "box?"),
    ],
)
def test_a_near_miss_in_a_key_is_an_error(box, text, meant):
    box.write(box.config, text)
    failure = box.json("config", status=1)
    assert failure["error"].startswith(f"{box.config}:1: ") and failure["error"].endswith(f"did you mean {meant}")


def test_a_no_break_space_after_a_colon_is_named(box):
    box.write(box.config, "box:\n  backend:\u00a0host\n  enabled: true\n")
    assert "U+00A0" in box.json("config", status=1)["hint"]


def test_a_near_miss_in_a_variable_is_an_error(box):
    assert "box.local.profile?" in box.json("config", env={"BOX__LOCAL_PROFILE": "default"}, status=1)["error"]


@pytest.mark.parametrize("name", ["config.yml", "Config.yaml", "config.yaml.txt", "confg.yaml", "box.yaml", "config"])
def test_a_near_miss_in_the_file_s_name(box, name):
    path = box.write(box.config.with_name(name), "box: {enabled: false}")
    box.write(box.config.with_name("config.yaml.bak"), "")
    assert box.run("config", check=True).stderr == f"box: warning: {path} is ignored: the config file is config.yaml\n"
    box.config.unlink()
    assert box.json("config", status=1)["error"].startswith(f"{path} would not be read")
    assert box.json("config", "--config", path)["file"] == str(path)


def test_secrets_are_masked(box):
    box.write(box.config, "box: {e2b: {api_key: hunter2, api_url: 'https://me:hunter2@example.com'}}")
    for output in [box.out("config"), box.out("config", "--json")]:
        assert "hunter2" not in output and "example.com" in output


def test_the_manual_has_every_key(box):
    manual = (PROJECT / "man/box-config.5").read_text().split()
    assert [key for key in values(box) if key not in manual] == []


@pytest.mark.parametrize("command", [["exec", "--", "touch", "ran"], ["shell"]])
def test_disabled(box, command):
    box.write(box.config, "box:\n  enabled: no\n")
    result = box.run(*command)
    assert result.returncode == 125 and "box.enabled" in result.stderr and f"{box.config}:2" in result.stderr
    assert not (box.workspace / "ran").exists()


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ("default", ["off", True, 1, 512, 128, True]),
        ("offline_readonly", ["off", False, 0.5, 256, 64, True]),
        ("network_basic", ["public", True, 1, 512, 128, True]),
        ("network_extended", ["public", True, 2, 1024, 256, False]),
    ],
)
def test_profiles(box, profile, expected):
    box.sh("true", "-s", "a", "--profile", profile)
    session = box.session("a")
    fields = ["network_mode", "workspace_writable", "cpus", "memory_mb", "pids", "read_only_root"]
    assert [session[field] for field in fields] == expected


def test_locked_fields_win(box):
    shared = box.mkdir(box.root / "shared")
    flags = ["--profile", "offline_readonly", "--network", "on", "--mount", f"{shared}:/shared:rw"]
    result = box.run("exec", *flags, "-c", "touch a /shared/a 2>/dev/null; tail -n +2 /proc/net/route", check=True)
    assert result.stdout == "" and not (box.workspace / "a").exists() and not (shared / "a").exists()
    assert "--network on is ignored" in result.stderr and "is mounted read-only" in result.stderr


def test_a_locked_profile_does_not_join_a_looser_session(box):
    box.sh("true", "-s", "a", "--network", "on")
    failure = box.json("exec", "-s", "a", "-c", "true", env={"BOX__LOCAL__PROFILE": "offline_readonly"}, status=125)
    assert failure["code"] == "session_conflict" and "network on, not off" in failure["error"]


@pytest.mark.parametrize(
    ("flag", "value", "words"),
    [
        ("--memory", "31", "from 32 to"),
        ("--memory", "1g", "whole number"),
        ("--memory", "9" * 30, "whole number"),
        ("--cpus", "0", "from 0.01 to"),
        ("--cpus", "nan", "from 0.01 to"),
        ("--pids", "0", "from 1 to"),
        ("--timeout", "-1", "from 0 to"),
        ("--network", "maybe", "on or off"),
        ("--env", "=x", "name"),
    ],
)
def test_a_bad_limit_is_refused_before_anything_starts(box, flag, value, words):
    error = box.json("exec", "-s", "a", flag, value, "-c", "touch ran", status=125)["error"]
    assert flag in error and words in error
    assert not box.on_disk() and not (box.workspace / "ran").exists()


@pytest.mark.parametrize(("name", "words"), [("", "empty"), (b"\xff", "UTF-8"), ("x" * 4097, "4096")], ids=range(3))
def test_a_bad_session_name(box, name, words):
    assert words in box.json("exec", "-s", name, "-c", "true", status=125)["error"]
