"""box image pull, against a stand-in. tests/interop/test_registry.py has a real registry."""

import json
import os
import pty
import random
import ssl
import threading
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import PATIENCE, read_until, wait_until
from images import index
from registry_standin import StandIn, certify, encode
from world import OTHER_PUBLIC, PUBLIC

pytestmark = pytest.mark.users("user")
both_users = pytest.mark.users("root", "user")

LARGE = random.Random(1).randbytes(300_000)
PASSWORD = "pass:word?>~"
LOGIN = encode("ann", PASSWORD)


@pytest.fixture
def registry(box):
    box.env["XDG_RUNTIME_DIR"] = box.root / "xdg"  # or Podman's logins would be sought in /run
    with StandIn().on_loopback() as server:
        server.name = f"{server.host}/team/app"
        yield server


@pytest.fixture
def other():
    with StandIn().on_loopback() as server:
        yield server


def pull(box, name, *flags, **options):
    return box.json("image", "pull", name, *flags, status=0, **options)


def refusal(box, name, *flags, **options):
    failure = box.json("image", "pull", name, *flags, status=1, **options)
    assert box.json("image", "list")["images"] == []
    assert PASSWORD not in str(failure) and LOGIN not in str(failure)
    return failure


def stored(box):
    """The content of each layer's file."""
    return sorted(path.read_bytes() for path in box.data.glob(".box/images*/layers/*/tree/file"))


def partial(box):
    return [path.stat().st_size for path in box.data.glob(".box/images*/downloads/*")]


def log_in(box, host, path=".docker/config.json"):
    box.write(box.home / path, json.dumps({"auths": {host: {"auth": LOGIN}}}))


def want_password(handler):
    return handler.headers["Authorization"] != f"Basic {LOGIN}" and handler.answer(
        401, b"", 'WWW-Authenticate: Basic realm="r"'
    )


def want_token(realm, is_good=lambda token: token == "Bearer good"):
    def intercept(handler):
        if handler.path.startswith("/token"):
            return handler.answer(200, b'{"access_token": "good"}')
        challenges = [f'WWW-Authenticate: Bearer realm="{realm}",service="s"', 'WWW-Authenticate: Basic realm="r"']
        return not is_good(handler.headers["Authorization"]) and handler.answer(401, b"", *challenges)

    return intercept


# Names and platforms


@both_users
def test_only_missing_layers_are_fetched(box, registry):
    first, [base, _] = registry.image(b"base", b"one")
    registry.image(b"base", b"two", b"two", tag="2")
    assert box.out("image", "pull", registry.name) == f"Pulled {registry.name}:latest ({first['digest']})\n"
    assert pull(box, f"{registry.name}:2")["name"] == f"{registry.name}:2"
    assert stored(box) == [b"base", b"one", b"two"]
    assert (len(registry.asked_for(base)), partial(box)) == (1, [])


def test_an_index_gives_the_platform_asked_for(box, registry):
    attestation = registry.image(b"attestation", architecture="unknown")[0]
    images = [attestation, registry.image(b"foreign", architecture="s390x")[0], registry.image(b"own")[0]]
    digest = registry.put(index(*images), "latest")
    assert "linux/s390x" in refusal(box, registry.name, "--platform", "linux/mips")["error"]
    assert pull(box, f"{registry.name}@{digest}")["digest"] == digest
    assert stored(box) == [b"own"]
    pull(box, registry.name, "--platform", "linux/s390x")
    assert stored(box) == [b"foreign", b"own"]


def test_what_cannot_be_pulled_is_named(box, registry):
    registry.image(b"foreign", architecture="s390x")
    assert "linux/s390x" in refusal(box, registry.name)["error"]
    missing = refusal(box, f"{registry.name}:2")
    assert missing["code"] == "not_found" and "app:2" in missing["error"] and "manifest unknown" in missing["error"]
    assert box.json("image", "pull", registry.name, "--platform", "arm64", status=2)["code"] == "usage"
    registry.content["huge"] = bytes(5 << 20)
    assert refusal(box, f"{registry.name}:huge")["code"] == "too_large"


@pytest.mark.parametrize("part", ["manifest", "config", "layer", "longer layer"])
def test_a_wrong_digest_is_refused(box, registry, part):
    image, [layer] = registry.image(LARGE)
    config = json.loads(registry.content["latest"])["config"]["digest"]
    digest = {"manifest": image["digest"], "config": config}.get(part, layer)
    registry.content[digest] = registry.content[digest][: -1 if part == "layer" else None] + b" "
    failure = refusal(box, f"{registry.name}@{image['digest']}")
    assert failure["code"] == "checksum_mismatch" and digest in failure["error"]
    assert (stored(box), partial(box)) == ([], [])


# Trouble on the way


def test_layers_come_in_parallel(box, registry):
    _, layers = registry.image(b"1", b"2", b"3")
    together = threading.Barrier(3, timeout=PATIENCE)
    registry.intercept = lambda handler: handler.path.endswith(tuple(layers)) and together.wait() < 0
    pull(box, registry.name)
    assert not together.broken


@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_download_goes_on(box, registry, ranges):
    _, [layer] = registry.image(LARGE)
    cuts = [110_000, 110_000]
    registry.intercept = lambda handler: handler.path.endswith(layer) and cuts and handler.serve(cuts.pop(), ranges)
    pull(box, registry.name)
    asked = [request.headers["Range"] for request in registry.asked_for(layer)]
    assert asked == [None, "bytes=110000-", "bytes=220000-" if ranges else "bytes=110000-"]
    assert stored(box) == [LARGE]


def test_a_rate_limit_is_waited_for_unless_it_is_long(box, registry):
    registry.image(b"1")
    registry.intercept = lambda handler: handler.answer(429, b"", "Retry-After: 3600")
    failure = refusal(box, registry.name)
    assert (failure["code"], len(registry.requests)) == ("rate_limited", 1) and "61 min" in failure["hint"]
    answers, began = [(503,), (429, b"", "Retry-After: 1")], time.monotonic()
    registry.intercept = lambda handler: answers and handler.answer(*answers.pop())
    pull(box, registry.name)
    assert time.monotonic() - began >= 1.5


def hold_back(registry, layer):
    """Sends the layer's start, and no more until the event that this returns is set."""
    go_on = threading.Event()

    def intercept(handler):
        if go_on.is_set() or not handler.path.endswith(layer):
            return False
        handler.serve(only=100_000)
        go_on.wait(PATIENCE)
        return handler.wfile.write(registry.content[layer][100_000:])

    registry.intercept = intercept
    return go_on


@pytest.mark.parametrize("damaged", [False, True])
def test_the_next_pull_finishes_a_killed_one(box, registry, damaged):
    _, [layer] = registry.image(LARGE)
    go_on = hold_back(registry, layer)
    process = box.spawn("image", "pull", registry.name, "--progress")
    read_until(process.stderr, f"pulling {registry.name}: 0.1 of 0.3 MB\n".encode())
    wait_until(lambda: partial(box) == [100_000])  # the line rounds up from half of that
    process.kill()
    process.wait()
    go_on.set()
    assert (box.json("image", "list")["images"], partial(box)) == ([], [100_000])
    if damaged:
        next(box.data.glob(".box/images*/downloads/*")).write_bytes(bytes(100_000))
    pull(box, registry.name)
    asked = [request.headers["Range"] for request in registry.asked_for(layer)]
    assert asked == [None, "bytes=100000-", *[None] * damaged]
    assert (stored(box), partial(box)) == ([LARGE], [])


@both_users
def test_ten_pulls_at_once_fetch_a_layer_once(box, registry):
    _, layers = registry.image(LARGE, b"2", b"3")
    go_on = hold_back(registry, layers[0])
    pulls = [box.spawn("image", "pull", registry.name, "--progress") for _ in range(10)]
    for process in pulls:
        read_until(process.stderr, b"pulling")
    go_on.set()
    assert [process.wait(PATIENCE) for process in pulls] == [0] * 10
    assert [len(registry.asked_for(layer)) for layer in layers] == [1, 1, 1]
    assert (stored(box), partial(box)) == (sorted([LARGE, b"2", b"3"]), [])


def test_one_failed_layer_ends_the_others(box, registry):
    _, [slow, missing] = registry.image(LARGE, b"2")
    del registry.content[missing]
    go_on = hold_back(registry, slow)
    assert refusal(box, registry.name, timeout=PATIENCE / 2)["code"] == "not_found"
    go_on.set()


def test_a_terminal_gets_a_bar(box, registry):
    _, [layer] = registry.image(LARGE)
    go_on = hold_back(registry, layer)
    ours, theirs = pty.openpty()
    with open(ours, "rb", 0) as terminal, open(theirs, "wb", 0) as stderr:
        process = box.spawn("image", "pull", registry.name, stderr=stderr)
        read_until(terminal, b"[######              ] 0.1 of 0.3 MB")
        go_on.set()
        assert process.wait(PATIENCE) == 0


# Logins


@pytest.mark.parametrize(
    ("path", "variable", "value"),
    [
        (".docker/config.json", None, None),
        ("own/config.json", "DOCKER_CONFIG", "own"),
        ("own.json", "REGISTRY_AUTH_FILE", "own.json"),
        ("run/containers/auth.json", "XDG_RUNTIME_DIR", "run"),
        ("../config/containers/auth.json", None, None),
    ],
)
def test_logins_are_found_where_docker_and_podman_keep_them(box, registry, path, variable, value):
    registry.image(b"1")
    registry.intercept = want_password
    env = {variable: box.home / value} if variable else {}
    failure = refusal(box, registry.name, env=env)
    assert failure["code"] == "permission_denied" and f"docker login {registry.host}" in failure["hint"]
    log_in(box, f"https://{registry.host}/v1/", os.path.normpath(box.home / path))
    pull(box, registry.name, env=env)


def test_the_closest_namespace_has_the_login(box, registry):
    registry.image(b"1")
    registry.intercept = want_password
    auths = {f"{registry.host}{key}": {"auth": encode("bob", "x")} for key in ("", "/team/ap", "0")}
    path = box.write(box.home / ".docker/config.json", json.dumps({"auths": auths}))
    assert "refuses the stored login" in refusal(box, registry.name)["error"]
    auths[f"{registry.host}/team"] = {"auth": LOGIN}
    path.write_text("\ufeff" + json.dumps({"auths": auths}) + "\r\n")
    pull(box, registry.name)


@pytest.mark.parametrize("user", ["ann", "<token>"])
def test_a_credential_helper_is_asked(box, registry, user):
    registry.image(b"1")
    registry.intercept = want_token(f"http://{registry.host}/token")
    answer = json.dumps({"Username": user, "Secret": PASSWORD})
    script = f"#!/bin/sh\n[ \"$1 $(cat)\" = 'get {registry.host}' ] && echo '{answer}'\n"
    helper = box.write(box.home / "bin/docker-credential-own", script, 0o755)
    settings = {"credsStore": "absent", "credHelpers": {registry.host: "own"}}
    box.write(box.home / ".docker/config.json", json.dumps(settings))
    pull(box, registry.name, env={"PATH": f"{helper.parent}:{box.env['PATH']}"})
    [request] = registry.asked_for("/token")
    fields = parse_qs(request.body or urlsplit(request.path).query)
    assert (fields["scope"], fields["service"]) == (["repository:team/app:pull"], ["s"])
    sent = (request.headers["Authorization"], fields.get("refresh_token"))
    assert sent == ((f"Basic {LOGIN}", None) if user == "ann" else (None, [PASSWORD]))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('{"credsStore": "absent"}', "docker-credential-absent"),
        ('{"credsStore": "loud"}', "docker-credential-loud"),
        (f'{{"auths": "{PASSWORD}', "not valid JSON"),
    ],
)
def test_a_broken_source_of_logins_matters_only_for_a_private_image(box, registry, settings, cause):
    registry.image(b"1")
    script = f"#!/bin/sh\necho '{PASSWORD}' | tee /dev/stderr\nexit 1\n"
    box.env["PATH"] += f":{box.write(box.home / 'bin/docker-credential-loud', script, 0o755).parent}"
    box.write(box.home / ".docker/config.json", settings)
    registry.intercept = want_password
    result = box.run("image", "pull", registry.name)
    assert result.returncode == 1 and cause in result.stderr and PASSWORD not in result.stderr
    registry.intercept = want_token(f"http://{registry.host}/token")
    pull(box, registry.name)


def test_a_token_that_has_expired_is_replaced(box, registry):
    registry.image(b"1")
    verdicts = [False, True, True, False, True]  # the manifest twice, the config, and the layer twice
    registry.intercept = want_token(f"http://{registry.host}/token", lambda _: verdicts.pop(0))
    pull(box, registry.name)
    assert len(registry.asked_for("/token")) == 2


def test_the_host_that_a_redirect_leads_to_gets_no_login(box, registry, other):
    _, [layer] = registry.image(b"1")
    other.content = registry.content
    log_in(box, registry.host)
    elsewhere = f"Location: http://{other.host}/{layer}?signature=x"
    registry.intercept = lambda handler: (
        want_password(handler) or (handler.path.endswith(layer) and handler.answer(307, b"", elsewhere))
    )
    other.intercept = want_token(f"http://{other.host}/token")
    assert "signature" not in refusal(box, registry.name)["error"]
    other.intercept = lambda _: False
    pull(box, registry.name)
    assert [request.headers["Authorization"] for request in other.requests] == [None, None]


# Authorities, mirrors and proxies


def test_a_private_authority_and_a_clients_certificate(box, registry):
    registry.image(b"1")
    certificate, key = certify(box.root, "registry", "IP:127.0.0.1")
    registry.use_tls(certificate, key)
    assert "certs.d" in refusal(box, registry.name)["hint"]
    directory = box.root / "config/containers/certs.d" / registry.host
    client, client_key = certify(box.root, "client")
    for name, source in {"ca.crt": certificate, "client.cert": client, "client.key": client_key}.items():
        box.write(directory / name, source.read_text())
    registry.context.verify_mode = ssl.CERT_REQUIRED
    registry.context.load_verify_locations(client)
    pull(box, registry.name)


def test_a_clients_certificate_goes_to_the_token_service_and_not_where_a_redirect_leads(box, registry, other):
    _, [layer] = registry.image(b"1")
    certificate, key = certify(box.root, "registry", "IP:127.0.0.1")
    client, client_key = certify(box.root, "client")
    for name, source in {"ca.crt": certificate, "client.cert": client, "client.key": client_key}.items():
        box.write(box.root / "config/containers/certs.d" / registry.host / name, source.read_text())
    offered = []
    other.content = registry.content
    other.intercept = lambda handler: offered.append(handler.connection.getpeercert())
    with StandIn().on_loopback() as tokens:
        for server in (registry, tokens, other):
            server.use_tls(certificate, key)
            server.context.verify_mode = ssl.CERT_OPTIONAL if server is other else ssl.CERT_REQUIRED
            server.context.load_verify_locations(client)
        tokens.intercept = want_token(f"https://{tokens.host}/token")
        elsewhere = f"Location: https://{other.host}/{layer}"
        registry.intercept = lambda handler: (
            tokens.intercept(handler) or (handler.path.endswith(layer) and handler.answer(307, b"", elsewhere))
        )
        pull(box, registry.name)
    assert tokens.requests and offered == [None]


def test_a_mirror_that_fails_is_passed_over_and_gets_no_login(box, registry, other):
    registry.image(b"1")
    registry.intercept = other.intercept = want_password
    log_in(box, registry.host)
    box.config.write_text(f"box:\n  images:\n    mirrors: ['{registry.host}=http://{other.host}/cache/']\n")
    result = box.run("image", "pull", registry.name, check=True)
    assert f"passing over the mirror {other.host}" in result.stderr
    asked = [(request.path, request.headers["Authorization"]) for request in other.requests]
    assert asked == [("/v2/cache/team/app/manifests/latest", None)]


@pytest.fixture
def hub(box, world):
    """Has Docker Hub's name, in the made-up internet."""
    box.env["XDG_RUNTIME_DIR"] = box.root / "xdg"
    server = StandIn()
    certificate, key = certify(box.root, "hub", "DNS:registry-1.docker.io", "DNS:mirror.test")
    server.use_tls(certificate, key)
    server.image(b"python", tag="3.12")
    box.env["SSL_CERT_FILE"] = certificate
    world.serve(server.handle, PUBLIC, 443)
    return server


def test_a_short_name_is_docker_hubs(box, world, hub):
    world.names["registry-1.docker.io"] = [PUBLIC]
    hub.intercept = want_token("https://registry-1.docker.io/token")
    log_in(box, "https://index.docker.io/v1/")
    assert pull(box, "python:3.12")["name"] == "docker.io/library/python:3.12"
    assert hub.requests[0].path == "/v2/library/python/manifests/3.12"
    assert hub.asked_for("/token")[0].headers["Authorization"] == f"Basic {LOGIN}"


def test_a_mirror_of_docker_hub(box, world, hub):
    world.names["mirror.test"] = [PUBLIC]
    assert refusal(box, "python:3.12", env={"BOX__IMAGES__MIRRORS": "mirror"})["code"] == "bad_config"
    image = pull(box, "python:3.12", env={"BOX__IMAGES__MIRRORS": "quay.test=none.test,https://mirror.test"})
    assert image["name"] == "docker.io/library/python:3.12"
    assert set(world.queries) == {"mirror.test"}


@pytest.mark.parametrize("address", [OTHER_PUBLIC, "127.0.0.1"])
def test_a_remote_registry_cannot_lead_to_plain_http(box, world, hub, address):
    world.names["registry-1.docker.io"] = [PUBLIC]
    log_in(box, "docker.io")
    plain = StandIn()
    url = f"http://{address}:{world.serve(plain.handle, address)}/token"
    for hub.intercept in (want_token(url), lambda handler: handler.answer(302, b"", f"Location: {url}")):
        assert "away from https" in refusal(box, "python:3.12")["error"]
    assert plain.requests == []


def test_the_hosts_proxy_is_used_but_not_for_loopback(box, world, hub):
    proxy, local = StandIn(), StandIn()
    local.image(b"local")

    def tunnel(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        hub.handle(handler.connection, handler.client_address, None)
        handler.close_connection = True
        return True

    proxy.intercept = tunnel
    box.env["HTTPS_PROXY"] = box.env["http_proxy"] = f"http://{OTHER_PUBLIC}:{world.serve(proxy.handle, OTHER_PUBLIC)}"
    pull(box, "python:3.12")
    pull(box, f"localhost:{world.serve(local.handle, '127.0.0.1')}/app")
    assert {request.path for request in proxy.requests} == {"registry-1.docker.io:443"}
    assert stored(box) == [b"local", b"python"]
