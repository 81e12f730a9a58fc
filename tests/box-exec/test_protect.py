"""Nothing that a command writes changes which workspace, tenant, skills, config or programs a later one gets."""

import json

import pytest

from harness import BACKENDS, copy_programs
from langbot_client import Server, namespace

guarded = pytest.mark.backends(*([name for name in BACKENDS if name in ("native", "nsjail", "docker")] or ["native"]))
as_user = pytest.mark.users("user")

CONFIG = "box: {}\n"


@pytest.fixture
def project(box):
    return box.mkdir(box.root / "project")


def succeeding(box, attempts, *flags, **options):
    """Those of the scripts that succeed, run in turn by one command."""
    script = "".join(f"if ({attempt}) 2>/dev/null; then echo '{attempt}'; fi\n" for attempt in attempts)
    return box.sh(script, *flags, **options).splitlines()


def refusal(box, *flags, **options):
    result = box.json("exec", *flags, "--", "true", **options)
    assert result["code"] == "bad_mount", result
    return result["error"]


@guarded
def test_the_config_stays_as_it_is(box, backend, project):
    config = box.write(project / "a/b/box.yaml", CONFIG)
    attempts = ["echo x >a/b/box.yaml", "rm a/b/box.yaml", "echo x >n; mv n a/b/box.yaml", "ln a/b/box.yaml link"]
    attempts += ["mv a/b a/c", "mv a c", "echo x >/again/b/box.yaml", "mv /again/b /again/c", "touch a/b/other"]
    flags = ("--config", config, "-w", project, "--mount", f"{project}/a:/again:rw")
    assert succeeding(box, attempts, *flags) == ["touch a/b/other"]
    assert config.read_text() == CONFIG


def test_the_file_tools_cannot_change_it(box, project):
    config = box.write(project / "a/box.yaml", CONFIG)
    (project / "link").symlink_to("a")
    flags = ("--config", config, "-w", project)
    box.sh("true", "-s", "s", "-w", project)
    for path, session in (("a/box.yaml", ()), ("link/box.yaml", ()), ("a/box.yaml", ("-s", "s"))):
        assert box.json("fs", "write", path, *flags, *session)["code"] == "read_only"
    edit = json.dumps({"path": "a/box.yaml", "old_string": "{}", "new_string": "{backend: host}"})
    assert box.json("call", "edit", *flags, stdin=edit)["code"] == "read_only"
    box.out("fs", "write", "a/other", *flags)
    assert box.out("fs", "read", "a/box.yaml", *flags) == CONFIG


@guarded
def test_no_config_or_skill_can_be_put_where_box_would_look(box, backend, project):
    env = {"XDG_CONFIG_HOME": project / "xdg", "BOX__LOCAL__SKILLS_ROOT": project / "my/skills"}
    assert box.json("fs", "write", "xdg/box/config.yaml", "-w", project, env=env)["code"] == "read_only"
    attempts = ["mkdir -p xdg/box; touch xdg/box/config.yaml", "mv xdg x", "mkdir -p my/skills/new", "mv my m"]
    assert succeeding(box, attempts, "-w", project, env=env) == []


@guarded
def test_the_programs_stay_as_they_are(box, backend, project):
    programs = copy_programs(box.mkdir(project / "tools/bin"))
    attempts = ["rm tools/bin/box-fs", "touch tools/bin/new", "mv tools/bin tools/b", "mv tools t"]
    assert succeeding(box, attempts, "-w", project, program=programs / "box") == []
    assert "box's programs" in refusal(box, "-w", programs, program=programs / "box")


@as_user
def test_what_cannot_be_held_is_refused(box, project):
    (project / "box.yaml").symlink_to(box.config)
    assert "symlink" in refusal(box, "--config", project / "box.yaml", "-w", project)
    box.sh("true", "--config", project / "box.yaml", "-w", project, "--profile", "offline_readonly")
    assert "skill store" in refusal(box, "--mount", f"{box.mkdir(box.data / 'skills')}:/s:rw")


@as_user
def test_a_config_behind_a_symlink_elsewhere_is_held(box, project):
    box.config.unlink()
    box.config.symlink_to(box.write(project / "box.yaml", CONFIG))
    assert succeeding(box, ["echo x >box.yaml", "rm box.yaml"], "-w", project) == []


@guarded
def test_a_running_session_follows_the_config(box, backend, project):
    config = box.write(project / "box.yaml", CONFIG)
    box.sh("true", "-s", "s", "-w", project)
    for _ in range(2):
        # As an editor saves it.
        box.write(project / "new", CONFIG).replace(config)
        result = box.run("exec", "--config", config, "-s", "s", "-c", "echo x >box.yaml")
        assert ("cannot protect" if backend == "docker" else "Read-only") in result.stderr


@guarded
def test_a_read_only_mount_cannot_be_moved_aside(box, backend, project):
    kept = box.mkdir(project / "a/b/kept")
    flags = ("-w", project, "--mount", f"{kept}:/workspace/a/b/kept:ro")
    assert succeeding(box, ["mv a c", "mv a/b a/c", "touch a/b/kept/x", "touch a/b/x"], *flags) == ["touch a/b/x"]


@as_user
def test_nothing_is_mounted_when_nothing_needs_protecting(box):
    assert box.sh("grep -c ' /workspace' /proc/self/mountinfo") == "1\n"


def test_a_symlink_that_a_command_left_is_no_workspace_or_mount(box, project):
    box.sh(f"ln -s {box.home} out; mkdir real; ln -s real in", "-w", project)
    assert "a command could have left" in refusal(box, "-w", project / "out")
    assert "a command could have left" in refusal(box, "--mount", f"{project}/out:/m")
    (box.root / "own").symlink_to(project)
    box.sh("true", "-w", project / "in", "--mount", f"{box.root}/own:/m")


def test_a_made_up_tenant_changes_nothing(box):
    box.sh("echo a >keep.txt; mkdir -p tenants/ws-abc")
    box.out("fs", "write", "tenants/ws-def/x")
    assert box.sh("cat keep.txt") == box.out("fs", "read", "keep.txt") == "a\n"


@as_user
def test_real_tenants_are_still_found(box):
    box.write("tenants/ws-old/name", "old")
    box.sh("mkdir tenants/ws-made", "-w", box.workspace)
    assert box.sh("cat name") == "old"
    server = Server(box)
    own = box.workspace / "tenants" / namespace()
    server.connect().call("box_exec", {"session_id": "s", "cmd": "true", "host_path": str(own)})
    server.stop()
    error = box.json("exec", "--", "true")["error"]
    assert "ws-old" in error and namespace() in error and "ws-made" not in error
