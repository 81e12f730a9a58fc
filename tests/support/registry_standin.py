"""A registry for what a real one will not do on request: cuts, 429, wrong digests, and redirects to strangers."""

import base64
import contextlib
import http.server
import socket
import ssl
import subprocess
import threading
from collections import namedtuple

from images import ARCHITECTURE, Image, digest, file, layer

Request = namedtuple("Request", "path headers body")


def encode(user, password):
    return base64.b64encode(f"{user}:{password}".encode()).decode()


def certify(directory, name, *alternatives):
    """Makes NAME.crt, which is its own authority, and NAME.key. Returns their paths."""
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    make = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}".split()
    names = ["-addext", f"subjectAltName={','.join(alternatives)}"] if alternatives else []
    subprocess.run([*make, *names, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    certificate.chmod(0o644)
    return certificate, key


class StandIn:
    """Serves its images under any repository. `intercept(handler)` may answer first, and then returns true."""

    def __init__(self):
        self.content, self.requests, self.context = {}, [], None
        self.intercept = lambda _: False

    @contextlib.contextmanager
    def on_loopback(self, port=0):
        with http.server.ThreadingHTTPServer(("127.0.0.1", port), self.handle) as server:
            self.host = f"127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()

    def use_tls(self, certificate, key):
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(certificate, key)

    def handle(self, connection, peer, _):
        with contextlib.suppress(OSError):
            if self.context:
                with self.context.wrap_socket(connection, server_side=True) as secured:
                    Handler(secured, peer, self)
            elif connection.recv(1, socket.MSG_PEEK) != b"\x16":
                Handler(connection, peer, self)

    def put(self, content, tag=None):
        self.content[tag] = self.content[digest(content)] = content
        return digest(content)

    def image(self, *files, tag="latest", architecture=ARCHITECTURE):
        """Each of `files` is the content of a layer's one file. Returns its descriptor and its layers' digests."""
        image = Image([layer(file("file", content)) for content in files], architecture=architecture)
        self.put(image.manifest, tag)
        self.put(image.config)
        layers = [self.put(blob) for blob in image.compressed]
        return image.descriptor(platform={"os": "linux", "architecture": architecture}), layers

    def asked_for(self, end):
        return [request for request in self.requests if request.path.split("?")[0].endswith(end)]


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, status, content=b"", *headers, only=None):
        """With `only`, the connection ends after that many bytes of the content."""
        self.send_response(status)
        for header in (f"Content-Length: {len(content)}", *headers):
            self.send_header(*header.split(": ", 1))
        self.end_headers()
        self.wfile.write(content[:only])
        self.close_connection = only is not None
        return True

    def serve(self, only=None, ranges=True):
        content = self.server.content.get(self.path.split("?")[0].rpartition("/")[2])
        if content is None:
            return self.answer(404, b'{"errors": [{"message": "manifest unknown"}]}')
        if not (ranges and self.headers["Range"]):
            return self.answer(200, content, only=only)
        start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        part = f"Content-Range: bytes {start}-{len(content) - 1}/{len(content)}"
        return self.answer(206, content[start:], part, only=only)

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        self.server.requests.append(Request(self.path, self.headers, self.body))
        if not self.server.intercept(self):
            self.serve()

    do_POST = do_CONNECT = do_GET

    def log_message(self, *_):
        pass
