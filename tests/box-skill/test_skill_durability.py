"""A change to a skill is on the disk before it is reported. No power is cut: strace shows the order of the calls."""

import json
import re

import pytest

from skill_sources import installed, skill_md, zip_of

FILES = {"SKILL.md": skill_md("one"), "scripts/deep/run.py": "print()\n"}
CALL = re.compile(r"^\d+ +(\w+)\((.*)\) += \d+$", re.MULTILINE)


def trace(box, *args, stdin=None):
    """Each ("sync", PATH), ("move", FROM, TO) and ("delete", PATH) that comes before the answer."""
    log = box.home / "trace"
    calls = "trace=fsync,syncfs,renameat,renameat2,linkat,unlinkat,write"
    box.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # LeakSanitizer does not work under a tracer
    box.json(*args, stdin=json.dumps(stdin), wrapper=("strace", "-fzys999", "-e", calls, "-o", log), status=0)
    events = []
    for name, arguments in CALL.findall(log.read_text()):
        paths = ["/".join(parts) for parts in re.findall(r'<([^>]*)>, "([^"]*)"', arguments)]
        if name == "write" and re.match(r'1<[^>]*>, "{', arguments):
            return events
        if name == "fsync":
            events.append(("sync", re.search("<(.*?)>", arguments)[1]))
        elif name == "syncfs":
            events.append(("syncfs",))
        elif name != "write":
            events.append(("delete" if name == "unlinkat" else "move", *paths))
    pytest.fail("there was no answer")


def synced(events):
    return {event[1] for event in events if event[0] == "sync"}


def last_move(events, end):
    return max(i for i, event in enumerate(events) if event[0] == "move" and event[2].endswith(end))


def check_commit(box, events, directory="one"):
    store = box.data / "skills"
    package, records = store / directory, store / ".box/records"
    arrival, settling = last_move(events, str(package)), last_move(events, ".json")
    slot, prepared = events[arrival][1], events[settling][1]
    staged = {slot} | {f"{slot}/{path.relative_to(package)}" for path in package.rglob("*")}
    assert len(staged) > 1
    assert staged | {prepared, str(records), str(records.parent), str(store), str(box.data)} <= synced(events[:arrival])
    assert events[arrival + 1] == ("sync", str(store)) and arrival < settling
    assert events[settling + 1] == ("sync", str(records))


def write_source(box):
    for name, text in FILES.items():
        box.write(f"one/{name}", text)
    return box.workspace / "one"


def test_install_update_and_remove(box):
    check_commit(box, trace(box, "skill", "install", write_source(box)))
    box.write("one/more.txt", "more")
    check_commit(box, trace(box, "skill", "update"))
    events = trace(box, "skill", "remove", "one")
    [departure] = [i for i, event in enumerate(events) if event[:2] == ("move", str(box.data / "skills/one"))]
    assert events[departure + 1] == ("sync", str(box.data / "skills"))


def test_register_skill(box):
    write_source(box)
    check_commit(box, trace(box, "call", "register_skill", stdin={"path": "one"}))


def test_many_files_are_synced_in_one_call(box):
    files = {f"{name}/SKILL.md": skill_md(name) for name in "ab"}
    files |= {f"a/{number}": "" for number in range(200)}
    events = trace(box, "skill", "install", box.write("many.zip", zip_of(files)))
    assert events.count(("syncfs",)) == 1 and events.index(("syncfs",)) < last_move(events, "/skills/a")
    assert len(synced(events)) < 20


def test_langbot_s_routes(box):
    def request(action, data, *flags):
        return trace(box, "skill", "request", *flags, action, stdin=data)

    archive = box.write("one.zip", zip_of(FILES))
    check_commit(box, request("box_install_skill_zip", {"filename": "one.zip"}, "--archive", archive), "one-upload")
    check_commit(box, request("box_create_skill", {"skill": {"name": "two", "description": "Two."}}), "two")
    package = box.data / "skills/two"
    for action, data, path in [
        ("box_update_skill", {"skill": {"description": "New."}}, package / "SKILL.md"),
        ("box_write_skill_file", {"path": "a/b/c.txt", "content": "c"}, package / "a/b/c.txt"),
    ]:
        events = request(action, data | {"name": "two"})
        arrival = last_move(events, str(path))
        assert any(name.startswith(f"{path.parent}/") for name in synced(events[:arrival]))
        assert {str(parent) for parent in path.parents if parent.is_relative_to(package)} <= synced(events[arrival:])


def test_a_disk_that_fails_is_reported_and_keeps_the_old_skill(box):
    box.out("skill", "install", write_source(box))
    box.write("one/more.txt", "more")
    box.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    failing = ("strace", "-o", box.home / "trace", "-e", "inject=fsync:error=EIO")
    assert "to disk" in box.json("skill", "update", wrapper=failing, status=1)["skills"][0]["error"]
    assert installed(box) == ["one"] and not (box.data / "skills/one/more.txt").exists()
    box.out("skill", "verify")


def test_a_model_s_change_to_a_skill(box):
    write_source(box)
    box.out("call", "register_skill", stdin='{"path": "one"}')
    box.out("call", "activate", stdin='{"skill_name": "one"}')
    package = box.data / "skills/one"
    for tool, data in [("write", {"content": "x"}), ("edit", {"old_string": "x", "new_string": "y"})]:
        events = trace(box, "call", tool, stdin=data | {"path": ".skills/one/a/b/c"})
        arrival = last_move(events, str(package / "a/b/c"))
        assert {str(package / path) for path in ("", "a", "a/b")} <= synced(events[arrival:])
