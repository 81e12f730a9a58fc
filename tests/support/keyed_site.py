"""HTTPS servers in the made-up internet, with an authority of their own, that note the credentials they are sent."""

import base64
import http.server
import ssl
import subprocess

import pytest

from world import OTHER_PUBLIC, PUBLIC

VALUE = "sk-the-real-value-0123456789abcdef"
FLAGS = ["--secret", "KEY@api.test"]

# The docker tests' image has no curl.
FETCH = """python3 -c 'import os, sys, urllib.request as r
print(r.urlopen(r.Request(sys.argv[1], headers={"Authorization": "Bearer " + os.environ["KEY"]})).read().decode())'"""


class Site:
    """`seen` has each request's token or password. `pages` maps a path to its type and content."""

    def __init__(self, box, world, name, address):
        self.seen, self.pages = [], {}
        self.certificate, key = box.root / f"{name}.pem", box.root / f"{name}.key"
        make = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}".split()
        files = ["-addext", f"subjectAltName=DNS:{name}", "-keyout", key, "-out", self.certificate]
        subprocess.run([*make, *files], check=True, capture_output=True)
        self.certificate.chmod(0o644)
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(self.certificate, key)
        world.names[name] = [address]
        world.serve(self.handle, address, 443)

    def handle(self, connection, peer, _):
        with self.context.wrap_socket(connection, server_side=True) as secured:
            Handler(secured, peer, self)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        kind, content = self.server.pages.get(self.path.partition("?")[0], ("text/plain", b"hello"))
        if token:
            self.server.seen.append(base64.b64decode(token).decode().split(":")[1] if scheme == "Basic" else token)
        self.send_response(200 if token else 401)
        self.send_header("WWW-Authenticate", 'Basic realm="site"')
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture(name="api")
def api_fixture(box, world):
    """https://api.test, which box trusts. box has VALUE in $KEY."""
    site = Site(box, world, "api.test", PUBLIC)
    box.env |= {"KEY": VALUE, "SSL_CERT_FILE": str(site.certificate)}
    return site


@pytest.fixture(name="other")
def other_fixture(box, world):
    """https://other.test, which nobody trusts yet."""
    return Site(box, world, "other.test", OTHER_PUBLIC)


def add_to_system(box, site):
    """Makes the site's authority one of the system's, on the made-up machine alone."""
    system = "/etc/ssl/certs/ca-certificates.crt"
    with open(system) as real:
        bundle = box.write(box.root / "system.pem", real.read() + site.certificate.read_text())
    # An ordinary user has no right to mount there, so this is for root.
    box.run("--bind", bundle, system, program="/usr/bin/mount", check=True)
