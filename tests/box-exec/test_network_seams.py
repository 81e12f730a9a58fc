"""The ways into the gateway, side by side, and everyday tools with the network that they get by default."""

import itertools
import os
import signal

import pytest
from interop import package_index

from harness import BACKENDS, ENCLOSURES, proc_file, wait_until
from keyed_site import FETCH, FLAGS, VALUE, Site, api_fixture  # noqa: F401
from world import MACHINE, MACHINE_PUBLIC, METADATA, PRIVATE, PRIVATE6, PUBLIC

PUBLIC_NETWORK = ["--network", "public"]
WAYS = {
    "http": "",
    "connect": "--proxytunnel",
    "socks5": "-x socks5h://127.0.0.1:3128",
    "tcp": "--noproxy '*'",
}


@pytest.mark.backends(*ENCLOSURES)
@pytest.mark.parametrize("has_proxy", [False, True])
def test_each_way_in_refuses_alike_and_reports_it(box, world, has_proxy):
    reached = []
    served = [*MACHINE, PRIVATE, PRIVATE6, METADATA]
    for address in served:
        world.serve(lambda *_: reached.append(1), address, 80)
    if has_proxy:
        box.env["all_proxy"] = f"http://{PRIVATE}:{world.serve(lambda *_: reached.append(1), PRIVATE)}"
    carried = [f"{prefix}{address}" for prefix in ("::ffff:", "64:ff9b::") for address in (PRIVATE, MACHINE_PUBLIC)]
    addresses = [*served, *carried, "2002:b09:2::1"]
    world.names |= {f"n{i}.test": [address] for i, address in enumerate(addresses)}
    hosts = [*(f"[{address}]" if ":" in address else address for address in addresses), *world.names]
    urls = " ".join(f"'http://{host}/'" for host in hosts)
    for way in WAYS.values():
        result = box.json("exec", *PUBLIC_NETWORK, "-c", f"curl -sSg --max-time 20 {way} {urls}")
        assert len(result["refused_hosts"]) == 20 and not reached, result
    logged = [(line["protocol"], line["outcome"]) for line in box.audited("network")]
    assert logged == [(protocol, "refused") for protocol, _ in itertools.product(WAYS, hosts)]


@pytest.mark.backends(*ENCLOSURES, *{"docker"}.intersection(BACKENDS))
def test_a_port_a_secret_and_diversion_work_together_and_end_with_the_gateway(box, world, api):
    box.write("page", "served")
    flags = ["-s", "s", *PUBLIC_NETWORK, *FLAGS, "--publish", "8000"]
    box.out("exec", *flags, "--detach", "web", "--", "python3", "-m", "http.server", "8000")
    script = f"until {FETCH} http://localhost:8000/page; do sleep .05; done; no_proxy=* {FETCH} https://api.test/"
    assert box.sh(script, "-s", "s").split() == ["served", "hello"] and api.seen == [VALUE]
    shown = box.session("s")
    keeper, place = shown["keeper_pid"], ("127.0.0.1", shown["ports"][0]["host_port"])
    with world.connect(*place) as link:
        link.sendall(b"GET /page HTTP/1.0\r\n\r\n")
        assert link.makefile("rb").read().endswith(b"served")
    children = map(int, proc_file(keeper, f"task/{keeper}/children").split())
    [gateway] = [pid for pid in children if proc_file(pid, "comm") == b"box-exec-tls\n"]
    os.kill(gateway, signal.SIGKILL)
    wait_until(lambda: not proc_file(keeper, "cmdline"))
    assert not box.running("python3 -m http.server 8000")
    assert not box.run("-Hltn", "sport", str(place[1]), program="/usr/bin/ss", check=True).stdout


class OpenSite(Site):
    """Serves its pages to anyone."""

    downloads = 0

    def handle(self, connection, peer, _):
        with self.context.wrap_socket(connection, server_side=True) as secured:
            package_index.Handler(secured, peer, self)


@pytest.mark.parametrize("unset", ["", "unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY;"])
def test_a_server_can_use_everyday_tools_with_no_flags(box, world, unset):
    site = OpenSite(box, world, "index.test", PUBLIC)
    url, refs = "https://index.test", b"0" * 40 + b"\trefs/heads/main\n"
    site.pages = package_index.wheel() | package_index.npm_package(url)
    site.pages["/info/refs?service=git-upload-pack"] = ("text/plain", refs)
    script = f"""exec >&2; set -e; cd; {unset} echo '{site.certificate.read_text()}' >ca
        curl -fsS --cacert ca -o /dev/null {url}/files/reader.tgz
        git -c http.sslCAInfo=ca ls-remote {url}
        python3 -m pip install -q --cert ca --target got --index-url {url}/simple {package_index.NAME}
        npm install --no-audit --cafile ca --registry {url} {package_index.NAME}
        ls got node_modules; exit 3"""
    told = box.run("mcp", "run", "--", "sh", "-c", script, stdin="\n").stderr
    assert "refs/heads/main" in told and "reader.py" in told and site.downloads == 3, told
