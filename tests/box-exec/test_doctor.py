"""box doctor: what it says must be what a command then meets."""

import pytest

from harness import BACKENDS, copy_programs, wait_until

# Each spoils one step of the set-up, within a user and mount namespace that the test makes for itself.
OBSTACLES = {
    "user namespace": "echo 1 >/proc/sys/user/max_user_namespaces",
    "network namespace": "echo 0 >/proc/sys/user/max_net_namespaces",
    # A container engine covers parts of /proc, after which the kernel refuses a fresh one.
    "/proc": "mount --bind /dev/null /proc/uptime",
}


def examine(box, name, status=0, **options):
    report = box.json("doctor", status=status, **options)
    assert report["ok"] == (status == 0)
    [backend] = [backend for backend in report["backends"] if backend["name"] == name]
    return backend


@pytest.mark.every_backend
def test_doctor_agrees_with_a_real_run(box):
    backend = examine(box, box.backend)
    result = box.json("exec", "--", "true", status=0)
    assert (backend["usable"], backend.get("error")) == (True, None)
    assert backend["limits"].keys() >= {"memory", "cpus", "pids"}
    for key in ("isolated", "unenforced", "stand_ins"):
        assert backend[key] == result[key], key


def test_a_weaker_limit_comes_with_its_cause_and_a_fix(box):
    native = examine(box, "native")
    assert native["warnings"] or not (native["unenforced"] or native["stand_ins"])
    text = box.out("doctor")
    for warning in native["warnings"]:
        assert warning["problem"] and warning["fix"]
        assert warning["fix"] in text


@pytest.mark.users("user")
def test_without_quotas_the_watchdog_is_named_with_the_way_to_a_volume(box):
    disk = box.json("doctor")["disk"]
    assert disk["cap"] == "watchdog"
    text = box.out("doctor")
    assert "project quotas" in disk["cause"] and any("prjquota" in command for command in disk["commands"])
    assert all(line in text for line in ["disk cap (--disk): watchdog", disk["fix"], *disk["commands"]])


def test_the_text_names_every_backend_without_colour(box):
    text = box.out("doctor")
    assert all(name in text for name in BACKENDS)
    assert "isolat" in text
    assert "\x1b" not in text


def test_doctor_leaves_nothing_behind(box):
    box.out("doctor")
    wait_until(lambda: not box.processes(), "the keepers to end")
    assert (box.on_disk(), list(box.workspace.iterdir())) == ([], [])


def test_a_missing_helper_is_named(box):
    box.bin = copy_programs(box.root / "bin")
    (box.bin / "box-init").unlink()
    native = examine(box, "native", status=1)
    assert not native["usable"]
    assert "box-init" in native["error"]


@pytest.mark.users("user")
@pytest.mark.parametrize("cause", OBSTACLES)
def test_a_host_that_denies_part_of_the_set_up_runs_nothing(box, cause):
    script = f'{OBSTACLES[cause]} && exec unshare --user --map-user={box.uid} --map-group={box.gid} "$@"'
    wrapper = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    native = examine(box, "native", status=1, wrapper=wrapper)
    assert not native["usable"]
    assert cause.split()[-1] in native["error"]
    assert native["hint"]
    text = box.run("doctor", wrapper=wrapper)
    assert text.returncode == 1
    assert native["hint"] in text.stdout

    for flags in ([], ["-s", "work"], ["--backend", "native"]):
        failure = box.json("exec", *flags, "-c", "touch ran", status=125, wrapper=wrapper)
        assert failure["code"] == "backend_unavailable"
    assert not (box.workspace / "ran").exists()

    assert examine(box, "host", wrapper=wrapper, env={"BOX__BACKEND": "host"})["usable"]
