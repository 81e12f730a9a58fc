"""box image pull from Debian's docker-registry, of images that umoci made and skopeo pushed."""

import json
import tarfile

import pytest

from images import ARCHITECTURE, descriptor, index
from real_registry import PASSWORD, USER, basic_auth, make_image, program, push, run, serving, token_auth
from registry_standin import certify, encode

AS_USER = f"--dest-creds={USER}:{PASSWORD}"

program()  # now, because conftest.py leaves the network before the first test


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    directory = tmp_path_factory.mktemp("image")
    for name in ("lower", "upper"):
        (directory / name).write_text(name * 100_000)
        with tarfile.open(directory / f"{name}.tar", "w") as tar:
            tar.add(directory / name, name)
    return make_image(directory / "layout", directory / "lower.tar", directory / "upper.tar")


@pytest.fixture(autouse=True)
def own_logins(box):
    box.env["XDG_RUNTIME_DIR"] = box.mkdir(box.root / "xdg")


def check_pull(box, name):
    pulled = box.json("image", "pull", name, status=0)
    files = {path.name: path.read_text() for path in box.data.glob(".box/images*/layers/*/tree/*")}
    assert files == {"lower": "lower" * 100_000, "upper": "upper" * 100_000}
    return pulled


@pytest.mark.parametrize("flag", ["--format=oci", "--format=v2s2", "--dest-compress-format=zstd"])
def test_each_format_over_plain_http(box, image, tmp_path, flag):
    with serving(tmp_path) as host:
        push(image, f"{host}/app:1", flag, f"--digestfile={tmp_path}/digest")
        digest = (tmp_path / "digest").read_text()
        assert check_pull(box, f"{host}/app:1")["digest"] == digest
        assert check_pull(box, f"{host}/app@{digest}")["digest"] == digest
        assert box.json("image", "pull", f"{host}/app:2", status=1)["code"] == "not_found"


@pytest.mark.users("user")
@pytest.mark.parametrize("form", ["oci", "v2s2"])
def test_an_index(box, image, tmp_path, form):
    layout = tmp_path / "layout"
    run("cp", "-r", image.split(":")[1], layout)
    run("umoci", "config", "--image", f"{layout}:latest", "--tag=foreign", "--architecture=s390x")
    manifests = json.loads((layout / "index.json").read_text())["manifests"]
    for manifest in manifests:
        is_foreign = "foreign" in manifest.pop("annotations").values()
        manifest["platform"] = {"os": "linux", "architecture": "s390x" if is_foreign else ARCHITECTURE}
    both = index(*reversed(manifests))
    entry = descriptor("index.v1+json", both)
    (layout / "blobs" / entry["digest"].replace(":", "/")).write_bytes(both)
    (layout / "index.json").write_bytes(index(entry))
    with serving(tmp_path) as host:
        push(f"oci:{layout}", f"{host}/app", "--all", f"--format={form}", f"--digestfile={tmp_path}/digest")
        native = check_pull(box, f"{host}/app")
        foreign = box.json("image", "pull", f"{host}/app", "--platform", "linux/s390x", status=0)
    assert native["digest"] == foreign["digest"] == (tmp_path / "digest").read_text()
    assert native["id"] != foreign["id"]


@pytest.mark.parametrize("auth", [basic_auth, token_auth])
def test_a_login_over_tls(box, image, tmp_path, auth):
    tls = certify(tmp_path, "registry", "IP:127.0.0.1")
    with auth(tmp_path, tls) as settings, serving(tmp_path, tls, settings) as host:
        name = f"{host}/team/app"
        push(image, name, AS_USER)
        assert "certificate" in box.json("image", "pull", name, status=1)["error"]
        box.write(box.root / "config/containers/certs.d" / host / "ca.crt", tls[0].read_text())
        assert "without a login" in box.json("image", "pull", name, status=1)["error"]
        box.write(box.home / ".docker/config.json", json.dumps({"auths": {host: {"auth": encode(USER, "wrong")}}}))
        assert "refuses the stored login" in box.json("image", "pull", name, status=1)["error"]
        box.out("login", "--tls-verify=false", "-u", USER, "-p", PASSWORD, host, program="/usr/bin/skopeo")
        check_pull(box, name)


@pytest.mark.users("user")
def test_a_short_name_from_a_mirror_that_gives_anyone_a_token(box, image, tmp_path):
    tls = certify(box.root, "registry", "IP:127.0.0.1")
    with token_auth(tmp_path, tls) as settings, serving(tmp_path, tls, settings) as host:
        push(image, f"{host}/public/library/python:3.12", AS_USER)
        box.env |= {"SSL_CERT_FILE": tls[0], "BOX__IMAGES__MIRRORS": f"{host}/public"}
        assert check_pull(box, "python:3.12")["name"] == "docker.io/library/python:3.12"
