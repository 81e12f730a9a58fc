"""The session's /tmp and home, as the file tools and `box session cp` reach them."""

import json
import os

import pytest

pytestmark = pytest.mark.every_backend


def call(box, tool, *flags, **arguments):
    return json.loads(box.run("call", tool, *flags, stdin=json.dumps(arguments)).stdout)


def run(box, command, *flags):
    result = call(box, "exec", *flags, command=command)
    assert result["ok"], result
    return result["stdout"]


@pytest.mark.users("root", "user")
def test_tools_read_tmp_and_home(box):
    flags = ("-s", "dev")
    for place in run(box, 'echo "${TMPDIR:-/tmp}" "$HOME"', *flags).split():
        run(box, f"cd {place} && mkdir -p d/e && seq 3 >d/e/n.txt && ln d/e/n.txt d/h.txt && ln -s d/e/n.txt l", *flags)
        assert call(box, "read", *flags, path=f"{place}/d/e/n.txt")["content"] == "1\n2\n3"
        assert call(box, "read", *flags, path=f"{place}/l")["content"] == "1\n2\n3"
        assert call(box, "read", *flags, path=f"{place}/missing")["code"] == "not_found"
        both = [f"{place}/d/e/n.txt", f"{place}/d/h.txt"]
        assert sorted(call(box, "glob", *flags, pattern="**/*.txt", path=f"{place}/d")["matches"]) == both
        assert sorted(hit["file"] for hit in call(box, "grep", *flags, pattern="^2", path=place)["matches"]) == both
        for path in (None, place):
            assert sorted(call(box, "glob", *flags, pattern=f"{place}/**/*.txt", path=path)["matches"]) == both
        assert box.out("fs", "glob", *flags, f"{place}/d/*.txt").split() == both[1:]
        assert call(box, "grep", *flags, pattern="^2", include=f"{place}/d/h.txt")["total"] == 1
        assert "leading /" in call(box, "glob", *flags, pattern="/etc/*")["hint"]
        assert call(box, "write", *flags, path=f"{place}/new", content="x")["code"] == "outside_workspace"
        assert call(box, "read", "-s", "other", path=f"{place}/l")["code"] == "outside_workspace"


@pytest.mark.backends("native")
def test_a_tilde_is_the_home(box):
    run(box, "echo kept >~/note")
    assert call(box, "read", path="~/note")["content"] == "kept"
    assert call(box, "write", path="~/new", content="x")["code"] == "outside_workspace"
    assert not (box.workspace / "~").exists()
    assert call(box, "write", path="./~/new", content="x")["ok"]


def test_links_and_special_files_in_tmp(box):
    mine = box.write(box.root / "elsewhere/note", "of the host")
    setup = f"ln -s /etc/passwd abs; ln -s ../../../../../../../../../etc up; ln -s {mine} mine; mkfifo pipe"
    tmp = run(box, f'echo in >/workspace/a; cd "${{TMPDIR:-/tmp}}"; {setup}; ln -s /workspace/a back; pwd')
    for name in ("abs", "up/passwd", "../etc/passwd"):
        assert call(box, "read", path=f"{tmp}/{name}")["code"] == "outside_workspace"
    for path in (f"{tmp}/mine", str(mine)):
        assert call(box, "read", path=path)["code"] in ("outside_workspace", "not_found")
    assert call(box, "read", path=f"{tmp}/pipe")["code"] == "not_a_file"
    assert call(box, "read", path=f"{tmp}/back")["content"] == "in"
    assert call(box, "grep", pattern="root|host", path=tmp)["matches"] == []
    run(box, f"mkdir {tmp}/s; printf -- '---\\nname: s\\ndescription: d\\n---\\n' >{tmp}/s/SKILL.md")
    assert call(box, "register_skill", path=f"{tmp}/s")["code"] == "outside_workspace"


@pytest.mark.not_on("host", "e2b", "kubernetes", reason="a mount is not at its target on this machine")
def test_mounts_in_tmp_and_as_home(box):
    data = box.write(box.root / "shared/a", "mounted").parent
    flags = ("--mount", f"{data}:/tmp/data", "--mount", f"{data}:/home/box")
    run(box, "true", *flags)
    assert call(box, "read", *flags, path="/tmp/data/a")["code"] == "outside_workspace"
    assert call(box, "read", *flags, path="/home/box/a")["content"] == "mounted"


def test_session_cp(box):
    script = (
        'cd "${TMPDIR:-/tmp}"; head -c 3000000 /dev/urandom | tee /workspace/same >"a:b c"; echo 1 >p; chmod +x p; pwd'
    )
    tmp = box.out("exec", "-s", "a:b", "-c", script).strip()
    out = box.mkdir(box.root / "out")
    assert box.json("session", "cp", f"a:b:{tmp}/a:b c", out)["path"] == str(out / "a:b c")
    box.out("session", "cp", "a:b:/workspace/same", out / "same")
    assert (out / "same").read_bytes() == (out / "a:b c").read_bytes() and (out / "same").stat().st_size == 3000000
    assert box.out("session", "cp", f"a:b:{tmp}/p", "-") == "1\n"
    (out / "p").symlink_to("same")
    box.out("session", "cp", f"a:b:{tmp}/p", out)
    assert (out / "p").lstat().st_mode & 0o100 and not (out / "same").stat().st_mode & 0o111
    for source, code in [
        (f"a:b:{tmp}/missing", "not_found"),
        (f"a:b:{tmp}", "not_a_file"),
        ("a:b:/dev/zero", "not_a_file"),
        ("other:/tmp/p", "session_not_found"),
        ("nocolon", "usage"),
    ]:
        assert box.json("session", "cp", source, out / "same")["code"] == code
    assert sorted(os.listdir(out)) == ["a:b c", "p", "same"] and (out / "same").stat().st_size == 3000000


def test_session_cp_follows_no_link_that_a_command_left(box):
    mine = box.mkdir(box.root / "mine")
    box.out("exec", "-s", "s", "-c", f"echo 1 >a; ln -s {mine} out; mkdir d; ln -s d within")
    for name in ("out", "out/", "out/b"):
        assert "symlink" in box.json("session", "cp", "s:a", f"{box.workspace}/{name}")["error"]
    assert not os.listdir(mine)
    (box.root / "own").symlink_to(mine)
    for link, place in [(box.workspace / "within", box.workspace / "d"), (box.root / "own", mine)]:
        box.out("session", "cp", "s:a", link)
        assert (place / "a").read_text() == "1\n"
