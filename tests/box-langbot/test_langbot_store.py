"""The skill commands on the store that LangBot keeps from 4.11 on. tests/interop has a real LangBot write one."""

import hashlib
import json
import shutil

import pytest

TENANT = "ws-" + "0" * 24
PRIVATE = ".langbot-skill-store"


@pytest.fixture
def store(box):
    path = box.data / "skills/tenants" / TENANT
    box.write(path / PRIVATE / "legacy-import-complete", "1\n")
    return path


def document(name, description):
    return f"---\nname: {name}\ndescription: {description}\n---\n\nStep one.\n"


def register(box, store, name, revision):
    entry = {"format": 1, "name": name, "current_revision": revision}
    box.write(store / PRIVATE / f"registry/{name}.json", json.dumps(entry))


def publish(box, store, name, description):
    text = document(name, description)
    digest = hashlib.sha256(text.encode()).hexdigest()
    register(box, store, name, f"sha256:{digest}")
    return box.write(store / PRIVATE / f"revisions/{digest}/package/SKILL.md", text).parent


def listing(box):
    result = box.json("skill", "list", status=0)
    return {skill["name"]: skill["description"] for skill in result["skills"]}, result["problems"]


def test_the_current_revisions_are_the_skills(box, store):
    publish(box, store, "pdf", "Old.")
    package = publish(box, store, "pdf", "New.")
    publish(box, store, "deleted", "Gone.")
    (store / PRIVATE / "registry/deleted.json").unlink()
    box.write(store / "pdf-upload/SKILL.md", document("pdf", "From before the upgrade."))
    assert listing(box) == ({"pdf": "New."}, [])
    assert box.json("skill", "show", "pdf", status=0)["path"] == str(package)
    assert "New." in box.out("skill", "prompt")
    box.out("skill", "verify")
    assert "New." in box.out("exec", "--skill", "pdf", "-c", "cat /workspace/.skills/pdf/SKILL.md")


def test_a_session_follows_an_activated_skill_to_its_new_revision(box, store):
    publish(box, store, "pdf", "Old.")
    box.out("skill", "activate", "-s", "chat", "pdf")
    show = ["exec", "-s", "chat", "-c", "cat /workspace/.skills/pdf/SKILL.md"]
    assert "Old." in box.out(*show)
    publish(box, store, "pdf", "New.")
    assert "New." in box.out(*show)


def test_a_plain_directory_that_langbot_ignores_is_marked_and_can_be_removed(box, store):
    box.write(store / "late/SKILL.md", document("late", "Copied in."))
    assert "LangBot does not have this skill" in box.run("skill", "list", check=True).stderr
    box.out("skill", "remove", "late")
    assert listing(box) == ({}, [])


def test_langbots_skills_are_not_changed(box, store):
    publish(box, store, "pdf", "Theirs.")
    source = box.write(box.home / "pdf/SKILL.md", document("pdf", "Ours.")).parent
    other = box.write(box.home / "other/SKILL.md", document("other", "Ours.")).parent
    for command in [("remove", "pdf"), ("install", other), ("install", "--force", source)]:
        result = box.run("skill", *command)
        assert result.returncode == 1 and "in LangBot" in result.stdout + result.stderr, result
    (store / PRIVATE / "legacy-import-complete").unlink()
    assert "in LangBot" in box.run("skill", "install", "--force", source).stderr
    assert listing(box) == ({"pdf": "Theirs."}, [])


def test_a_store_counts_only_at_the_top_and_through_no_symlink(box, store):
    publish(box, box.workspace, "planted", "By a command.")
    publish(box, store / "group", "nested", "In a folder.")
    shutil.rmtree(store / PRIVATE)
    (store / PRIVATE).symlink_to(box.workspace / PRIVATE)
    assert listing(box) == ({}, [])


def test_a_bad_entry_is_a_problem_and_hides_no_other(box, store):
    package = publish(box, store, "good", "Fine.")
    register(box, store, "alias", f"sha256:{package.parent.name}")
    register(box, store, "climber", "sha256:../..")
    register(box, store, "lost", "sha256:" + "0" * 64)
    box.write(store / PRIVATE / "registry/torn.json", "{")
    skills, problems = listing(box)
    assert skills == {"good": "Fine."}
    for name, problem in zip(["alias", "climber", "lost", "torn"], problems, strict=True):
        assert name in problem["error"]


def test_the_file_tools_change_no_revision(box, store):
    package = publish(box, store, "pdf", "Theirs.")
    box.out("skill", "activate", "-s", "chat", "pdf")
    write = json.dumps({"path": ".skills/pdf/SKILL.md", "content": "x"})
    for command in [("call", "write", "--edit-skills"), ("fs", "write", ".skills/pdf/SKILL.md")]:
        result = box.json(*command, "-s", "chat", stdin=write)
        assert result["code"] == "read_only" and "in LangBot" in result["hint"]
    assert (package / "SKILL.md").read_text() == document("pdf", "Theirs.")


def test_no_command_can_make_or_change_a_store(box, store):
    package = publish(box, store, "pdf", "Theirs.")
    for path in (store.parent.parent, store.parent, store, box.mkdir(store / ".box"), store / PRIVATE, package):
        for flags in [("-w", path), ("--mount", f"{path}:/s:rw")]:
            assert box.json("exec", *flags, "--", "true")["code"] == "bad_mount", flags
        box.sh("true", "-w", path, "--profile", "offline_readonly")
    assert box.json("exec", "--mount", f"{package}:/workspace/.skills/pdf:rw", "--", "true")["code"] == "bad_mount"
    box.sh("touch SKILL.md", "-w", box.mkdir(store / "plain"))
