"""Debian's docker-registry on loopback, a token service for it, and images that umoci makes and skopeo pushes."""

import base64
import contextlib
import json
import re
import ssl
import subprocess
import time
from urllib.parse import parse_qs, urlsplit

from engine import unpacked
from harness import wait_until
from registry_standin import StandIn, encode

USER, PASSWORD = "ann", "open sesame"
PASSWORD_BCRYPT = "$2y$05$LPShRnXKBUiy8PS3YgCSCuFWvAhBjLEo7J1XLsmw7ixGiVRyd5cwa"


def program():
    """Installing the package would start a service, so it is only unpacked. The first call downloads it."""
    return unpacked("registry") / "usr/bin/docker-registry"


def run(*argv, **options):
    result = subprocess.run([str(word) for word in argv], capture_output=True, check=False, **options)
    assert result.returncode == 0, result
    return result.stdout


def make_image(layout, *tars):
    """An OCI layout whose image `latest` has these layers. Returns skopeo's name for it."""
    run("umoci", "init", "--layout", layout)
    run("umoci", "new", "--image", f"{layout}:latest")
    for tar in tars:
        run("umoci", "raw", "add-layer", "--image", f"{layout}:latest", tar)
    return f"oci:{layout}:latest"


def push(source, name, *flags):
    run("skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false", *flags, source, f"docker://{name}")


@contextlib.contextmanager
def serving(directory, tls=None, auth=None):
    """Yields its HOST:PORT. `tls` is a certificate and a key, and `auth` that part of its settings."""
    http = {"addr": "127.0.0.1:0"} | ({"tls": {"certificate": str(tls[0]), "key": str(tls[1])}} if tls else {})
    settings = {"version": "0.1", "storage": {"filesystem": {"rootdirectory": str(directory / "storage")}}}
    path, log = directory / "registry.yaml", directory / "registry.log"
    path.write_text(json.dumps(settings | {"http": http} | ({"auth": auth} if auth else {})))
    argv = ["setpriv", "--pdeathsig", "KILL", program(), "serve", path]
    with open(log, "w") as output, subprocess.Popen(argv, stdout=output, stderr=output) as process:

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r'listening on (127\.0\.0\.1:\d+)[,"]', log.read_text())

        try:
            yield wait_until(address, "the registry to listen")[1]
        finally:
            process.kill()


@contextlib.contextmanager
def basic_auth(directory, _tls):
    (directory / "htpasswd").write_text(f"{USER}:{PASSWORD_BCRYPT}\n")
    yield {"htpasswd": {"realm": "test", "path": str(directory / "htpasswd")}}


@contextlib.contextmanager
def token_auth(directory, tls):
    """USER may do anything, and anyone may pull what is under public/."""
    certificate, key = directory / "signer.crt", directory / "signer.key"
    files = ["-keyout", key, "-out", certificate]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=signer", *files)
    chain = [base64.b64encode(ssl.PEM_cert_to_DER_cert(certificate.read_text())).decode()]

    def part(content):
        return base64.urlsafe_b64encode(content).rstrip(b"=")

    def issue(handler):
        login, query = handler.headers["Authorization"], parse_qs(urlsplit(handler.path).query)
        if login not in (None, f"Basic {encode(USER, PASSWORD)}"):
            return handler.answer(401)
        access = [
            {"type": kind, "name": name, "actions": actions.split(",") if login else ["pull"]}
            for kind, name, actions in (scope.split(":") for scope in query.get("scope", []))
            if login or name.startswith("public/")
        ]
        claims = {"iss": "test", "aud": query["service"][0], "exp": int(time.time()) + 300, "access": access}
        signed = b".".join(part(json.dumps(value).encode()) for value in ({"alg": "RS256", "x5c": chain}, claims))
        token = signed + b"." + part(run("openssl", "dgst", "-sha256", "-sign", key, input=signed))
        return handler.answer(200, json.dumps({"token": token.decode()}).encode())

    with StandIn().on_loopback() as service:
        service.use_tls(*tls)
        service.intercept = issue
        realm = f"https://{service.host}/token"
        yield {"token": {"realm": realm, "service": "registry", "issuer": "test", "rootcertbundle": str(certificate)}}
