"""box skill install, update, verify and remove, with sources on disk."""

import fcntl
import gzip
import hashlib
import json
import os
import shutil
import subprocess
import tarfile

import pytest

from harness import spare_uid, wait_until
from skill_sources import files_in, installed, link, skill_md, tar_of, zip_of

as_user = pytest.mark.users("user")
ONE = {"one/SKILL.md": skill_md("one"), "one/scripts/run.sh": "echo hi\n"}


@pytest.fixture
def store(box):
    return box.data / "skills"


def source(box, files, name="source"):
    for path, content in files.items():
        box.write(box.home / name / path, content)
    return box.home / name


def install(box, what, *flags, status=0, **options):
    if isinstance(what, bytes):
        what = box.write(box.home / "upload.skill", what)
    return box.json("skill", "install", what, *flags, status=status, **options)


def test_a_directory_is_copied_with_plain_modes(box, store):
    package = source(box, ONE | {"one/.git/config": "secret", "one/.DS_Store": ""}) / "one"
    (package / "scripts/run.sh").chmod(0o6777)
    (package / "run").symlink_to("scripts/run.sh")
    assert install(box, package, umask=0o077)["skills"][0]["path"] == str(store / "one")
    assert files_in(store / "one") == ["SKILL.md", "run", "scripts/run.sh"]
    assert os.readlink(store / "one/run") == "scripts/run.sh"
    modes = [(store / "one" / path).stat().st_mode & 0o7777 for path in ("SKILL.md", "scripts", "scripts/run.sh")]
    assert modes == [0o644, 0o755, 0o755]
    assert not list(store.glob(".box/stages/*"))


def test_what_others_could_not_read_stays_private(box, store):
    package = source(box, ONE | {"one/.env": "a\n", "one/keys/key": "b\n"}) / "one"
    for path, mode in {".env": 0o640, "scripts/run.sh": 0o700, "keys": 0o700}.items():
        (package / path).chmod(mode)
    install(box, package)
    modes = [(store / "one" / path).stat().st_mode & 0o7777 for path in (".env", "scripts/run.sh", "keys")]
    assert modes == [0o600, 0o700, 0o700]
    assert box.sh("cd .skills/one; cat .env keys/key", "--skill", "one") == "a\nb\n"


@pytest.mark.users("root")
def test_what_root_installs_is_the_owners(box, store):
    owner = spare_uid()
    os.chown(box.data, owner, owner)
    install(box, tar_of(ONE | {"one/run": link("scripts/run.sh")}))
    assert {path.lstat().st_uid for path in [store, *store.rglob("*")]} == {owner}


@as_user
@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_tars(box, store, compression):
    hard = {"type": tarfile.LNKTYPE, "linkname": "one/scripts/run.sh"}
    install(box, tar_of(ONE | {"one/again": hard}, compression), env={"PATH": "/nonexistent"})
    assert (store / "one/again").read_text() == "echo hi\n"


@as_user
def test_zips_from_macos_and_windows(box, store):
    litter = {"__MACOSX/one/._SKILL.md": "x", "one/.DS_Store": "x", "one/._SKILL.md": "x"}
    install(box, zip_of(ONE | litter | {"one\\docs\\说明.md": "x"}), env={"LANG": "C"})
    assert files_in(store / "one") == ["SKILL.md", "docs/说明.md", "scripts/run.sh"]


@as_user
def test_a_nameless_skill_takes_the_archives_name(box):
    install(box, zip_of({"SKILL.md": "---\ndescription: x\n---\n"}))
    assert installed(box) == ["upload"]


@as_user
def test_names_in_gbk(box, store):
    # The second byte of the last character is a backslash.
    archive = zip_of(ONE | {"one/XXXXXX.md": "x"}).replace(b"XXXXXX", "说明乗".encode("gbk"))
    assert "--archive-charset" in install(box, archive, status=1)["error"]
    assert "NOPE" in install(box, archive, "--archive-charset", "NOPE", status=2)["error"]
    install(box, archive, "--archive-charset", "GBK")
    assert (store / "one/说明乗.md").exists()


def encrypted():
    archive = bytearray(zip_of({"SKILL.md": skill_md("one")}))
    archive[6] |= 1
    archive[archive.index(b"PK\1\2") + 8] |= 1
    return bytes(archive)


def declaring(size):
    entry = tarfile.TarInfo("one/big")
    entry.size = size
    return gzip.compress(entry.tobuf() + bytes(4096))


REFUSED = {
    "dots": (lambda: tar_of(ONE | {"one/../../x": "x"}), "leaves the target"),
    "backslash dots": (lambda: zip_of(ONE | {"..\\x": "x"}), "leaves the target"),
    "absolute": (lambda: tar_of(ONE | {"/nonexistent/x": "x"}), "leaves the target"),
    "drive": (lambda: zip_of(ONE | {"C:/x": "x"}), "leaves the target"),
    "absolute link": (lambda: tar_of(ONE | {"one/x": link("/bin/sh")}), "leaves the package"),
    "climbing link": (lambda: tar_of(ONE | {"one/x": link("../../../x")}), "leaves the package"),
    "dangling link": (lambda: tar_of(ONE | {"one/x": link("no/../../../x")}), "leaves the package"),
    "chained link": (lambda: tar_of(ONE | {"one/a": link("."), "one/b": link("a/../..")}), "leaves the package"),
    "link to parent": (lambda: tar_of(ONE | {"one/x": link("..")}), "leaves the package"),
    "through a link": (lambda: tar_of(ONE | {"one/x": link("scripts"), "one/x/y": "y"}), "is a link"),
    "hard link": (lambda: tar_of(ONE | {"one/x": {"type": tarfile.LNKTYPE, "linkname": "../x"}}), "leaves"),
    "device": (lambda: tar_of(ONE | {"one/x": {"type": tarfile.CHRTYPE}}), "device"),
    "twice": (lambda: tar_of(ONE | {"./one/SKILL.md": "x"}), "twice"),
    "cut zip": (lambda: zip_of(ONE)[:-40], "truncated"),
    "cut gzip": (lambda: tar_of(ONE)[:-40], "truncated"),
    "cut between entries": (lambda: tar_of(ONE, "")[:1024], "truncated"),
    "encrypted": (encrypted, "encrypted"),
    "page": (lambda: b"\n<!DOCTYPE html><html>Sign in</html>", "HTML"),
    "empty": (lambda: b"", "empty"),
    "bomb": (lambda: declaring(300 << 20), "limit of 256 MiB"),
    "endless": (lambda: gzip.compress(tar_of({"d": {"type": tarfile.DIRTYPE}}, "")[:512] * 200001, 1), "entries"),
    "deep": (lambda: tar_of(ONE | {"d/" * 70 + "x": "x"}), "deeper"),
    "no skill": (lambda: zip_of({"README.md": "x"}), "no SKILL.md"),
    "broken skill": (lambda: zip_of({"a/SKILL.md": skill_md("a").encode("utf-16")}), "upload.skill/a/SKILL.md"),
}


@as_user
@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_archive_installs_nothing(box, store, case):
    make, cause = REFUSED[case]
    assert cause in install(box, make(), status=1)["error"]
    assert files_in(store) == []


@as_user
def test_a_fifo_or_the_store_in_a_directory(box):
    package = source(box, ONE) / "one"
    os.mkfifo(package / "pipe")
    assert "FIFO" in install(box, package, status=1)["error"]
    (package / "pipe").unlink()
    assert "store" in install(box, package, status=1, env={"BOX__LOCAL__SKILLS_ROOT": package / "store"})["error"]


@as_user
def test_a_source_that_cannot_be_recorded_says_why(box):
    assert "pipe" in install(box, "/dev/stdin", status=1)["error"]
    assert "not UTF-8" in install(box, source(box, ONE, os.fsdecode(b"caf\xe9")), status=1)["error"]


@as_user
def test_sha256(box):
    archive = zip_of(ONE)
    assert install(box, archive, "--sha256", "0" * 64, status=1)["code"] == "checksum_mismatch"
    assert install(box, archive, "--sha256", "12", status=2)["code"] == "usage"
    assert installed(box) == []
    install(box, archive, "--sha256", hashlib.sha256(archive).hexdigest().upper())
    newer = zip_of(ONE | {"one/new": "x"})
    box.write(box.home / "upload.skill", newer)
    assert box.json("skill", "update", status=1)["code"] == "checksum_mismatch"
    updated = box.json("skill", "update", "one", "--sha256", hashlib.sha256(newer).hexdigest(), status=0)
    assert updated["skills"][0]["added"] == ["new"]


COLLECTION = {
    "r/.agent/a/SKILL.md": skill_md("a", "hidden"),
    "r/plugins/p/skills/a/SKILL.md": skill_md("a", "deep"),
    "r/skills/a/SKILL.md": skill_md("a", "plain"),
    "r/skills/b/SKILL.md": skill_md("b"),
    "r/skills/b/lib": link("../../shared"),
    "r/skills/broken/SKILL.md": "no front matter",
    "r/shared/util.py": "shared",
    "r/unrelated": link("/nonexistent"),
}


@as_user
def test_a_collection(box, store):
    assert len(install(box, tar_of(COLLECTION), "--dry-run")["skills"]) == 2
    assert installed(box) == []
    result = install(box, tar_of(COLLECTION))
    assert installed(box) == ["a", "b"]
    assert (store / "a/SKILL.md").read_text().endswith("plain")
    assert [skipped["source_path"] for skipped in result["skipped"]] == ["r/plugins/p/skills/a", "r/.agent/a"]
    assert "upload.skill/r/skills/broken/SKILL.md" in result["problems"][0]["error"]
    assert not (store / "b/lib").is_symlink()
    assert (store / "b/lib/util.py").read_text() == "shared"


@as_user
def test_only_and_a_collection_is_checked_whole(box, store):
    assert "nope" in install(box, tar_of(COLLECTION), "--only", "a,nope", status=1)["error"]
    install(box, tar_of(COLLECTION | {"r/skills/b/x": link("/bin/sh")}), status=1)
    install(box, tar_of(COLLECTION), "--only", "b")
    assert install(box, tar_of(COLLECTION), status=1)["code"] == "skill_exists"
    assert installed(box) == ["b"]
    install(box, tar_of(COLLECTION), "--only", "r/plugins/p/skills/a")
    box.out("skill", "update")
    assert (store / "a/SKILL.md").read_text().endswith("deep")


@as_user
def test_force_and_remove_among_nested_skills(box, store):
    box.write(store / "group/first/SKILL.md", skill_md("one", "old"))
    box.write(store / "group/second/SKILL.md", skill_md("two"))
    box.write(store / "broken/SKILL.md", "no front matter")
    assert install(box, zip_of(ONE), "--force")["skills"][0]["replaced"]
    assert files_in(store / "group/first") == ["SKILL.md", "scripts/run.sh"]
    assert install(box, zip_of({"SKILL.md": skill_md("group")}), "--force", status=1)["code"] == "skill_exists"
    assert box.json("skill", "remove", "..", "one", "broken", status=1)["code"] == "skill_not_found"
    assert files_in(store) == ["group/second/SKILL.md"]
    assert box.out("skill", "remove", "two") == "two: removed\n"
    assert os.listdir(store) == [".box"]


@as_user
def test_update_and_verify(box, store):
    origin = source(box, ONE | {"one/old": "x"})
    install(box, "source")
    box.write(store / "one/scripts/__pycache__/x.pyc", "x")
    assert box.out("skill", "verify") == "one: intact\n"
    assert box.out("skill", "update", cwd="/") == "one: up to date\n"
    (origin / "one/old").rename(origin / "one/new\x1b")
    (origin / "one/scripts/run.sh").chmod(0o755)
    assert box.json("skill", "update", "--dry-run", status=0)["skills"][0]["status"] == "outdated"
    said = box.out("skill", "update")
    assert "modified  scripts/run.sh\n  removed   old\n" in said and "\x1b" not in said

    box.write(store / "one/notes", "mine")
    assert box.json("skill", "verify", "one", status=1)["skills"][0]["added"] == ["notes"]
    box.out("skill", "update")
    box.write(origin / "one/newer", "x")
    assert box.json("skill", "update", status=1)["code"] == "skill_modified"
    assert (store / "one/notes").exists()
    assert box.json("skill", "update", "--force", status=0)["skills"][0]["removed"] == ["notes"]

    box.write(store / "one/SKILL.md", "broken")
    assert box.json("skill", "verify", status=1)["skills"][0]["modified"] == ["SKILL.md"]
    assert box.json("skill", "verify", "nope", status=1)["code"] == "skill_not_found"


@as_user
@pytest.mark.parametrize(("edit", "name"), [("broken", "one"), (skill_md("renamed"), "renamed")])
def test_update_restores_a_skill_that_an_edit_broke_or_renamed(box, store, edit, name):
    install(box, zip_of(ONE))
    box.write(store / "one/SKILL.md", edit)
    assert box.json("skill", "verify", status=1)["skills"][0]["name"] == name
    assert box.out("skill", "update", "--force", name) == f"{name}: updated\n  modified  SKILL.md\n"
    assert box.out("skill", "verify") == "one: intact\n"


@as_user
@pytest.mark.parametrize("name", ["tenants", "node_modules", "__pycache__"])
def test_a_skill_that_would_never_be_found_is_refused(box, store, name):
    assert name in install(box, zip_of(ONE | {"x/SKILL.md": skill_md(name)}), status=1)["error"]
    assert files_in(store) == []


@as_user
def test_a_caller_that_ignores_its_children(box):
    install(box, zip_of(ONE), wrapper=[shutil.which("env"), "--ignore-signal=CHLD"])
    assert installed(box) == ["one"]


@as_user
def test_records(box, store):
    box.write(store / "manual/SKILL.md", skill_md("manual"))
    assert box.out("skill", "verify") == "manual: not recorded\n"
    assert "no recorded source" in box.json("skill", "update", "manual", status=1)["error"]
    install(box, zip_of(ONE))
    (path,) = store.glob(".box/records/*")
    record = json.loads(path.read_text())

    # What a kill leaves just before the package's rename, and just after it.
    box.write(path.with_suffix(".next"), json.dumps(record | {"inode": 1, "files": {}}))
    box.out("skill", "verify")
    box.write(path.with_suffix(".next"), json.dumps(record))
    box.write(path, json.dumps(record | {"files": {}}))
    box.out("skill", "verify")

    install(box, zip_of(ONE), "--force")
    box.write(path, json.dumps(record | {"version": 2}))
    assert "version" in box.json("skill", "update", status=1)["error"]


def version(number, files=300):
    return tar_of({"one/SKILL.md": skill_md("one")} | {f"one/{i}.txt": str(number) for i in range(files)})


def assert_whole(box, store):
    texts = [path.read_text() for path in store.glob("one/*.txt")]
    assert len(texts) == 300 and len(set(texts)) == 1
    assert box.out("skill", "verify") == "one: intact\n"


@as_user
def test_concurrent_installs(box, store):
    archives = [box.write(box.home / f"{number}.tgz", version(number)) for number in range(4)]
    for flags, statuses in ([], [0, 1, 1, 1]), (["--force"], [0, 0, 0, 0]):
        processes = [box.spawn("skill", "install", archive, *flags) for archive in archives]
        assert sorted(process.wait() for process in processes) == statuses
        assert_whole(box, store)


@as_user
def test_a_killed_install_is_unseen_and_swept(box, store):
    install(box, version(1))
    # Holding the store's lock keeps the install from ending before the kill.
    lock = os.open(store / ".box", os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    process = box.spawn("skill", "install", "--force", box.write(box.home / "2.tgz", version(2)))
    wait_until(lambda: len(list(store.glob(".box/**/SKILL.md"))) == 2)
    process.kill()
    process.wait()
    os.close(lock)
    assert_whole(box, store)
    # LangBot looks six levels down.
    assert all(len(path.parent.relative_to(store).parts) > 7 for path in store.glob(".box/**/SKILL.md"))
    install(box, version(3), "--force")
    assert not list(store.glob(".box/stages/*"))


@pytest.mark.users("root")
def test_a_full_disk_keeps_the_old_skill(box, store):
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("no mount namespace can be made here")
    box.mkdir(store)
    old, new = source(box, ONE, "old"), source(box, ONE | {"one/big": "x" * 300000}, "new")
    script = f"""mount -t tmpfs -o size=256k tmpfs {store} && box skill install {old} >/dev/null
        box skill install --force --json {new}; box skill verify; ls {store}/one {store}/.box/stages"""
    failure, rest = box.out("--mount", "sh", "-c", script, program=shutil.which("unshare")).split("\n", 1)
    assert json.loads(failure)["code"] == "no_space"
    assert rest == f"one: intact\n{store}/.box/stages:\n\n{store}/one:\nSKILL.md\nscripts\n"


@as_user
def test_tenants_and_the_off_switch(box, store):
    install(box, zip_of(ONE), "--tenant", "ws-a")
    for command in ["install", "--force", box.home / "upload.skill"], ["update"], ["remove", "one"]:
        assert box.json("skill", *command, status=1, env={"BOX__ENABLED": "false"})["code"] == "disabled"
    assert (store / "tenants/ws-a/one/SKILL.md").exists()
