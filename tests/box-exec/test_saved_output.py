"""Output that the exec tool cuts, and the file in which all of it is kept."""

import json

import pytest


def call(box, tool, *flags, **arguments):
    return json.loads(box.run("call", tool, *flags, stdin=json.dumps(arguments)).stdout)


def saved_files(box):
    return list(box.data.glob(".box/sandboxes/*/*/box-output-*"))


@pytest.mark.every_backend
@pytest.mark.users("root", "user")
def test_cut_output_can_be_read_until_the_session_ends(box):
    assert "output_path" not in call(box, "exec", "-s", "s", command="seq 100") and not saved_files(box)
    result = call(box, "exec", "-s", "s", command=r"printf '\033[31m'; seq 5000; echo oops >&2")
    path = result["output_path"]
    assert result["truncated"] and "All of it is in output_path" in result["hint"]
    lines = call(box, "read", "-s", "s", path=path, limit=10000)["content"].split("\n")
    assert lines == [*map(str, range(1, 5001)), "", "stderr:", "oops"]
    [hit] = call(box, "grep", "-s", "s", pattern="^2500$", path=path)["matches"]
    assert (hit["file"], hit["line"]) == (path, 2500)
    seen = call(box, "exec", "-s", "s", command=f"tail -n 1 {path} && rm {path}")
    is_local = box.backend not in ("e2b", "kubernetes")
    assert (seen["stdout"] == "oops") is ("only the file tools" not in result["hint"]) is is_local
    path = call(box, "exec", "-s", "s", command="seq 5000")["output_path"]
    assert saved_files(box) and not any(entry.is_file() for entry in box.workspace.rglob("*"))
    box.out("session", "stop", "s")
    assert not saved_files(box) and not call(box, "read", "-s", "s", path=path)["ok"]


@pytest.mark.users("user")
def test_a_flood_is_saved_up_to_the_cap(box):
    result = call(box, "exec", command="seq 9000000; echo oops >&2")
    assert "Only its first 64.0" in result["hint"] and result["stdout"].endswith("\n9000000")
    [file] = saved_files(box)
    out, err = file.read_bytes().split(b"\nstderr:\n")
    assert len(out) + len(err) == 64 << 20 and err == b"oops\n"
    last = int(out.rsplit(b"\n", 2)[1])
    assert out.count(b"\n") == last and not list(box.data.glob(".box/spool-*"))


@pytest.mark.every_backend
def test_saved_output_counts_towards_the_disk_cap_and_leaves_room(box):
    flags = ("-s", "s", "--disk", 1)
    assert "disk limit" in call(box, "exec", *flags, command="seq 300000")["hint"]
    [file] = saved_files(box)
    assert 400 << 10 < file.stat().st_size <= 512 << 10
    assert call(box, "write", *flags, path="big", content="x" * (700 << 10))["code"] == "no_space"
    assert call(box, "exec", *flags, command="echo x >small")["ok"]


@pytest.mark.users("user")
def test_a_background_commands_output_is_saved_too(box):
    started = call(box, "exec", command="until [ -e go ]; do sleep 0.02; done; seq 5000; touch done", background=True)
    call(box, "exec", command="touch go; until [ -e done ]; do sleep 0.02; done")
    result = call(box, "process", action="read", process_id=started["process_id"])
    assert call(box, "grep", pattern="^2500$", path=result["output_path"])["matches"][0]["line"] == 2500


@pytest.mark.users("user")
def test_the_result_says_when_nothing_could_be_saved(box):
    result = call(box, "exec", command="chmod 500 /tmp; seq 5000")
    assert result["ok"] and "output_path" not in result and "Permission denied" in result["hint"]


@pytest.mark.users("user")
def test_the_operator_sets_how_much_is_shown(box):
    assert not call(box, "exec", "--max-output", 30000, command="seq 5000")["truncated"]
    widest = call(box, "exec", "--max-output", 200000, command="yes 😀😀😀😀😀 | tr -d '\\n' | head -c 8000000")
    head, note, tail = widest["stdout"].split("\n\n")
    assert len(widest["stdout"]) == 200000 and set(head + tail) == {"😀"}
    assert int(note.split("[")[1].split()[0]) + len(head + tail) == 2000000
    assert " 30000 characters" in json.loads(box.out("tools", "--max-output", 30000))[0]["description"]
    box.write(box.config, "box: {limits: {max_output_chars: 100}}\n")
    assert len(call(box, "exec", command="seq 5000")["stdout"]) == 100
    refusal = call(box, "exec", "--max-output", 200001, command="true")
    assert refusal["code"] == "usage" and "--max-output" in refusal["error"]
