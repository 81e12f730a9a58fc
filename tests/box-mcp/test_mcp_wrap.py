"""box mcp wrap, the variables of an entry that was edited by hand, and box mcp prune."""

import json
import os
import re
import time

import pytest

from harness import PATIENCE, named_under, proc_file, read_until

pytestmark = pytest.mark.users("user")
SHOW = ["sh", "-c", 'echo "key=$KEY other=$OTHER"']
CONFIG = """\ufeff{ // my servers\r
  "mcpServers": {\r
    "plain": { "command": "sh", "args": [ /* how */ "-c", "x", ], "env": { "KEY": "hunter2-hunter2", "NO": null } },\r
    "first": { "args": [\r
        "-c"\r
      ], "Command": "s\\u0068" },\r
    "empty": { "command": "sh", "args": [] },\r
    "bare": { "command": "sh" /* no args */, "envFile": "${workspaceFolder}/.env" },\r
    "list": { "command": ["sh", "-c", 1], "environment": { "A": "${input:a}" } },\r
    "zed": { "command": { "path": "sh", "args": ["-c"], "env": { "B": "b" } } },\r
    "remote": { "url": "http://127.0.0.1:9/mcp" },\r
    "engine": { "command": "docker", "args": ["run", "-i", "image"] },\r
    "own": { "command": "box", "args": ["mcp", "serve"] }\r
  }, "other": [true, null, {"a": "]"}]\r
}"""


def entry_file(box, path, **entry):
    return box.write(path, json.dumps({"mcpServers": {"s": entry}}))


def start_as_client(box, entry, **env):
    """Returns the server's log. The client's own environment has OTHER, and it adds the entry's."""
    added = [f"{key}={value}" for key, value in (entry.get("env", {}) | env).items()]
    client = ["sh", "-c", 'env "$@"; exit', "-", *added]
    return box.run(
        *entry["args"], wrapper=client, env={"OTHER": "private"}, stdin="\n", check=True, cwd=box.root
    ).stderr


def test_each_form_of_entry_is_wrapped_and_comes_back_byte_for_byte(box):
    box.write(box.root / ".env", "FROM_FILE=1\n")
    path = box.write(box.root / ".mcp.json", CONFIG.encode())
    planned = box.json("mcp", "wrap", path, "--dry-run")
    assert path.read_bytes() == CONFIG.encode()
    result = box.json("mcp", "wrap", path)
    assert result == planned
    assert {change["name"]: " ".join(change["after"][3:]) for change in result["changes"]} == {
        "plain": "-e KEY -- sh -c x",
        "first": "-- sh -c",
        "empty": "-- sh",
        "bare": "-e FROM_FILE -- sh",
        "list": "-e A -- sh -c 1",
        "zed": "-e B -- sh -c",
    }
    assert [entry["name"] for entry in result["skipped"]] == ["remote", "engine", "own"]
    assert all(comment in path.read_text() for comment in ("// my servers", "/* how */", "/* no args */"))
    assert box.json("mcp", "wrap", path)["changes"] == []
    undone = box.json("mcp", "wrap", path, "--undo")["changes"]
    assert [change["before"] for change in undone] == [change["after"] for change in result["changes"]]
    assert path.read_bytes() == CONFIG.encode()


@pytest.mark.users("root", "user")
def test_a_wrapped_server_has_its_variables_and_no_others(box):
    path = entry_file(box, box.root / "dotfiles/mcp.json", command=SHOW[0], args=SHOW[1:], env={"KEY": "k"})
    path.chmod(0o640)
    (link := box.root / "link.json").symlink_to(path)
    assert "+ " in box.run("mcp", "wrap", link, check=True).stdout
    entry = json.loads(path.read_text())["mcpServers"]["s"]
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640 and os.access(entry["command"], os.X_OK)
    log = start_as_client(box, entry)
    assert "key=k other=\n" in log and "does not get" not in log


def test_an_entry_edited_by_hand_gains_what_it_lacks(box):
    words = ["mcp", "run", "--secret", "A@example.test", "--env=B", "--", "sh", "-e", "C"]
    path = entry_file(box, box.root / "mcp.json", command="box", args=words, env=dict.fromkeys("ABC", "1"))
    for _ in range(2):
        box.run("mcp", "wrap", path, "--memory", 256, check=True)
    added = ["--memory", "256", "-e", "C"]
    assert json.loads(path.read_text())["mcpServers"]["s"]["args"] == words[:2] + added + words[2:]


def test_the_change_is_shown_without_secrets_or_escapes_and_with_what_will_be_missed(box):
    notes = box.mkdir(box.root / "notes")
    words = ["--token=hunter2-hunter2", "\x1b[2J", str(notes)]
    path = entry_file(box, box.root / "mcp.json", command="sh", args=words, env={"KEY": "hunter2-hunter2"})
    result = box.run("mcp", "wrap", path, "--dry-run", check=True)
    assert "-e KEY -- sh" in result.stdout and "hunter2" not in result.stdout and "\x1b" not in result.stdout
    assert f"--mount {notes}" in result.stderr
    assert "--mount" not in box.run("mcp", "wrap", path, "--mount", notes, check=True).stderr


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ('{"mcpServers": {"a": {"command": "sh"}, "b": {"command": "sh", "args": "-c"}}}', [], '"args" must be a list'),
        ('{"mcpServers": {"a": {"command": "sh"}}', [], "line 1"),
        ('{"mcpServers": {"a": {"command": "sh"}}}', ["--only", "a,b"], 'no server "b"'),
        ('{"mcpServers": {"a": {"command": "sh"}}}', ["--memory", "lots"], "--memory"),
        ('{"mcpServers": {"a": {"command": "sh"}}}', ["--undo", "-e", "A"], "no use for -e"),
    ],
)
def test_a_refusal_changes_nothing(box, text, flags, cause):
    path = box.write(box.root / "mcp.json", text)
    assert cause in box.json("mcp", "wrap", path, *flags)["error"]
    assert path.read_text() == text


def test_an_unwrapped_variable_is_named_and_not_passed(box):
    log = start_as_client(box, {"args": ["mcp", "run", "--", *SHOW], "env": {"KEY": "hunter2"}})
    assert "key= other=\n" in log and "does not get KEY;" in log and "hunter2" not in log


def test_a_variable_is_passed_where_a_known_config_has_its_value(box):
    entry = {"command": "box", "args": ["mcp", "run", "--", *SHOW], "env": {"KEY": "k"}}
    entry_file(box, box.home / ".cursor/mcp.json", **entry)
    entry_file(box, box.root / ".mcp.json", **entry | {"env": {"OTHER": "${OTHER}"}})
    log = start_as_client(box, entry)
    assert "key=k other=\n" in log and "does not get OTHER;" in log
    assert "key= other=\n" in start_as_client(box, entry, KEY="another")


def test_an_entry_is_found_however_its_letters_are_written(box):
    entry = {"command": "box", "args": ["mcp", "run", "--", *SHOW], "env": {"KEY": "k"}}
    path = entry_file(box, box.home / ".claude.json", **entry)
    box.write(path, path.read_text().replace('"run"', '"ru\\u006E"'))
    assert "key=k other=\n" in start_as_client(box, entry)


def test_a_config_that_cannot_hold_the_entry_is_not_parsed(box):
    def peak_mib():
        process = box.spawn("mcp", "run", "--", "sh", "-c", "echo ready >&2; cat")
        read_until(process.stderr, b"ready")
        peak = int(re.search(rb"VmHWM:\s*(\d+)", proc_file(process.pid, "status"))[1])
        process.communicate(timeout=PATIENCE)
        return peak >> 10

    usual = peak_mib()
    # Parsed, this takes over 60 MiB.
    box.write(box.home / ".claude.json", json.dumps({"history": ['\x1b npm "run" it', *[{}] * 300_000]}))
    assert peak_mib() < usual + 30


def test_hints_name_a_scripts_package_and_a_path_in_a_variable(box):
    script, data = box.write(box.root / "m/dist/index.js", ""), box.write(box.root / "data/memory.json", "{}")
    box.write(box.root / "m/package.json", "{}")
    warning = box.run("mcp", "add", "m", "-e", f"MEMORY={data}", "--", "sh", script, check=True).stderr
    assert (
        f"--mount {box.root}/m " in warning
        and f"in MEMORY is not visible in the sandbox: add --mount {data}" in warning
    )


def fill_cache(box, mark):
    box.run("mcp", "run", "--", "sh", "-c", f"touch ~/.cache/{mark} ~/{mark}", stdin="\n", check=True)


def kept(box, kind):
    return sorted(path.name for path in named_under(box.root, f".box/mcp/{kind}/*/mark-*"))


def age(box, days):
    for stamp in named_under(box.root, ".box/mcp/*cache/*.used"):
        os.utime(stamp, (time.time() - days * 86400,) * 2)


@pytest.mark.users("root", "user")
def test_prune_takes_unused_caches_and_spares_running_servers_and_homes(box):
    fill_cache(box, "mark-old")
    running = box.spawn("mcp", "run", "--", "sh", "-c", "touch ~/.cache/mark-busy; echo ready >&2; cat")
    read_until(running.stderr, b"ready")
    age(box, 29)
    assert box.json("mcp", "prune")["removed"] == []
    age(box, 31)
    assert len(box.json("mcp", "prune")["removed"]) == 1
    assert (kept(box, "run-cache"), kept(box, "run-home")) == (["mark-busy"], ["mark-old"])
    running.communicate(timeout=PATIENCE)


def test_a_new_cache_prunes_the_unused_and_those_of_servers_that_are_gone(box):
    fill_cache(box, "mark-old")
    fill_cache(box, "mark-used")
    box.run("mcp", "add", "here", "--", "sh", check=True)
    caches = named_under(box.root, ".box/mcp")[0] / "cache"
    for name in ("here", "gone"):
        box.write(caches / name / f"mark-{name}", "")
    age(box, 31)
    fill_cache(box, "mark-used")
    fill_cache(box, "mark-new")
    assert (kept(box, "run-cache"), kept(box, "cache")) == (["mark-new", "mark-used"], ["mark-here"])


def test_a_commands_own_words_are_not_taken_for_boxs(box):
    args = ["mcp", "run", "--cpus", "1", "sh", "-e", "KEY", "--", "x"]
    path = entry_file(box, box.root / "c.json", command="box", args=args, env={"KEY": "value"})
    assert box.json("mcp", "wrap", path, "--undo")["changes"] == []
    assert box.json("mcp", "wrap", path)["changes"][0]["after"][1:] == [*args[:2], "-e", "KEY", *args[2:]]


def test_a_header_without_a_space_is_masked_and_an_empty_command_refused(box):
    path = entry_file(box, box.root / "c.json", command="sh", args=["--header", "X-Api-Key:hunter2"])
    assert box.out("mcp", "wrap", path, "--dry-run").count("X-Api-Key:***") == 2
    entry_file(box, path, command="")
    assert "the name of a program" in box.json("mcp", "wrap", path, status=1)["error"]
