"""What `box mcp serve` offers of a hosted server besides its tools, and under which names."""

import json
import re
import time

import pytest
from test_mcp_serve import Http, Stdio, add_server, cancellation, message, serve  # noqa: F401

import mcp_server
import offering_server
from harness import wait_until
from mcp_server import LEGACY, MODERN
from offering_server import AWKWARD, WEB

# ruff: noqa: F811
pytestmark = pytest.mark.users("user")
TYPED = {"argument": {"name": "who", "value": "a"}, "context": {"arguments": {"earlier": "1"}}}


def add(box, name, *flags, era="legacy", declares=True):
    box.write(box.root / "server/mcp_server.py", mcp_server.SOURCE)
    script = box.write(box.root / "server/offering_server.py", offering_server.SOURCE)
    flags = [*flags, "-e", f"OWNER={name if declares else ''}", "--mount", script.parent]
    box.out("mcp", "add", name, *flags, "--", "/usr/bin/python3", script, "--era", era)
    box.out("mcp", "start", name)


def text_of(result):
    return result["content"][0]["text"]


def read(client, uri):
    (contents,) = client.result("resources/read", uri=uri)["contents"]
    assert contents["uri"] == uri
    return contents["text"]


@pytest.mark.parametrize("transport, version", [(Stdio, LEGACY), (Http, MODERN)])
def test_two_servers_with_the_same_resources_and_prompts(box, serve, transport, version):
    add(box, "new", era="modern")
    add(box, "old")
    client = serve(transport, version=version)
    listed = client.result("resources/list")["resources"]
    assert [item["uri"] for item in listed] == [
        f"box://{name}/{uri}" for name in ("new", "old") for uri in ("note://one", f"own://{name}")
    ]
    assert all(item["name"] for item in listed)
    templates = [item["uriTemplate"] for item in client.result("resources/templates/list")["resourceTemplates"]]
    assert templates == ["skill://{name}/{+path}", "box://new/note://n/{id}", "box://old/note://n/{id}"]
    prompts = client.result("prompts/list")["prompts"]
    for name, (greet, spaced) in ("new", prompts[:2]), ("old", prompts[2:]):
        assert greet == {"name": f"{name}__greet", "arguments": [{"name": "who"}]}
        assert re.fullmatch(rf"{name}__a_b_\w{{10}}", spaced.pop("name")) and not spaced
        assert read(client, f"box://{name}/note://n/7") == f"{name} note://n/7"
        assert read(client, f"own://{name}") == f"{name} own://{name}"
        prompt = client.result("prompts/get", name=greet["name"], arguments={"who": "me"})
        assert prompt["description"] == f"{name} {{'who': 'me'}}"
        assert prompt["messages"][0]["content"]["uri"] == f"box://{name}/note://one"
        for kind, key, offered, own in (
            ("ref/prompt", "name", greet["name"], "greet"),
            ("ref/resource", "uri", f"box://{name}/note://n/{{id}}", "note://n/{id}"),
        ):
            completed = client.result("completion/complete", ref={"type": kind, key: offered}, **TYPED)
            assert completed["completion"]["values"] == [name, kind, own, "a", "earlier"]
    for uri in "box://new/note://gone", "box://old/note://gone", "box://none/a", "note://one", "note://n/7", "a://b":
        error = client.ask("resources/read", uri=uri)["error"]
        assert (error["code"], error["data"]) == (-32602 if version == MODERN else -32002, {"uri": uri})
        assert ("both new and old" in error["message"]) == uri.startswith("note:")
    assert client.code("prompts/get", name="greet") == client.code("completion/complete", ref={}) == -32602
    if transport is Http:
        assert client.refusal(message(MODERN, 1, "prompts/get", name="old__greet"), {"Mcp-Name": "a"}) == (400, -32020)


def test_links_can_be_read_and_handed_back(box, serve):
    add(box, "it")
    client = serve(Stdio)
    link, web, embedded = client.call("it__links")["content"]
    assert read(client, link["uri"]) == "it hidden://a?b#c"
    assert web["uri"] == WEB and read(client, WEB) == f"it {WEB}"
    assert embedded["resource"] == {"uri": "box://it/note://one", "text": "held"}
    assert text_of(client.call("it__echo", text=link["uri"])) == "hidden://a?b#c"
    prose = f'see {link["uri"]} or "{link["uri"]}"'
    assert text_of(client.call("it__echo", text=prose)) == prose


def test_a_server_is_not_asked_for_what_it_does_not_declare(box, serve):
    add(box, "it", declares=False)
    add_server(box, "plain")
    client = serve(Stdio)
    assert client.result("prompts/list")["prompts"] == client.result("resources/list")["resources"] == []
    assert not [method for method in json.loads(text_of(client.call("it__state")))["methods"] if "/list" in method]
    assert client.call("it__links")["content"][0]["uri"] == "hidden://a?b#c"
    for ref in {"type": "ref/prompt", "name": "plain__a"}, {"type": "ref/resource", "uri": "skill://{name}/{+path}"}:
        assert client.result("completion/complete", ref=ref, **TYPED) == {"completion": {"values": []}}


def test_instructions_are_quoted_and_go_with_their_server(box, serve):
    add(box, "it")
    box.out("mcp", "stop", "it")
    assert serve(Stdio).greeting["instructions"].endswith("says:\n> Use it.\n> \n> With care.")
    box.out("mcp", "add", "--force", "it", "--", "true")
    assert "says:" not in serve(Stdio).greeting["instructions"]


def test_a_task_is_awaited_or_cancelled(box, serve):
    add(box, "it")
    client = serve(Stdio)
    assert "execution" not in client.tools()["it__task"]
    assert text_of(client.call("it__task", id="quick")) == "quick is done"
    client.send(message(LEGACY, 1, "tools/call", name="it__task", arguments={"id": "endless"}))
    wait_until(lambda: json.loads(text_of(client.call("it__state")))["waiting"], "the task")
    client.send(cancellation(1))
    wait_until(lambda: "endless" in json.loads(text_of(client.call("it__state")))["cancelled"], "its end")


def test_a_task_needs_no_list_first(box, serve):
    add(box, "it")
    assert box.out("mcp", "call", "it", "task", '{"id": "one"}') == "one is done\n"
    client = serve(Stdio)
    assert text_of(client.call("it__task", id="two")) == "two is done"
    # Any other failure stands, and is not tried again.
    assert "tools/call" in box.json("mcp", "call", "it", "absent", status=1)["error"]
    assert text_of(client.call("it__a_b")) == "it a_b"


def test_a_kept_connection_outlives_a_stop_and_a_new_entry(box, serve):
    add(box, "it")
    client = serve(Stdio)
    for _ in range(2):
        assert [text_of(client.call("it__a_b")) for _ in range(3)] == ["it a_b"] * 3
        box.out("mcp", "stop", "it")
    time.sleep(2)  # Only a registry of this age is remembered.
    assert text_of(client.call("it__a_b")) == "it a_b"
    add(box, "it", "--force", declares=False)
    assert text_of(client.call("it__a_b")) == " a_b"


def test_names_are_acceptable_stable_and_unique(box, serve):
    servers = ["s" * 20, "s" * 63 + "1", "s" * 63 + "2"]
    for name in servers:
        add(box, name)
    names = [name for name in serve(Stdio).tools() if "__" in name]
    assert len(names) == 3 * 10 and all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
    assert names[4] == "s" * 20 + "__a_b"
    # Clients keep their permissions by name, so this must not change from one release to the next.
    assert names[0] == "s" * 20 + "__" + "x" * 31 + "_efa3abf0c6"
    unlisted = serve(Stdio)
    for server, offered in zip(servers, (names[:6], names[10:16], names[20:26]), strict=True):
        assert [text_of(unlisted.call(name)) for name in offered] == [f"{server} {tool}" for tool in AWKWARD]
    assert text_of(unlisted.call(f"{servers[0]}__a.b")) == f"{servers[0]} a.b"
    narrowed = serve(Stdio, "--tools", f"{names[10]},{servers[0]}__a.b")
    assert narrowed.code("tools/call", name=names[11]) == -32602
    assert list(narrowed.tools()) == [names[2], names[10]]


def test_add_narrows_a_server_for_every_caller(box, serve):
    add(box, "it", "--tools", "echo,a.b", "--tools", "misspelt")
    listed = box.run("mcp", "tools", "it")
    assert set(listed.stdout.split()) == {"a.b", "echo"} and 'no tool "misspelt"' in listed.stderr
    refused = box.run("mcp", "call", "it", "links")
    assert refused.returncode and "--tools" in refused.stderr
    client = serve(Stdio, "--tools", "it__*")
    assert len(client.tools()) == 2 and text_of(client.call("it__echo", text="a")) == "a"
    assert "--tools" in text_of(client.call("it__links"))
    assert read(client, "box://it/note://one") == "it note://one"


@pytest.mark.parametrize("flags", [["--tools", "it__echo"], ["--profile", "offline_readonly"], ["--servers", "other"]])
def test_a_withheld_server_gives_no_resources_or_prompts(box, serve, flags):
    add(box, "it")
    client = serve(Stdio, *flags)
    assert "Use it" not in client.greeting["instructions"]
    assert client.result("prompts/list")["prompts"] == client.result("resources/list")["resources"] == []
    assert client.code("resources/read", uri="box://it/note://one") == -32002
    assert client.code("resources/read", uri="own://it") == -32002
    assert client.code("prompts/get", name="it__greet") == -32602
    for ref in {"type": "ref/prompt", "name": "it__greet"}, {"type": "ref/resource", "uri": "box://it/note://n/{id}"}:
        assert client.code("completion/complete", ref=ref, **TYPED) == -32602
