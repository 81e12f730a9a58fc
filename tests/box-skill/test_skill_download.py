"""Installing from HTTP and HTTPS servers on loopback. GitHub is a stand-in that answers as its documentation says."""

import base64
import hashlib
import http.server
import json
import os
import pty
import ssl
import subprocess
import tarfile
import threading
import time

import pytest

from harness import read_until
from skill_sources import files_in, installed, skill_md, tar_of, zip_of

pytestmark = pytest.mark.users("user")
ARCHIVE = zip_of({"one/SKILL.md": skill_md("one")})
TOKEN = "ghp_notARealToken"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers["Authorization"]))
        answers = self.server.routes.get(self.path, [(404, {}, b"Not Found")])
        status, headers, body = answers.pop(0) if len(answers) > 1 else answers[0]
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.server.posted.append((self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
        self.do_GET()

    def log_message(self, *_):
        pass


def ok(body):
    return [(200, {}, body)]


def redirect(location):
    return [(302, {"Location": location}, b"moved")]


@pytest.fixture
def serve(box):
    """Starts a server whose `routes` give each path its answers in turn, the last one for ever."""
    servers = []

    def start(routes, tls=False):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.routes, server.seen, server.posted = routes, [], []
        server.url = f"http{'s' * tls}://127.0.0.1:{server.server_port}"
        if tls:
            key, server.certificate = box.root / "key.pem", box.root / "certificate.pem"
            make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
            subprocess.run([*make.split(), "-keyout", key, "-out", server.certificate], check=True, capture_output=True)
            box.own(server.certificate)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(server.certificate, key)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def github(box, serve):
    """The API; publish() puts a ref on a second server, as GitHub does on codeload."""
    api = serve({})
    api.codeload = serve({})
    box.env |= {"GITHUB_API_URL": api.url, "GITHUB_TOKEN": TOKEN}

    def publish(ref, files):
        api.routes[f"/repos/o/r/tarball{ref}"] = redirect(f"{api.codeload.url}/legacy{ref}")
        api.codeload.routes[f"/legacy{ref}"] = ok(tar_of({f"o-r-1a2b3c4/{path}": files[path] for path in files}))

    api.publish = publish
    return api


def install(box, *args, status=0, **options):
    return box.json("skill", "install", *args, status=status, **options)


def test_redirects_and_passing_failures(box, serve):
    failures = [(503, {}, b"busy"), (429, {"Retry-After": 0}, b""), (200, {"Content-Length": 9999}, b"x" * 5000)]
    server = serve({"/a": redirect("/b.zip"), "/b.zip": failures + ok(ARCHIVE)})
    result = box.run("skill", "install", f"{server.url}/a", check=True)
    assert installed(box) == ["one"] and result.stderr == ""


@pytest.mark.parametrize(
    ("answers", "cause", "requests"),
    [
        ([(404, {}, b"")], "404", 1),
        ([(503, {"Retry-After": 0}, b"")], "503", 4),
        ([(429, {"Retry-After": 120}, b"")], "2 min", 1),
        (ok(b"<html>Sign in</html>"), "HTML page", 1),
        ([(200, {"Content-Length": 2 << 30}, b"")], "limit of 1024 MiB", 1),
        (redirect("/a"), "redirects", 11),
        (redirect("file:///nonexistent"), "only http and https", 1),
    ],
)
def test_failures_name_their_cause(box, serve, answers, cause, requests):
    server = serve({"/a": answers})
    assert cause in install(box, f"{server.url}/a", status=1)["error"]
    assert len(server.seen) == requests and files_in(box.data / "skills") == []


def test_https(box, serve):
    plain = serve({"/a": ok(ARCHIVE)})
    server = serve({"/a": ok(ARCHIVE), "/down": redirect(f"{plain.url}/a")}, tls=True)
    trust = {"SSL_CERT_FILE": server.certificate}
    assert "certificate" in install(box, f"{server.url}/a", status=1)["error"]
    assert "away from https" in install(box, f"{server.url}/down", status=1, env=trust)["error"]
    install(box, f"{server.url}/a", env=trust)
    assert installed(box) == ["one"] and plain.seen == []


def test_proxy_variables(box, serve):
    server = serve({"/a": ok(ARCHIVE)})
    proxy = serve({f"{server.url}/a": ok(ARCHIVE)})
    install(box, f"{server.url}/a", env={"http_proxy": proxy.url})
    assert (len(proxy.seen), len(server.seen)) == (1, 0)
    box.out("skill", "update", env={"http_proxy": proxy.url, "no_proxy": "127.0.0.1"})
    assert (len(proxy.seen), len(server.seen)) == (1, 1)


def test_progress_on_a_terminal(box, serve):
    server = serve({"/a": ok(ARCHIVE)})
    master, terminal = pty.openpty()
    with os.fdopen(master, "rb") as screen, os.fdopen(terminal, "wb") as stderr:
        box.out("skill", "install", f"{server.url}/a", stderr=stderr)
        assert b"Downloading" in read_until(screen, b"%)")


def test_a_password_is_used_but_not_kept(box, serve):
    server = serve({"/a": ok(ARCHIVE)})
    url = server.url.replace("//", "//me:hunter2@")
    assert "hunter2" not in str(install(box, f"{url}/missing", status=1))
    install(box, f"{url}/a")
    assert server.seen[-1][1].startswith("Basic ")
    assert "hunter2" not in next(box.data.glob("skills/.box/records/*")).read_text()


FORMS = {
    "o/r": ["a", "b"],
    "o/r/skills/a": ["a"],
    "o/r@v1": ["tagged"],
    "o/r/skills/c@feature/x": ["c"],
    "github.com/o/r": ["a", "b"],
    "git@github.com:o/r.git": ["a", "b"],
    "https://github.com/o/r.git": ["a", "b"],
    "https://www.github.com/o/r/?tab=readme-ov-file#top": ["a", "b"],
    "https://github.com/o/r/tree/main/skills/b/": ["b"],
    "https://github.com/o/r/tree/feature/x": ["c", "d"],
    "https://github.com/o/r/tree/feature/x/skills/d%20d": ["d"],
    "https://github.com/o/r/blob/main/skills/a/SKILL.md?plain=1": ["a"],
    "https://github.com/o/r/archive/refs/tags/v1.zip": ["tagged"],
    "https://github.com/o/r/archive/v1.tar.gz": ["tagged"],
    "https://github.com/o/r/releases/tag/v1": ["tagged"],
}


def test_the_forms_of_a_github_source(box, github, serve):
    # A form that was taken for a plain URL ends at this proxy.
    box.env |= {"https_proxy": serve({}).url}
    for ref in "", "/main":
        github.publish(ref, {"skills/a/SKILL.md": skill_md("a"), "skills/b/SKILL.md": skill_md("b")})
    for ref in "/v1", "/refs/tags/v1":
        github.publish(ref, {"SKILL.md": skill_md("tagged")})
    github.publish("/feature/x", {"skills/c/SKILL.md": skill_md("c"), "skills/d d/SKILL.md": skill_md("d")})
    for form, names in FORMS.items():
        assert [skill["name"] for skill in install(box, form, "--dry-run")["skills"]] == names, form
    for path in "nope", "../..":
        assert "no directory" in install(box, f"o/r/{path}", status=1)["error"]


def test_the_token_goes_to_the_api_alone_and_update_downloads_once(box, github):
    files = {"a/SKILL.md": skill_md("a"), "b/SKILL.md": skill_md("b")}
    github.publish("/feature/x", files)
    install(box, "https://github.com/o/r/tree/feature/x", env={"https_proxy": github.url})
    github.publish("/feature/x", files | {"b/new": "x"})
    github.seen.clear()
    assert box.out("skill", "update") == "a: up to date\nb: updated\n  added     new\n"
    assert github.seen == [("/repos/o/r/tarball/feature/x", f"Bearer {TOKEN}")]
    install(box, f"{github.codeload.url}/legacy/feature/x", "--force")
    assert {authorization for _, authorization in github.codeload.seen} == {None}
    assert not any(TOKEN in path.read_text() for path in box.data.glob("skills/.box/records/*"))


def test_githubs_refusals_are_explained(box, github):
    assert "private" in install(box, "o/r", status=1)["hint"]
    limit = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 600}
    github.routes["/repos/o/r/tarball"] = [(403, limit, b"{}")]
    failure = install(box, "o/r", status=1, env={"GITHUB_TOKEN": None})
    assert failure["code"] == "rate_limited" and "10 min" in failure["error"] and "GITHUB_TOKEN" in failure["hint"]


def test_a_mistyped_path_is_not_looked_up(box, github):
    box.mkdir(box.home / "skills")
    for path in "skills/typo", "./o/r", "downloads/one.zip":
        assert install(box, path, status=1)["code"] == "not_found"
    assert github.seen == []


def test_submodules_are_not_left_out_in_silence(box, github):
    modules = "".join(f'[submodule "{path}"]\n\tpath = {path}\n' for path in ("one/lib", "three", "gone"))
    skills = {f"{name}/SKILL.md": skill_md(name) for name in ("one", "two")}
    empty = {"type": tarfile.DIRTYPE}
    github.publish("", skills | {".gitmodules": modules, "one/lib": empty, "three": empty})
    assert "one needs the submodule one/lib" in install(box, "o/r", status=1)["error"] and installed(box) == []
    assert "o/r/three is a submodule" in install(box, "o/r/three", status=1)["error"]
    assert install(box, "o/r/two")["problems"] == []


# Git LFS

MODEL = b"\0weights" * 500
OBJECT = {"oid": hashlib.sha256(MODEL).hexdigest(), "size": len(MODEL)}
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {size}\n".format(**OBJECT)
WITH_POINTER = {"one/SKILL.md": skill_md("one"), "one/data/model.bin": POINTER}


@pytest.fixture
def lfs(box, github, serve):
    """Git's side of GitHub; answer() sets what the batch API says of the object, which `storage` has."""
    server = serve({})
    server.storage = serve({"/object": redirect("/moved"), "/moved": ok(MODEL)})
    server.answer = lambda **fields: server.routes.update(
        {"/o/r.git/info/lfs/objects/batch": ok(json.dumps({"objects": [OBJECT | fields]}).encode())}
    )
    server.answer(actions={"download": {"href": f"{server.storage.url}/object", "header": {"Authorization": "Once 1"}}})
    box.env["GITHUB_SERVER_URL"] = server.url
    github.publish("", WITH_POINTER | {"two/SKILL.md": skill_md("two"), "logo.png": POINTER})
    return server


def test_lfs_files_of_the_chosen_skills_are_fetched(box, lfs):
    install(box, "o/r", "--only", "two")
    assert lfs.seen == []
    install(box, "o/r", "--only", "one")
    assert (box.data / "skills/one/data/model.bin").read_bytes() == MODEL
    [(headers, question)] = lfs.posted
    assert question == {"operation": "download", "transfers": ["basic"], "objects": [OBJECT]}
    assert headers["Accept"] == headers["Content-Type"] == "application/vnd.git-lfs+json"
    assert base64.b64decode(headers["Authorization"].removeprefix("Basic ")).endswith(f":{TOKEN}".encode())
    assert lfs.storage.seen == [("/object", "Once 1"), ("/moved", None)]
    assert box.json("skill", "verify", "one")["skills"][0]["status"] == "intact"
    assert box.json("skill", "update", "one")["skills"][0]["status"] == "up_to_date"


def test_an_lfs_file_that_cannot_be_had_installs_nothing(box, github, lfs):
    def cause():
        error = install(box, "o/r", status=1)["error"]
        assert "one/data/model.bin" in error and installed(box) == []
        return error

    lfs.storage.routes["/moved"] = ok(MODEL[::-1])
    assert "SHA-256" in cause()
    lfs.answer(error={"code": 404, "message": "Object does not exist"})
    assert "Object does not exist" in cause()
    lfs.answer(actions={"download": {"href": lfs.storage.url, "header": {"A": "b\r\nC: d"}}})
    assert "line break" in cause()
    lfs.routes.clear()
    assert "HTTP 404" in cause()
    github.publish("", WITH_POINTER | {"one/data/model.bin": POINTER.replace("size 4000", f"size {3 << 30}")})
    assert "limit of 2048 MiB" in cause()


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_lfs_pointer_from_elsewhere_is_refused(box, line_end):
    archive = box.write("one.zip", zip_of(WITH_POINTER | {"one/data/model.bin": POINTER.replace("\n", line_end)}))
    assert "one/data/model.bin is only a Git LFS pointer" in install(box, archive, status=1)["error"]
    install(box, box.write("one.zip", zip_of(WITH_POINTER | {"one/data/model.bin": POINTER + "is an example.\n"})))


def test_a_pointer_that_was_installed_earlier_is_not_intact_and_an_update_mends_it(box, lfs):
    install(box, "o/r", "--only", "one")
    [record] = (box.data / "skills/.box/records").iterdir()
    record.write_text(record.read_text().replace(OBJECT["oid"], hashlib.sha256(POINTER.encode()).hexdigest()))
    (box.data / "skills/one/data/model.bin").write_text(POINTER)
    [outcome] = box.json("skill", "verify", status=1)["skills"]
    assert outcome["status"] == "failed" and "Git LFS pointer" in outcome["error"]
    assert box.json("skill", "update")["skills"][0]["status"] == "updated"
    assert (box.data / "skills/one/data/model.bin").read_bytes() == MODEL
