"""No pod is shown a kubeconfig that box would use. box refuses before it asks any cluster."""

SECRET = "token: s3cr3t-of-the-cluster\n"


def refusal(box, *args, env=None, **options):
    result = box.run(*args, env={"BOX__BACKEND": "kubernetes"} | (env or {}), **options)
    assert result.returncode != 0
    assert "s3cr3t" not in result.stdout + result.stderr
    return result.stdout + result.stderr


def test_a_workspace_that_holds_the_kubeconfig_is_refused(box):
    path = box.write(box.workspace / "deploy/kubeconfig", SECRET)
    env = {"KUBECONFIG": f"/missing:{path}"}
    assert f"could reach a kubeconfig, {path}" in refusal(box, "exec", "cat", "deploy/kubeconfig", env=env)
    assert "could reach a kubeconfig" in refusal(box, "fs", "read", "deploy/kubeconfig", env=env)


def test_a_read_only_mount_of_the_usual_one_is_refused(box):
    path = box.write(box.home / ".kube/config", SECRET)
    link = box.root / "link"
    link.symlink_to(path)
    for source in (path, path.parent, link):
        text = refusal(box, "exec", "--profile", "offline_readonly", "--mount", f"{source}:/k:ro", "true")
        assert "could reach a kubeconfig" in text


def test_its_owner_may_share_it_on_another_backend(box):
    path = box.write(box.home / ".kube/config", SECRET)
    assert box.out("exec", "--mount", f"{path.parent}:/k:ro", "cat", "/k/config") == SECRET


def test_a_command_can_neither_make_one_nor_redirect_it(box):
    outside = box.write(box.root / "outside", SECRET)
    (box.workspace / "link").symlink_to(outside)
    for name in ("missing", "link"):
        assert "could reach" in refusal(box, "exec", "true", env={"KUBECONFIG": name}, cwd=box.workspace)


def test_a_kubeconfig_given_in_place_of_its_path_is_in_no_message(box):
    assert "KUBECONFIG" in refusal(box, "exec", "true", env={"KUBECONFIG": "users:\n- user:\n    " + SECRET})
