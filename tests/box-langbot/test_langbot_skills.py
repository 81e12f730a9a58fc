"""LangBot's skill actions and file transfer, through the real server."""

import base64
import contextlib
import datetime
import fcntl
import io
import json
import os
import random
import zipfile
from pathlib import Path

import pytest

from harness import wait_until
from langbot_client import CONTEXT, Server, context, namespace

OTHER = context("ws-2")
as_user = pytest.mark.users("user")


@pytest.fixture
def server(box):
    instance = Server(box, env={"TMPDIR": box.mkdir(box.root / "tmp")})
    yield instance
    instance.stop()


@pytest.fixture
def client(server):
    return server.connect()


def store(box, tenant=CONTEXT):
    return box.data / "skills/tenants" / namespace(tenant)


def workspace(box, tenant=CONTEXT):
    return box.workspace / "tenants" / namespace(tenant)


def document(name, extra=""):
    return f"---\nname: {name}\ndescription: About {name}.\n{extra}---\n\nUse {name}.\n"


def archive(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as packed:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name.endswith(".sh") else 0o100600) << 16
            packed.writestr(entry, content)
    return buffer.getvalue()


def upload(client, files, **fields):
    return {"file_key": client.send_file("key.zip", archive(files)), "filename": "pack.zip"} | fields


def names(client):
    return [skill["name"] for skill in client.call("box_list_skills")["skills"]]


def refusal(client, action, data, **fields):
    message = client.fail(action, data, **fields)
    assert message.startswith("BoxValidationError: ")
    return message


def chunk(index=0, amount=1, content=b"abc", **fields):
    text = base64.b64encode(content).decode()
    return {"file_key": "k", "chunk_base64": text, "chunk_index": index, "chunk_amount": amount} | fields


def open_uploads(box, server):
    targets = []
    for path in Path(f"/proc/{server.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # closed since it was listed
            targets.append(os.readlink(path))
    return [target for target in targets if target.startswith(f"{box.root}/tmp/")]


def test_a_skill_is_created_updated_and_deleted(box, client):
    assert names(client) == []
    assert client.call("box_get_skill", {"name": "notes"}) == {"skill": None}
    fields = {"name": "notes", "display_name": "笔记", "description": "a: b", "instructions": "Write.\n"}
    skill = client.call("box_create_skill", {"skill": fields})["skill"]
    entry = store(box) / "notes/SKILL.md"
    assert entry.read_text() == '---\nname: notes\ndisplay_name: 笔记\ndescription: "a: b"\n---\n\nWrite.\n'
    assert skill == fields | {
        "package_root": str(entry.parent),
        "entry_file": "SKILL.md",
        "python_project": False,
        "created_at": skill["created_at"],
        "updated_at": skill["updated_at"],
    }
    assert client.call("box_get_skill", {"name": "notes"}) == {"skill": skill}
    assert "already exists" in refusal(client, "box_create_skill", {"skill": fields})

    updated = client.call("box_update_skill", {"name": "notes", "skill": {"description": ""}})["skill"]
    assert (updated["display_name"], updated["description"], updated["instructions"]) == ("笔记", "", "Write.\n")
    assert "renamed" in refusal(client, "box_update_skill", {"name": "notes", "skill": {"name": "other"}})
    assert "cannot change" in refusal(client, "box_update_skill", {"name": "notes", "skill": {"package_root": "."}})

    assert client.call("box_delete_skill", {"name": "notes"}) == {"deleted": "notes"}
    assert not entry.parent.exists()
    assert "no skill is named" in refusal(client, "box_delete_skill", {"name": "notes"})


@as_user
def test_bad_fields_create_nothing(client):
    for skill in [
        None,
        {},
        {"name": "../x"},
        {"name": "a\0b"},
        {"name": "node_modules"},
        {"name": "a", "description": 1},
    ]:
        refusal(client, "box_create_skill", {"skill": skill})
    assert names(client) == []


@as_user
def test_packages_on_disk_are_listed_newest_first_and_keep_their_keys_and_siblings(box, client):
    old = box.write(store(box) / "set/a/SKILL.md", document("old", "license: MIT # kept\n"))
    new = box.write(store(box) / "set/b/skill.md", document("new"))
    box.write(new.parent / "requirements.txt", "")
    os.utime(old, (0, 1000))
    os.utime(new, (0, 2000.25))
    skills = client.call("box_list_skills")["skills"]
    assert [(skill["name"], skill["entry_file"], skill["python_project"]) for skill in skills] == [
        ("new", "skill.md", True),
        ("old", "SKILL.md", False),
    ]
    assert [skill["updated_at"] for skill in skills] == [
        datetime.datetime.fromtimestamp(time, datetime.timezone.utc).isoformat() for time in (2000.25, 1000)
    ]
    client.call("box_update_skill", {"name": "old", "skill": {"instructions": "Changed."}})
    assert "license: MIT # kept\n" in old.read_text()
    assert names(client) == ["old", "new"]
    client.call("box_delete_skill", {"name": "old"})
    assert names(client) == ["new"]


def test_files_are_listed_read_and_written_inside_the_package(box, client):
    package = box.write(store(box) / "s/SKILL.md", document("s")).parent
    outside = box.write(box.home / "outside", "untouched")
    box.write(package / ".hidden", b"\xff")
    written = client.call("box_write_skill_file", {"name": "s", "path": "./a/b/../c.txt", "content": "é\n"})
    assert written == {"skill": {"name": "s"}, "path": "a/c.txt", "bytes_written": 3}
    assert client.call("box_read_skill_file", {"name": "s", "path": "a/c.txt"})["content"] == "é\n"
    assert client.call("box_list_skill_files", {"name": "s"}) == {
        "skill": {"name": "s"},
        "base_path": ".",
        "entries": [
            {"path": "SKILL.md", "name": "SKILL.md", "is_dir": False, "size": len(document("s"))},
            {"path": "a", "name": "a", "is_dir": True, "size": None},
        ],
        "truncated": False,
    }
    cut = client.call("box_list_skill_files", {"name": "s", "include_hidden": True, "max_entries": 1})
    assert ([entry["name"] for entry in cut["entries"]], cut["truncated"]) == ([".hidden"], True)
    assert client.call("box_list_skill_files", {"name": "s", "path": "a"})["entries"][0]["path"] == "a/c.txt"

    (package / "near").symlink_to("a/c.txt")
    client.call("box_write_skill_file", {"name": "s", "path": "near", "content": "through"})
    assert (package / "near").is_symlink() and (package / "a/c.txt").read_text() == "through"

    (package / "far").symlink_to(outside.parent)
    for path in ["../x", str(outside), "far/outside", "far/new", "far"]:
        for action in ["box_read_skill_file", "box_write_skill_file", "box_list_skill_files"]:
            assert "outside the skill" in refusal(client, action, {"name": "s", "path": path, "content": "x"})
    assert outside.read_text() == "untouched" and not (box.home / "new").exists()

    assert "directory" in refusal(client, "box_read_skill_file", {"name": "s", "path": "a"})
    assert "UTF-8" in refusal(client, "box_read_skill_file", {"name": "s", "path": ".hidden"})
    assert "limit" in refusal(client, "box_write_skill_file", {"name": "s", "path": "x", "content": "x" * (2**20 + 1)})
    refusal(client, "box_write_skill_file", {"name": "s", "path": "SKILL.md", "content": "---\nname: s\n"})
    assert (package / "SKILL.md").read_text() == document("s")


def test_a_folder_of_the_workspace_is_registered(box, client):
    folder = box.write(workspace(box) / "made/tool/SKILL.md", document("tool", "license: MIT\n")).parent
    box.write(folder / "run.sh", "true", 0o755)
    scanned = client.call("box_scan_skill_directory", {"path": str(folder.parent)})
    assert (scanned["name"], scanned["package_root"]) == ("tool", str(folder))
    fields = {"name": "mine", "description": " ", "package_root": str(folder)}
    skill = client.call("box_create_skill", {"skill": fields})["skill"]
    assert (skill["description"], skill["package_root"]) == ("About tool.", str(store(box) / "mine"))
    assert "license: MIT" in (store(box) / "mine/SKILL.md").read_text()
    assert (store(box) / "mine/run.sh").stat().st_mode & 0o777 == 0o755
    assert (folder / "SKILL.md").read_text() == document("tool", "license: MIT\n")

    adopted = client.call("box_create_skill", {"skill": {"name": "ours", "package_root": skill["package_root"]}})
    assert adopted["skill"]["package_root"] == skill["package_root"] and names(client) == ["ours"]
    box.write(folder.parent / "second/SKILL.md", document("second"))
    assert "2 skills" in refusal(client, "box_scan_skill_directory", {"path": str(folder.parent)})


@as_user
def test_tenants_are_kept_apart(box, server, client):
    secret = box.write(store(box, OTHER) / "secret/SKILL.md", document("secret")).parent
    draft = box.write(workspace(box, OTHER) / "draft/SKILL.md", document("draft")).parent
    elsewhere = box.write(box.home / "skill/SKILL.md", document("elsewhere")).parent
    link = box.mkdir(workspace(box)) / "link"
    link.symlink_to(secret)
    assert client.call("box_get_skill", {"name": "secret"}) == {"skill": None}
    for action in ["box_delete_skill", "box_update_skill", "box_read_skill_file", "box_write_skill_file"]:
        assert "no skill" in refusal(client, action, {"name": "secret", "skill": {}, "path": "x", "content": ""})
    for path in map(str, [secret, draft, elsewhere, link, f"{workspace(box)}/../{namespace(OTHER)}/draft"]):
        assert "this tenant's" in refusal(client, "box_scan_skill_directory", {"path": path})
        assert "this tenant's" in refusal(client, "box_create_skill", {"skill": {"name": "a", "package_root": path}})
    assert names(client) == []
    assert names(server.connect(OTHER)) == ["secret"]


@as_user
def test_a_request_without_a_tenant_does_not_get_the_only_one(box):
    secret = box.write(store(box) / "secret/SKILL.md", document("secret")).parent
    assert box.json("skill", "request", "box_list_skills", stdin="{}") == {"ok": True, "data": {"skills": []}}
    scan = box.json("skill", "request", "box_scan_skill_directory", stdin=json.dumps({"path": str(secret)}))
    assert scan["code"] == "outside_workspace"


@as_user
def test_an_old_client_uses_the_top_of_the_store_that_box_init_names(box, server):
    client = server.connect(context=None)
    client.call("box_init", {"local": {"host_root": str(box.data), "skills_root": "moved"}})
    skill = client.call("box_create_skill", {"skill": {"name": "a"}})["skill"]
    assert skill["package_root"] == str(box.data / "moved/a")
    data = upload(client, {"SKILL.md": document("b")}, filename="tenants.zip", target_suffix="")
    assert "tenants" in refusal(client, "box_install_skill_zip", data)


@pytest.mark.parametrize("flags", [(), ("--stdio",)])
@as_user
def test_an_archive_is_previewed_and_installed(box, flags):
    server = Server(box, *flags)
    client = server.connect()
    blob = random.Random(1).randbytes(100_000)
    files = {"top/SKILL.md": document("one"), "top/run.sh": "true", "top/blob": blob, "__MACOSX/top/._blob": "x"}
    [preview] = client.call("box_preview_skill_zip", upload(client, files, filename="My pack (1).zip"))["skills"]
    package = store(box) / "My-pack--1-upload"
    assert (preview["source_path"], preview["package_root"], names(client)) == ("", str(package), [])
    [skill] = client.call("box_install_skill_zip", upload(client, files, filename="My pack (1).zip"))["skills"]
    assert (skill["name"], skill["package_root"]) == ("one", str(package))
    assert (package / "blob").read_bytes() == blob and (package / "SKILL.md").read_text() == document("one")
    assert [(package / name).stat().st_mode & 0o777 for name in ("blob", "run.sh")] == [0o644, 0o755]
    assert "no file" in refusal(client, "box_install_skill_zip", {"file_key": "key.zip"})
    assert "named one already exists" in refusal(client, "box_install_skill_zip", upload(client, files))
    server.stop()


@as_user
def test_skills_are_chosen_from_a_collection(box, client):
    files = {f"repo/skills/{name}/SKILL.md": document(name) for name in ("b", "a", "pack")}
    files["repo/skills/broken/SKILL.md"] = "---\n"
    previews = client.call("box_preview_skill_zip", upload(client, files, target_suffix="../x"))["skills"]
    assert [(skill["source_path"], skill["package_root"]) for skill in previews] == [
        ("skills/a", f"{store(box)}/pack-a-x"),
        ("skills/b", f"{store(box)}/pack-b-x"),
        ("skills/pack", f"{store(box)}/pack-x"),
    ]
    for fields, cause in [
        ({}, "skills/a, skills/b"),
        ({"source_path": "c"}, "no skill at"),
        ({"source_paths": ["skills/a", "skills/broken"]}, "front matter"),
        ({"source_subdir": "../.."}, "source_subdir"),
    ]:
        assert cause in refusal(client, "box_install_skill_zip", upload(client, files, **fields))
    chosen = {"source_subdir": "/skills/", "source_paths": ["a", "b/"], "target_suffix": ""}
    taken = box.mkdir(store(box) / "pack-b")
    assert "pack-b already exists" in refusal(client, "box_install_skill_zip", upload(client, files, **chosen))
    assert names(client) == []
    taken.rmdir()
    skills = client.call("box_install_skill_zip", upload(client, files, **chosen))["skills"]
    assert [skill["package_root"] for skill in skills] == [f"{store(box)}/pack-a", f"{store(box)}/pack-b"]


@as_user
def test_a_document_that_langbot_would_misread_is_installed_mended(box, client):
    files = {"Skill.md": "\ufeff---\nname: odd\ndescription: Use when: asked\n---\nBody\n"}
    client.call("box_install_skill_zip", upload(client, files))
    text = (store(box) / "pack-upload/SKILL.md").read_text()
    assert text == '---\nname: odd\ndescription: "Use when: asked"\n---\n\nBody\n'


@as_user
def test_a_bad_archive_leaves_nothing(box, client):
    for content in [b"", b"not a zip", archive({"a.txt": ""}), archive({"SKILL.md": document("a"), "../out": ""})]:
        refusal(client, "box_install_skill_zip", {"file_key": client.send_file("k", content)})
    assert [path for path in (box.data / "skills").rglob("*") if not path.is_dir()] == []


@pytest.mark.users("root")
def test_what_root_makes_belongs_to_the_owner_of_the_store(box, client):
    folder = box.write(workspace(box) / "made/SKILL.md", document("made")).parent
    box.mkdir(box.data / "skills")
    client.await_probe()
    wait_until(lambda: not box.on_disk())
    for path in [box.data, *box.data.rglob("*")]:
        os.chown(path, 23456, 23456, follow_symlinks=False)
    client.call("box_create_skill", {"skill": {"name": "a"}})
    client.call("box_create_skill", {"skill": {"name": "b", "package_root": str(folder)}})
    client.call("box_install_skill_zip", upload(client, {"SKILL.md": "\ufeff" + document("c"), "x/y": ""}))
    client.call("box_update_skill", {"name": "a", "skill": {"description": "New."}})
    client.call("box_write_skill_file", {"name": "a", "path": "x/y", "content": ""})
    assert {path.stat().st_uid for path in (box.data / "skills").rglob("*")} == {23456}
    box.write(folder / "roots", "private", 0o600)
    assert "denied" in refusal(client, "box_create_skill", {"skill": {"name": "d", "package_root": str(folder)}})


@as_user
def test_a_wrong_chunk_ends_only_its_transfer(box, server, client):
    good = upload(client, {"SKILL.md": document("a")})
    for wrong, cause in [
        (chunk(2, 3), "out of order"),
        (chunk(1, 4), "out of order"),
        (chunk(3, 3), "chunk_index"),
        (chunk("1", 3), "chunk_index"),
        (chunk(1, 3, chunk_base64="a*=="), "base64"),
        (chunk(1, 3, bytes(16385)), "16384"),
        (chunk(1, 3, file_length=2**30), "max_rpc_file_bytes"),
    ]:
        client.call("__file_chunk", chunk(0, 3), context=None)
        assert cause in refusal(client, "__file_chunk", wrong, context=None)
        assert len(open_uploads(box, server)) == 1
    assert "file_key" in refusal(client, "__file_chunk", chunk(file_key="../k"))
    client.call("__file_chunk", chunk(0, 3))
    assert "1 of the 3 chunks" in refusal(client, "box_install_skill_zip", {"file_key": "k"})
    assert "no file" in refusal(server.connect(), "box_install_skill_zip", good)
    assert client.call("box_install_skill_zip", good)["skills"][0]["name"] == "a"


@as_user
def test_transfers_are_bounded_and_go_with_a_client_that_vanishes(box, server, client):
    client.call("box_init", {"limits": {"max_rpc_file_bytes": 5}})
    client.call("__file_chunk", chunk(0, 2))
    assert "max_rpc_file_bytes" in refusal(client, "__file_chunk", chunk(1, 2))
    for number in range(128):
        client.call("__file_chunk", chunk(0, 2, file_key=f"k{number}"))
    assert "128" in refusal(client, "__file_chunk", chunk())
    assert len(open_uploads(box, server)) == 128 and os.listdir(box.root / "tmp") == []
    client.close()
    wait_until(lambda: not open_uploads(box, server), "the uploads to be closed")
    assert names(server.connect()) == []


@as_user
def test_installs_that_take_long_delay_neither_a_ping_nor_the_list(box, server, client):
    """Holding the store's lock keeps them running for as long as the test needs."""
    lock = os.open(box.mkdir(store(box) / ".box"), os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)

    def install(sender, name, content=b""):
        files = {"SKILL.md": document(name), "blob": content}
        return sender.start("box_install_skill_zip", upload(sender, files, filename=name))

    installs = [install(client, "large", random.Random(1).randbytes(4 << 20))]
    installs += [install(client, f"s{number}") for number in range(5)]
    leaving = server.connect()
    install(leaving, "abandoned")
    leaving.call("__ping")
    leaving.close()
    wait_until(lambda: len(open_uploads(box, server)) == 6, "the abandoned install to be dropped")
    assert client.call("__ping") == {} and names(client) == [] and not client.answers
    # Until its exec, an install's unpacker has the same command line.
    wait_until(lambda: sum("box_install_skill_zip" in line for line in box.processes().values()) == 4, "four installs")
    os.close(lock)
    installed = [client.result(number)["skills"][0]["name"] for number in installs]
    assert sorted(names(client)) == installed
