"""--secret: where the value goes and where it does not, and which programs trust the gateway."""

import json
import re
import shutil

import pytest
from interop import package_index

from harness import BACKENDS, ENCLOSURES, files_holding, named_under, proc_file, wait_until
from keyed_site import FETCH, FLAGS, VALUE, add_to_system, api_fixture, other_fixture  # noqa: F401
from langbot_client import Server

pytestmark = pytest.mark.users("user")
as_both = pytest.mark.users("root", "user")
on_gateways = pytest.mark.backends(*ENCLOSURES, *{"docker"}.intersection(BACKENDS))

ASK = f"{FETCH} https://api.test/"
CURL = 'curl -sS -H "Authorization: Bearer $KEY"'
CLIENTS = {
    "curl": f"{CURL} URL",
    "curl-basic": 'curl -sS -u "bob:$KEY" URL',
    "wget": 'wget -qO- --header "Authorization: Bearer $KEY" URL',
    "git": 'git ls-remote "$(echo URL | sed "s|//|//bob:$KEY@|")"',
    "urllib": f"{FETCH} URL",
    "node": """node -e 'fetch("URL", {headers: {authorization: `Bearer ${process.env.KEY}`}}).then(r => r.text())'""",
}

# The value goes in backwards, or it would be in the searcher itself.
SEARCH = r"""
import glob, os, re, sys
pattern = re.compile(b"".join(b"[%c]" % byte for byte in reversed(sys.argv[1].encode())))
def read(path, start=0, size=1 << 22):
    try:
        with open(path, "rb", 0) as file:
            file.seek(start)
            return file.read(size)
    except (OSError, OverflowError, ValueError):
        return b""
places = {path: read(path) for path in glob.glob("/proc/[0-9]*/environ") + glob.glob("/proc/[0-9]*/cmdline")}
for top in ["/tmp", "/home", "/workspace", "/dev/shm", "/run", "/etc", *glob.glob("/.box*")]:
    for directory, _, names in os.walk(top):
        places |= {path: read(path) for name in names if os.path.isfile(path := f"{directory}/{name}")}
assert b"KEY=" in places[f"/proc/{os.getpid()}/environ"]
print([path for path, content in places.items() if pattern.search(content) or re.search(b"PRIVATE KE[Y]-", content)])
"""


def refusal(box, *args, **options):
    """The message and the hint of a `box exec` that must run nothing."""
    result = box.run("exec", *args, "--", "touch", "ran", **options)
    assert result.returncode == 125 and not (box.workspace / "ran").exists() and VALUE not in result.stderr, result
    return result.stderr


def memory_of(pid):
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for start, end in re.findall(rb"(?m)^(\w+)-(\w+) rw", proc_file(pid, "maps")):
            # A sanitizer's shadow is terabytes.
            if (size := int(end, 16) - int(start, 16)) < 1 << 26:
                memory.seek(int(start, 16))
                yield memory.read(size)


@as_both
@on_gateways
def test_the_host_gets_the_value_and_the_sandbox_a_stand_in(box, api):
    stand_in, answer = box.sh(f"echo $KEY; {ASK}", *FLAGS).split()
    assert answer == "hello" and api.seen == [VALUE]
    assert re.fullmatch(r"stand_in_[0-9a-f]+", stand_in) and len(stand_in) == len(VALUE)
    assert box.sh("echo $KEY", *FLAGS).strip() != stand_in
    assert re.fullmatch(r"s[0-9a-f]{7}\n", box.sh("echo $KEY", *FLAGS, env={"KEY": "12345678"}))


@as_both
@on_gateways
def test_the_value_is_nowhere_else(box, api):
    project = box.mkdir(box.root / "project")
    flags = ["-s", "s", "-w", project, *FLAGS]
    box.sh(ASK, *flags)
    box.out("exec", *flags, "--detach", "nap", "--", "sleep", "987")
    assert box.out("exec", *flags, "--", "python3", "-c", SEARCH, VALUE[::-1]) == "[]\n"
    shown = box.session("s")
    assert shown["secrets"] == ["KEY@api.test"]
    told = json.dumps(shown) + box.out("session", "show", "s") + box.out("log", "--json") + box.out("config")
    assert (
        told.count("KEY@api.test") > 2
        and VALUE not in told
        and not any(VALUE in line for line in box.processes().values())
    )
    assert any(path.is_file() for path in named_under(box.root, "sessions/*"))
    assert not files_holding(box.root, VALUE.encode())
    if box.is_root:
        (sleeper,) = wait_until(lambda: box.running("sleep 987"))
        init = int(re.search(rb"PPid:\s*(\d+)", proc_file(sleeper, "status"))[1])
        assert any(VALUE.encode() in part for part in memory_of(shown["keeper_pid"]))
        assert not any(VALUE.encode() in part for pid in (init, sleeper) for part in memory_of(pid))


@pytest.mark.users("root")
@pytest.mark.backends(*ENCLOSURES)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_trusts_the_gateway_and_the_system_too(box, api, other, client):
    command = CLIENTS[client]
    if not shutil.which(command.split()[0], path="/usr/local/bin:/usr/bin"):
        pytest.skip(f"{client} is not installed")
    api.pages["/info/refs"] = other.pages["/info/refs"] = ("text/plain", b"0" * 40 + b"\trefs/heads/main\n")
    flags = [*FLAGS, "--allow-host", "other.test"]
    box.sh(command.replace("URL", "https://api.test/"), *flags)
    assert set(api.seen) == {VALUE}
    elsewhere = command.replace("URL", "https://other.test/")
    assert box.run("exec", *flags, "-c", elsewhere).returncode and not other.seen
    # Node has authorities of its own, and does not read the system's.
    if client != "node":
        add_to_system(box, other)
        stand_in = box.sh(f"echo $KEY; {elsewhere}", *flags).split()[0]
        assert set(other.seen) == {stand_in}


def test_pip_installs_from_a_private_index(box, api):
    api.pages |= package_index.wheel()
    index = "https://bob:$KEY@api.test/simple"
    box.sh(f'python3 -m pip install -q --target got --index-url "{index}" {package_index.NAME}', *FLAGS)
    assert (box.workspace / "got/reader.py").exists() and set(api.seen) == {VALUE}


def test_one_name_serves_two_hosts_and_each_host_gets_only_its_own(box, api, other):
    both = box.write(box.root / "both.pem", api.certificate.read_text() + other.certificate.read_text())
    env = {"SSL_CERT_FILE": f"../{both.name}", "SECOND": "a second value, with spaces"}
    flags = [*FLAGS, "--secret", "KEY@Other.Test.", "--secret", "SECOND@other.test:443"]
    script = f"echo $SECOND; for KEY in $KEY $SECOND; do {CURL} https://api.test https://other.test; done"
    stand_in = box.sh(script, *flags, env=env).split()[0]
    assert api.seen == [VALUE, stand_in] and other.seen == [VALUE, env["SECOND"]]


@pytest.mark.parametrize(
    ("flags", "mode", "reaches_other"),
    [([], "listed", False), (["--allow-host=other.test"], "listed", True), (["--network=public"], "public", True)],
)
def test_a_secret_adds_its_host_and_no_more(box, api, other, flags, mode, reaches_other):
    box.run("exec", "-s", "s", *FLAGS, *flags, "-c", f"{ASK}; {CURL} -k https://other.test")
    assert api.seen == [VALUE] and bool(other.seen) == reaches_other and box.session("s")["network_mode"] == mode


@pytest.mark.parametrize(
    ("flags", "value", "cause"),
    [
        (FLAGS, None, "$KEY is not set"),
        (FLAGS, "", "$KEY is empty"),
        (FLAGS, VALUE + "\r\n", "line break"),
        (FLAGS, VALUE + " ", "ends with a space"),
        (FLAGS, "\ufeff" + VALUE, "not printable ASCII"),
        (FLAGS, "short", "shorter than 8"),
        (FLAGS, "x" * 8193, "longer than 8192"),
        (["--secret", "ghp_0123456789@api.test"], "ghp_0123456789", "without a $"),
        (["--secret", "KEY"], VALUE, "NAME@HOST"),
        (["--secret", f"KEY={VALUE}@api.test"], VALUE, "not its value"),
        (["--secret", "KEY@https://api.test"], VALUE, "it is a URL"),
        (["--secret", "KEY@*.test"], VALUE, "cannot have a *"),
        ([f"--secret=KEY@h{number}.test" for number in range(65)], VALUE, "more than 64"),
        ([*FLAGS, "-e", "KEY"], VALUE, "cannot also be set"),
        ([*FLAGS, "-e", f"URL=https://bob:{VALUE}@api.test"], VALUE, "variables holds the value"),
        ([*FLAGS, "--network", "off"], VALUE, "contradicts --network off"),
        ([*FLAGS, "--network", "on"], VALUE, "--network public"),
        ([*FLAGS, "--profile", "offline_readonly"], VALUE, "has it off"),
        ([*FLAGS, "--backend", "host"], VALUE, "host backend"),
        ([*FLAGS, "--backend", "e2b"], VALUE, "e2b backend has no gateway"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_what_cannot_be_kept_is_refused(box, flags, value, cause):
    assert cause in refusal(box, *flags, env={"KEY": value})


def test_a_value_that_the_callers_shell_has_expanded_is_refused_and_not_logged(box, api):
    box.sh("true", "-s", "s", *FLAGS)
    for flags in FLAGS, ["-s", "s"]:
        result = box.run("exec", *flags, "-c", f"echo {VALUE} >leak")
        assert result.returncode == 125 and "single quotes" in result.stderr
    assert "cannot also be set" in refusal(box, "-s", "s", "-e", "KEY")
    assert not (box.workspace / "leak").exists() and VALUE[3:] not in box.out("log", "--json")


def test_a_session_keeps_its_secret_and_refuses_another(box, api):
    stand_in = box.sh("echo $KEY", "-s", "s", *FLAGS)
    assert box.sh(f"echo $KEY; {ASK}", "-s", "s", env={"KEY": None}) == f"{stand_in}hello\n"
    assert box.sh("echo $KEY", "-s", "s", *FLAGS) == stand_in and api.seen == [VALUE]
    assert "another value of the secret $KEY" in refusal(box, "-s", "s", *FLAGS, env={"KEY": "a-newer-value"})
    assert "running with secrets" in refusal(box, "-s", "s", "--secret", "KEY@other.test")
    box.sh("true", "-s", "plain")
    assert "running with secrets none" in refusal(box, "-s", "plain", *FLAGS)


def test_a_session_comes_back_with_the_callers_value(box, api):
    def run_and_idle(script, *flags, **env):
        result = box.run("exec", "-s", "s", *flags, "-c", script, env={"BOX__SESSION_TTL_SEC": 1, **env})
        wait_until(lambda: not any(box.runtime.glob("*.sock")))
        return result

    run_and_idle("true", *FLAGS)
    assert "$KEY is not set" in run_and_idle("true", KEY=None).stderr
    assert "--network public" in run_and_idle("true", "--network", "on").stderr
    assert run_and_idle(ASK, KEY="a-newer-value").stdout == "hello\n" and api.seen == ["a-newer-value"]
    # The old host goes with its secret.
    assert "api.test" in run_and_idle(ASK, "--secret", "KEY@other.test").stderr and len(api.seen) == 1
    assert run_and_idle("echo $KEY", "--network", "off").stdout == "\n"


def test_the_config_and_a_profile_name_secrets(box, api):
    box.write(box.config, "box:\n  profiles:\n    keyed:\n      secret: KEY@api.test\n")
    assert box.sh("echo $KEY") == "\n" and box.sh(ASK, "--profile", "keyed") == "hello\n"
    box.write(box.config, "box:\n  secrets: [KEY@api.test]\n")
    assert box.sh(ASK) == "hello\n" and api.seen == [VALUE] * 2
    assert "$KEY is not set" in refusal(box, env={"KEY": None})
    box.write("note", "text")
    box.out("fs", "read", "note", env={"KEY": None})
    for flags in ["--network", "off"], ["--profile", "offline_readonly"]:
        assert box.sh("echo $KEY", *flags) == "\n"
    result = box.run("exec", "--network", "on", "-c", "echo $KEY", check=True)
    assert result.stdout == "\n" and "secrets are left out" in result.stderr
    box.write(box.config, f"box:\n  secrets: [KEY={VALUE}]\n")
    assert "config.yaml" in refusal(box)


def test_a_model_uses_a_secret_and_is_told_of_it(box, api):
    assert box.json("call", "exec", *FLAGS, stdin=json.dumps({"command": ASK}))["stdout"] == "hello"
    assert api.seen == [VALUE]
    tools = json.loads(box.out("tools", *FLAGS))
    description = next(tool["description"] for tool in tools if tool["name"] == "exec")
    assert "only these hosts: api.test (key: $KEY)." in description


def test_langbot_has_the_configs_secrets_where_it_has_a_network(box):
    box.write(box.config, "box:\n  secrets: [KEY@api.test]\n")
    server = Server(box, env={"KEY": VALUE})
    client = server.connect()
    client.call("box_init", {"secrets": ["HOME@api.test"]})
    for network, expected in ("on", r"stand_in_\w+ /home/box"), ("off", "/home/box"):
        result = client.call("box_exec", {"session_id": network, "cmd": "echo $KEY $HOME", "network": network})
        assert re.fullmatch(expected, result["stdout"].strip())
    server.stop()
    assert "$KEY is not set" in box.run("langbot", "serve", "--port", "0").stderr
