"""box mcp run: the relay, the sandbox's defaults, the toolchain and the cache."""

import json
import random
import re
import signal

import pytest

import mcp_server
from harness import PATIENCE, command_line, read_until, send, wait_until

as_user = pytest.mark.users("user")
PING = '{"jsonrpc":"2.0","id":1,"result":{}}'


def run(box, *words, stdin="\n", **options):
    """A server that was sent nothing would have only 3 s, which a busy machine may need to start it."""
    result = box.run("mcp", "run", *words, stdin=stdin, **options)
    # The fixture's own variables look like an entry's.
    result.stderr = re.sub(r"\Abox: the server does not get .*\n", "", result.stderr)
    return result


def said(box, script, *flags, **options):
    """What a shell script prints, which being noise goes to stderr."""
    result = run(box, *flags, "--", "sh", "-c", script, check=True, **options)
    return "".join(line for line in result.stderr.splitlines(True) if "did not enforce" not in line)


def start(box, *flags):
    path = box.write(box.root / "server/mcp_server.py", mcp_server.SOURCE)
    process = box.spawn("mcp", "run", "--mount", path, *flags, "--", "python3", path, "--banner", "Welcome!")
    ask(process, 0, "initialize", protocolVersion=mcp_server.LEGACY, capabilities={}, clientInfo=mcp_server.INFO)
    send(process, b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
    return process


def ask(process, number, method, **params):
    send(process, json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode() + b"\n")
    line = process.stdout.readline()
    return line and json.loads(line)


def call(process, tool, **arguments):
    return ask(process, 7, "tools/call", name=tool, arguments=arguments)


def text(reply):
    return reply["result"]["content"][0]["text"]


@pytest.mark.every_backend
def test_big_replies_pass_whole_and_the_banner_is_logged(box):
    process = start(box)
    assert text(call(process, "big", count=5_000_000)) == "x" * 5_000_000
    assert text(call(process, "big", count=100_000, unit="汉")) == "汉" * 100_000
    rest, log = process.communicate(timeout=PATIENCE)
    assert (process.returncode, rest) == (0, b"") and b"Welcome!\n" in log


@as_user
def test_a_reply_past_the_limit_fails_that_call_alone(box):
    process = start(box)
    reply = call(process, "big", count=17 << 20)
    assert reply["id"] == 7 and "16 MiB" in reply["error"]["message"]
    assert text(call(process, "echo", text="next")) == "next"


@as_user
def test_lines_are_sorted(box):
    rng = random.Random(6)
    soups = ["".join(rng.choices('\\\\""{}[]x', k=rng.randrange(20_000, 90_000))) for _ in range(20)]
    long = [json.dumps({"result": {"a": [soup]}, "jsonrpc": "2.0", "id": 1}) for soup in soups]
    good = [PING, f"[{PING}]", '{"jsonrpc":"2.0","id":1,"result":{"t":"\\ud83d"}}', *long]
    noise = ['{"level":"info"}', "[INFO] up", PING + " and more", long[0][:-1], ""]
    lines = "\n".join(noise + good) + f"\n\ufeff{PING}\r\n{PING}"
    result = run(box, "cat", stdin=lines, check=True)
    assert result.stdout.split("\n") == [*good, PING, PING, ""]
    assert "[INFO] up\n" in result.stderr


@as_user
def test_a_broken_reply_becomes_an_error_with_its_id(box):
    broken = [b'{"result":{"t":"\xff"},"jsonrpc":"2.0","id":"a"}', b'{"result":{"n":NaN},"jsonrpc":"2.0","id":2}']
    replies = map(json.loads, run(box, "cat", stdin=b"\n".join(broken)).stdout.splitlines())
    assert [(reply["id"], reply["error"]["code"]) for reply in replies] == [("a", -32603), (2, -32603)]


@as_user
def test_an_unread_log_does_not_stall_the_server(box):
    process = box.spawn("mcp", "run", "sh", "-c", f"head -c 5000000 /dev/zero >&2; echo '{PING}'")
    read_until(process.stdout, b"}}\n")
    assert process.wait(PATIENCE) == 0


@as_user
def test_a_stubborn_server_is_killed_after_its_input_ends(box):
    assert run(box, "sh", "-c", f"trap '' TERM; echo '{PING}'; sleep 98 & wait").returncode == 128 + signal.SIGKILL
    assert not box.running("sleep 98")


@as_user
@pytest.mark.parametrize("name", ["TERM", "INT"])
def test_a_signal_ends_the_server_while_nobody_reads(box, name):
    script = """printf '{"jsonrpc":"2.0","id":1,"result":["%01000000d"]}\\n' 0; exec sleep 98"""
    process = box.spawn("mcp", "run", "sh", "-c", script)
    read_until(process.stdout, b"[")
    wait_until(lambda: box.running("sleep 98"))
    process.send_signal(signal.Signals[f"SIG{name}"])
    wait_until(lambda: not box.running("sleep 98"), "the server to end")
    assert process.wait(PATIENCE) == 128 + signal.Signals[f"SIG{name}"]


@as_user
def test_a_server_whose_client_has_gone_may_tidy_up(box):
    script = f"trap 'echo tidied >&2; exit' TERM; echo '{PING}'; sleep 98 & wait"
    process = box.spawn("mcp", "run", "sh", "-c", script)
    read_until(process.stdout, b"\n")
    process.stdout.close()
    read_until(process.stderr, b"tidied\n")
    assert process.wait(PATIENCE) == 128 + signal.SIGPIPE


@as_user
def test_a_broken_request_from_the_server_is_answered(box):
    script = """echo '{"jsonrpc":"2.0","id":"q","method":"ping","params":[NaN]}'; head -n 1"""
    reply = json.loads(read_until(box.spawn("mcp", "run", "sh", "-c", script).stdout, b"\n"))
    assert (reply["id"], reply["error"]["code"]) == ("q", -32603)


@as_user
def test_term_is_passed_on_and_values_leave_the_arguments(box):
    process = start(box, "-e", "TOKEN=hunter22")
    assert text(call(process, "env", name="TOKEN")) == "hunter22"
    assert "TOKEN=***" in command_line(process.pid) and "hunter22" not in str(box.processes())
    process.terminate()
    assert process.wait(PATIENCE) == 128 + signal.SIGTERM


@as_user
def test_exit_statuses(box):
    assert run(box, "sh", "-c", "exit 9").returncode == 9
    assert run(box, "--timeout", "0.1", "sleep", "9").returncode == 124
    assert run(box, "--memory", "lots", "true").returncode == 125
    assert run(box, "no-such-program").returncode == 127
    off = run(box, "true", env={"BOX__ENABLED": "false"})
    assert off.returncode == 125 and "box.enabled" in off.stderr


@pytest.mark.users("root")
def test_a_memory_kill_names_the_cap(box):
    if "memory" in box.json("exec", "--", "true")["unenforced"]:
        pytest.skip("memory limits are not enforced here")
    process = start(box, "--memory", "64")
    assert not call(process, "eat", mib=200)
    assert b"memory limit of 64 MiB" in process.communicate(timeout=PATIENCE)[1]


@as_user
def test_a_workspace_or_session_only_when_asked_for(box):
    box.write("private.txt", "mine")
    caller = {"BOX_WORKSPACE": box.workspace, "BOX_SESSION": "agent", "SECRET": "s"}
    assert said(box, 'ls /workspace; echo "[$SECRET]"', env=caller) == "[]\n"
    assert box.session_names() == []
    assert said(box, "ls", "-w", box.workspace) == "private.txt\n"
    box.sh("echo shared >/tmp/note", "-s", "agent")
    assert said(box, "cat /tmp/note", "-s", "agent") == "shared\n"
    assert box.session("agent")["mounts"] == []


@as_user
def test_proxies_and_certificates_come_with_the_network(box):
    roots = box.write(box.home / "corp/ca.pem", "roots\n")
    env = {"https_proxy": "http://proxy.invalid", "SSL_CERT_FILE": roots}
    script = 'echo "[$https_proxy]"; cat "${SSL_CERT_FILE:-/dev/null}"'
    assert said(box, script, "--network", "on", env=env) == "[http://proxy.invalid]\nroots\n"
    assert said(box, script, env=env) == "[http://127.0.0.1:3128]\nroots\n"
    assert said(box, script, "--network", "off", env=env) == "[]\n"
    assert said(box, script, env=env | {"BOX__LOCAL__PROFILE": "offline_readonly"}) == "[]\n"


def test_each_server_has_a_lasting_cache_of_its_own(box):
    script = 'mkdir -p "$npm_config_cache"; echo run >>"$npm_config_cache/n"; wc -l <"$npm_config_cache/n"'
    assert [said(box, script), said(box, script), said(box, script + " # another")] == ["1\n", "2\n", "1\n"]


def test_each_command_line_and_project_has_a_lasting_home(box):
    script, project = "echo run >>~/n; wc -l <~/n", box.mkdir(box.root / "project")
    assert [said(box, script), said(box, script), said(box, script, "--mount", project)] == ["1\n", "2\n", "1\n"]


def test_a_toolchain_is_mounted_without_the_rest_of_the_home(box):
    prefix = box.home / ".nvm/versions/node/v22"
    box.write(prefix / "bin/nodish", '#!/bin/sh\nexec sh "$@"\n', 0o755)
    box.write(prefix / "etc/npmrc", "token")
    box.write(box.home / ".local/lib/secret", "token")
    script = f"#!/usr/bin/env nodish\nfind {box.home} -type f -printf '%f\\n' | sort; touch {prefix}/bin/x || true\n"
    box.write(prefix / "lib/node_modules/npm/cli.js", script, 0o755)
    (prefix / "bin/npx").symlink_to("../lib/node_modules/npm/cli.js")
    (box.mkdir(box.home / ".local/bin") / "npx").symlink_to(prefix / "bin/npx")
    log = run(box, "npx", env={"PATH": f"{box.home}/.local/bin:/usr/bin:/bin"}, check=True).stderr
    assert log.startswith("cli.js\nnodish\n") and "Read-only" in log


@as_user
def test_uv_gets_its_pythons_but_not_its_credentials(box):
    uv = box.root / "data/uv"
    box.write(uv / "credentials/credentials.toml", "token")
    for version in ("3.9.1", "3.13.0"):
        box.write(uv / f"python/cpython-{version}/bin/python3", f"#!/bin/sh\necho {version}\n", 0o755)
        box.mkdir(uv / f"python/cpython-{version}/lib")
    box.write(box.home / ".local/bin/uv", f"#!/bin/sh\npython3; ls {uv}\n", 0o755)
    uvx = box.write(box.home / ".local/bin/uvx", "#!/bin/sh\nexec uv\n", 0o755)
    assert run(box, uvx, check=True).stderr.startswith("3.13.0\npython\n")


@as_user
def test_a_venv_brings_its_base(box):
    base = box.write(box.home / ".pyenv/versions/3/bin/python3", "#!/bin/sh\necho base\n", 0o755)
    box.mkdir(base.parents[1] / "lib")
    venv = box.mkdir(box.workspace / ".venv/lib").parent
    box.write(venv / "pyvenv.cfg", f"home = {base.parent}\n")
    (box.mkdir(venv / "bin") / "python").symlink_to(base)
    assert run(box, venv / "bin/python", check=True).stderr.startswith("base\n")
    assert run(box, "-w", box.workspace, ".venv/bin/python", check=True).stderr.startswith("base\n")


@as_user
def test_a_manager_s_shim_finds_its_version_and_no_credentials(box):
    box.write(box.home / ".tool-versions", "node 20\n")
    box.write(box.home / ".asdf/installs/node/20/bin/node", "#!/bin/sh\nls $ASDF_DATA_DIR/*/node/20/etc\n", 0o755)
    for name in ("npmrc", "public"):
        box.write(box.home / ".asdf/installs/node/20/etc" / name, "token")
    chosen = "$ASDF_DATA_DIR/installs/node/$ASDF_NODE_VERSION/bin/$2"
    box.write(box.home / "bin/asdf", f"#!/bin/sh\nexec {chosen}\n", 0o755)
    box.write(box.home / ".asdf/shims/node", "#!/bin/sh\nexec asdf exec node\n", 0o755)
    env = {"PATH": f"{box.home}/.asdf/shims:{box.home}/bin:/usr/bin:/bin"}
    assert run(box, "node", env=env, check=True).stderr.startswith("public\n")


@as_user
def test_a_toolchain_comes_to_a_running_session_but_not_onto_its_path(box):
    server = box.write(box.home / "app/bin/server", f"#!/bin/sh\ncat {box.home}/app/lib/part\n", 0o755)
    box.write(box.home / "app/lib/part", "part\n")
    path = box.sh("echo $PATH", "-s", "agent")
    assert run(box, "-s", "agent", server, check=True).stderr.startswith("part\n")
    assert box.sh("echo $PATH", "-s", "agent") == path


@as_user
def test_a_toolchain_that_may_not_be_mounted_is_refused_with_the_reason(box):
    server = box.write(box.home / ".cargo/bin/server", "#!/bin/sh\n", 0o755)
    result = run(box, server, env={"BOX__LOCAL__ALLOWED_MOUNT_ROOTS": box.workspace})
    assert result.returncode == 125 and "allowed_mount_roots" in result.stderr


@as_user
def test_a_script_in_the_workspace_cannot_have_any_file_mounted(box):
    private = box.write(box.home / "bin/deploy", "#!/bin/sh\necho secret\n", 0o755)
    box.write("server", f"#!{private}\n", 0o755)
    result = run(box, "-w", box.workspace, "./server")
    assert result.returncode == 127 and "secret" not in result.stderr


@as_user
def test_hidden_paths_name_the_flag(box):
    script = box.write(box.home / "project/server.sh", "#!/bin/sh\n", 0o755)
    result = run(box, script)
    assert result.returncode == 127 and f"--mount {script}" in result.stderr
    assert f"--mount {script}" in run(box, "sh", script).stderr
    assert "full path" not in run(box, "sh", script).stderr
    for written in "project/server.sh", "~/project/server.sh":
        assert re.search(f"--mount {script} .* write that full path", run(box, "sh", written).stderr)
    assert "/workspace/server.sh" in run(box, "-w", script.parent, "sh", script).stderr
    assert "visible" not in run(box, "--mount", ".", "sh", "server.sh", cwd=script.parent, check=True).stderr
