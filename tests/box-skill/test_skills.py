"""The store of skills, and box skill list, show, prompt, new, validate and pack."""

import json
import os
import shutil
import subprocess
import zipfile
from xml.etree import ElementTree

import pytest

import peers

pytestmark = pytest.mark.users("user")


def document(name, description="Does a job.", extra="", body="Step one.\nStep two.\n"):
    return f"---\nname: {name}\ndescription: {description}\n{extra}---\n\n{body}"


def put(box, directory, content=None, file="SKILL.md"):
    """Writes a skill into the store, and returns its directory."""
    content = document(directory.rpartition("/")[2]) if content is None else content
    return box.write(box.data / "skills" / directory / file, content).parent


def listing(box, *flags):
    return box.json("skill", "list", *flags, status=0)


def names(box, *flags):
    return [skill["name"] for skill in listing(box, *flags)["skills"]]


def show(box, name, status=0):
    return box.json("skill", "show", name, status=status)


# The store


def test_an_empty_store_lists_nothing_and_is_not_created(box):
    assert listing(box) == {"ok": True, "skills": [], "problems": []}
    assert box.out("skill", "prompt") == ""
    assert not (box.data / "skills").exists()


@pytest.mark.users("root", "user")
def test_list_and_show(box):
    path = put(box, "pdf", document("pdf", extra="display_name: PDF tools\nmetadata:\n  version: 1.10\n"))
    for file in ("requirements.txt", "scripts/run.py", ".DS_Store"):
        box.write(path / file, "")
    os.utime(path / "SKILL.md", (0, 86400))
    put(box, "group/.hidden/alpha")
    put(box, "pdf/examples/inner")
    assert box.out("skill", "list") == "NAME   DESCRIPTION\nalpha  Does a job.\npdf    Does a job.\n"
    shown = show(box, "pdf")
    assert listing(box)["skills"][1].items() <= shown.items()
    assert (shown["display_name"], shown["path"], shown["python_project"]) == ("PDF tools", str(path), True)
    assert shown["updated_at"] == "1970-01-02T00:00:00.000000Z"
    assert shown["front_matter"]["metadata"] == {"version": "1.10"}
    assert shown["files"] == ["SKILL.md", "examples/inner/SKILL.md", "requirements.txt", "scripts/run.py"]
    assert box.out("show", "pdf", program="box-skill").endswith("\n\nStep one.\nStep two.\n")


def test_a_file_as_people_save_it_is_the_same_as_a_clean_one(box):
    text = document("tool", "|\n  One.\n  Two.")
    forms = [("\ufeff" + text, "SKILL.md"), (text.replace("\n", "\r\n"), "SKILL.md"), (text, "skill.md")]
    for content, file in [*forms, (text, "Skill.MD")]:
        path = put(box, "tool", content, file)
        shown = show(box, "tool")
        assert (shown["description"], shown["instructions"]) == ("One.\nTwo.", "Step one.\nStep two.\n")
        assert (shown["warnings"], shown["entry_file"]) == ([], file)
        assert f"/workspace/.skills/tool/{file}<" in box.out("skill", "prompt")
        (path / file).unlink()


@pytest.mark.parametrize(
    ("content", "name", "description", "warning"),
    [
        (document("tool", "Two jobs: sort and merge"), "tool", "Two jobs: sort and merge", "quotes"),
        (document("other", "d"), "other", "d", "differs"),
        (document("../../up", "d"), "tool", "d", "using tool"),
        (document("tool", "d" * 1025), "tool", "d" * 1025, "1024"),
        ("---\ndescription: d\n---\n", "tool", "d", "no name"),
        ("---\nname: tool\n---\n", "tool", "", "no description"),
    ],
    ids=["colon", "other name", "unsafe name", "long", "no name", "no description"],
)
def test_slips_load_with_a_warning(box, content, name, description, warning):
    put(box, "tool", content)
    [skill] = listing(box)["skills"]
    assert (skill["name"], skill["description"]) == (name, description)
    assert warning in skill["warnings"][0] and warning in box.run("skill", "list").stderr


@pytest.mark.parametrize("description", ['a "b"', "a\\b", "a\nb\x01", "汉 \x7f"])
def test_the_listing_is_json_whatever_the_text(box, description):
    put(box, os.fsdecode(b"caf\xe9"), document("tool", json.dumps(description)))
    [skill] = listing(box)["skills"]
    assert (skill["description"], skill["path"]) == (description, str(box.data / "skills/caf\ufffd"))


def test_front_matter_pasted_with_no_break_spaces_loads(box):
    put(box, "tool", document("pasted").replace(": ", ":\u00a0"))
    assert show(box, "pasted")["description"] == "Does a job."


def test_broken_skills_are_named_with_their_cause_and_hide_no_other(box):
    aliases = "".join(f"k{n}: &k{n} [{f'*k{n - 1},' * 9}]\n" for n in range(1, 12))
    broken = {
        "wide": (document("wide").encode("utf-16"), "UTF-16"),
        "bare": ("# Title\n", "no front matter"),
        "open": (document("open", "[never closed"), "not valid YAML"),
        "huge": (document("huge", body="x" * 2**20), "1 MiB"),
        "deep": (document("deep", extra=f"x: {'[' * 99}{']' * 99}\n"), "64 levels"),
        "laughs": (document("laughs", "a: b", extra=f"k0: &k0 x\n{aliases}"), "SKILL.md"),
        "fifo": ("", "not a regular file"),
        "link": ("", "outside the skill"),
        "locked": ("", "Permission denied"),
    }
    files = {name: put(box, name, content) / "SKILL.md" for name, (content, _) in broken.items()}
    files["fifo"].unlink()
    os.mkfifo(files["fifo"])
    files["link"].unlink()
    files["link"].symlink_to(box.write(box.home / "private.md", document("link", "secret")))
    files["locked"].chmod(0)
    put(box, "good")
    result = listing(box)
    assert [skill["name"] for skill in result["skills"]] == ["good"]
    problems = {problem["path"]: problem["error"] for problem in result["problems"]}
    assert len(problems) == len(broken)
    for name, (_, cause) in broken.items():
        assert cause in problems[str(files[name])] and str(files[name]) in problems[str(files[name])]
    assert "UTF-16" in box.run("skill", "list", check=True).stderr
    assert "UTF-16" in show(box, "wide", status=1)["hint"]


def test_what_is_not_this_stores_is_not_listed(box):
    for place in ("mine", ".box/staging/x", ".langbot-skill-store/revisions/0/package", "__MACOSX/y"):
        put(box, place)
    put(box, "", document("stray"))
    (box.data / "skills/linked").symlink_to(box.write(box.home / "far/SKILL.md", document("far")).parent)
    # A name that cannot be a tenant's, so that no tenant is chosen.
    put(box, "tenants/.old/theirs")
    result = listing(box)
    assert [skill["name"] for skill in result["skills"]] == ["mine"]
    assert sorted(os.path.basename(problem["path"]) for problem in result["problems"]) == ["SKILL.md", "linked"]
    assert show(box, "theirs", status=1)["code"] == "skill_not_found"


def test_tenants_see_only_their_own(box):
    put(box, "tenants/ws-a/first")
    assert names(box) == ["first"]
    put(box, "tenants/ws-b/second")
    assert "ws-a, ws-b" in box.json("skill", "list", status=2)["error"]
    assert names(box, "--tenant", "ws-b") == ["second"]
    for name in ("first", "../ws-a/first"):
        assert box.json("skill", "show", name, "--tenant", "ws-b", status=1)["error"].endswith("skills are second")


@pytest.mark.parametrize("times", [(1, 2, 3), (3, 2, 1), (1, 3, 2), (2, 2, 2), (2.1, 2.2, 2.3)])
def test_list_and_show_agree_on_the_newer_of_a_name(box, times):
    paths = [put(box, directory, document("pdf")) for directory in ("a/copy", "pdf", "z-upload")]
    for path, time in zip(paths, times, strict=True):
        os.utime(path / "SKILL.md", (time, time))
    result = listing(box)
    assert [skill["path"] for skill in result["skills"]] == [str(paths[times.index(max(times))])]
    assert show(box, "pdf")["path"] == result["skills"][0]["path"]
    assert len(result["problems"]) == 2


def test_a_large_store_loses_nothing_and_keeps_its_order(box):
    every = [f"s{number:03}" for number in range(450)]
    for name in every:
        put(box, name, "broken" if name.endswith("7") else None)
    result = listing(box)
    assert [skill["name"] for skill in result["skills"]] == [name for name in every if not name.endswith("7")]
    assert [problem["path"].split("/")[-2] for problem in result["problems"]] == every[7::10]


def test_control_characters_are_never_printed_raw(box):
    path = put(box, "tool", document("tool", '"\\e]0;x\\a \\u009b"', '"k\\e": 1\n', "\x1b[2J\n"))
    box.write(path / "file\x1b", "")
    put(box, "bad\x1b", "no front matter")
    for words in (["list"], ["show", "tool"], ["prompt"], ["validate", path], ["show", "\x1b"]):
        result = box.run("skill", *words)
        printed = result.stdout + result.stderr
        assert "\\x1b" in printed and not set(printed) & set("\x1b\a\x9b"), words


# prompt


def test_the_prompt_is_escaped_sorted_and_bound(box):
    put(box, "z", document("b", json.dumps('</description><skill> & "q"\nnext\uffff')))
    put(box, "c")
    put(box, "a")
    block = ElementTree.fromstring(box.out("skill", "prompt"))
    assert block.tag == "available_skills"
    assert [skill.findtext("name") for skill in block] == ["a", "b", "c"]
    assert block[1].findtext("description") == '</description><skill> & "q" next\\uffff'
    assert block[1].findtext("location") == "/workspace/.skills/b/SKILL.md"
    bound = box.out("skill", "prompt", "--only", "c, a")
    assert [skill.findtext("name") for skill in ElementTree.fromstring(bound)] == ["a", "c"]
    assert box.json("skill", "prompt", "--only", "a", "--only", "c")["prompt"] == bound
    assert box.out("skill", "prompt", "--only", "") == ""
    assert box.json("skill", "prompt", "--only", "a,typo", status=1)["code"] == "skill_not_found"


# new and validate


def test_new_makes_a_valid_skill_and_overwrites_nothing(box):
    for name in ("csv-report", "123", "报告"):
        assert box.out("skill", "new", name, "--description", "Jobs: #1") == f"{box.home / name}\n"
        box.out("skill", "validate", name)
    box.out("skill", "new", "plain")
    box.out("skill", "validate", "plain/SKILL.md")
    box.out("skill", "validate", ".", cwd=box.home / "plain")
    assert "already exists" in box.json("skill", "new", "123", status=1)["error"]
    for words in (["Upper"], ["a/b"], [".."], [""], ["x", "--description", ""]):
        assert box.json("skill", "new", *words, status=1)["code"] == "bad_skill"
    assert box.json("skill", "new", "off", env={"BOX__ENABLED": "false"}, status=1)["code"] == "disabled"
    assert sorted(os.listdir(box.home)) == ["123", "csv-report", "plain", "报告"]
    assert 'description: "Jobs: #1"' in (box.home / "123/SKILL.md").read_text()


# (directory, SKILL.md, the fault or None). The reference validator agrees on these.
VERDICTS = [
    ("full", document("full", extra="license: MIT\nallowed-tools: Bash\nmetadata:\n  a: b\n"), None),
    ("汉" * 64, document("汉" * 64, "汉" * 1024, f"compatibility: {'汉' * 500}\n"), None),
    ("cafe\u0301", document("caf\u00e9"), None),
    ("a" * 65, document("a" * 65), "the limit is 64"),
    ("Upper", document("Upper"), "lower case"),
    ("a--b", document("a--b"), "single hyphens"),
    ("a-", document("a-"), "either end"),
    ("a_b", document("a_b"), "only letters"),
    ("here", document("there"), "directory"),
    ("long", document("long", "d" * 1025), "the limit is 1024"),
    ("empty", document("empty", ""), "description is empty"),
    ("needs", document("needs", extra=f"compatibility: {'c' * 501}\n"), "the limit is 500"),
    ("extra", document("extra", extra="version: 1\n"), "version is not a key"),
    ("twice", document("twice", extra="name: twice\n"), "twice"),
    ("colon", document("colon", "Two jobs: sort"), "quotes"),
    ("nameless", "---\ndescription: d\n---\n", "name is missing"),
    ("bare", "# Title\n", "no front matter"),
]
STRICTER = [
    ("tools", document("tools", extra="allowed-tools:\n  - Bash\n"), "must be text"),
    ("nested", document("nested", extra="metadata:\n  a:\n    b: c\n"), "text to text"),
]


def test_validate_names_the_broken_rule(box):
    for directory, content, fault in VERDICTS + STRICTER:
        result = box.json("skill", "validate", put(box, directory, content), status=1 if fault else 0)
        assert result["ok"] if fault is None else fault in result["error"], directory
    assert len(box.json("skill", "validate", put(box, "x", document("Y", "")))["errors"]) == 3
    assert "no SKILL.md" in box.json("skill", "validate", box.home, status=1)["error"]


def test_the_reference_validator_gives_the_same_verdicts(box):
    try:
        python = peers.python_with(peers.SKILLS_REF)
    except peers.Unavailable as cause:
        pytest.skip(str(cause))
    paths = [put(box, directory, content) for directory, content, _ in VERDICTS]
    paths.append(box.json("skill", "new", "fresh", status=0)["path"])
    script = "import sys, skills_ref\nfor path in sys.argv[1:]: print(int(bool(skills_ref.validate(path))))"
    theirs = subprocess.run([python, "-c", script, *paths], capture_output=True, text=True, check=True).stdout
    assert [str(box.run("skill", "validate", path).returncode) for path in paths] == theirs.split()


# pack


def test_pack_is_reproducible_and_leaves_out_litter(box):
    files = {"SKILL.md": document("tool"), "scripts/run.sh": "echo\n", "说明.md": "汉" * 50000}
    for copy, order, mode in (("one", sorted(files), 0o644), ("two", sorted(files, reverse=True), 0o600)):
        for name in order:
            os.utime(box.write(box.home / copy / name, files[name], mode | 0o100 * name.endswith(".sh")), (mode, mode))
        (box.home / copy / "alias.sh").symlink_to("scripts/run.sh")
    for litter in (".DS_Store", "._SKILL.md", ".git/HEAD", "scripts/__pycache__/a.pyc", ".venv/x", "SKILL.md~"):
        box.write(box.home / "two" / litter, "litter")
    assert box.out("skill", "pack", "one") == "tool.zip\n"
    for _ in range(2):
        box.out("skill", "pack", ".", "-o", "in.zip", cwd=box.home / "two", env={"TZ": "JST-9", "LANG": "C"})
    assert (box.home / "tool.zip").read_bytes() == (box.home / "two/in.zip").read_bytes()
    with zipfile.ZipFile(box.home / "tool.zip") as packed:
        found = {info.filename: (info.external_attr >> 16, packed.read(info).decode()) for info in packed.infolist()}
    assert found == {
        "tool/SKILL.md": (0o100644, files["SKILL.md"]),
        "tool/alias.sh": (0o100755, "echo\n"),
        "tool/scripts/": (0o40755, ""),
        "tool/scripts/run.sh": (0o100755, "echo\n"),
        "tool/说明.md": (0o100644, files["说明.md"]),
    }


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.symlink_to("../other/SKILL.md"), "outside the skill"),
        (os.mkfifo, "regular file"),
        (lambda path: path.mkdir(0), "Permission denied"),
    ],
)
def test_a_failed_pack_keeps_the_old_zip(box, make, cause):
    put(box, "other")
    path = put(box, "tool")
    make(path / "odd")
    old = box.write(box.home / "tool.zip", "old")
    assert cause in box.json("skill", "pack", path, status=1)["error"]
    assert (os.listdir(box.home), old.read_text()) == (["tool.zip"], "old")


def test_a_pack_past_the_file_size_limit_leaves_nothing(box):
    failure = box.json("skill", "pack", put(box, "tool"), status=1, wrapper=[shutil.which("prlimit"), "--fsize=10"])
    assert "File too large" in failure["error"] and os.listdir(box.home) == []
