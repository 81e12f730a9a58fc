"""No sandbox is shown a kubeconfig that box would use, whatever its backend."""

import pytest

SECRET = "token: s3cr3t-of-the-cluster\n"


def refusal(box, *args, **options):
    result = box.run(*args, **options)
    assert result.returncode != 0
    assert "s3cr3t" not in result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.mark.every_backend
@pytest.mark.not_on("host", reason="it hides nothing")
def test_a_workspace_that_holds_the_kubeconfig_is_refused(box):
    path = box.write(box.workspace / "deploy/kubeconfig", SECRET)
    env = {"KUBECONFIG": f"{box.env.get('KUBECONFIG', '')}:{path}"}
    assert f"could reach a kubeconfig, {path}" in refusal(box, "exec", "cat", "deploy/kubeconfig", env=env)
    assert "could reach a kubeconfig" in refusal(box, "fs", "read", "deploy/kubeconfig", env=env)
    assert box.out("exec", "cat", "deploy/kubeconfig") == SECRET


def test_a_read_only_mount_of_the_usual_one_is_refused(box):
    path = box.write(box.home / ".kube/config", SECRET)
    link = box.root / "link"
    link.symlink_to(path)
    for source in (path, path.parent, link):
        text = refusal(box, "exec", "--profile", "offline_readonly", "--mount", f"{source}:/k:ro", "true")
        assert "could reach a kubeconfig" in text


def test_a_running_session_gets_no_mount_of_it(box):
    path = box.write(box.home / ".kube/config", SECRET)
    box.out("exec", "-s", "a", "true")
    assert "could reach" in refusal(box, "exec", "-s", "a", "--mount", f"{path.parent}:/k:ro", "cat", "/k/config")


def test_a_command_can_neither_make_one_nor_redirect_it(box):
    outside = box.write(box.root / "outside", SECRET)
    (box.workspace / "link").symlink_to(outside)
    for name in ("missing", "link"):
        assert "could reach" in refusal(box, "exec", "true", env={"KUBECONFIG": name}, cwd=box.workspace)
        box.out("exec", "--profile", "offline_readonly", "true", env={"KUBECONFIG": name}, cwd=box.workspace)


def test_a_kubeconfig_given_in_place_of_its_path_stops_nothing(box):
    box.out("exec", "true", env={"KUBECONFIG": "users:\n- user:\n    " + SECRET}, cwd=box.workspace)
