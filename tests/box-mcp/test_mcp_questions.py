"""A hosted server's questions go to the client whose call raised them, within each era and across them."""

import json
import time

import pytest
from test_mcp_serve import HELLO, Http, Stdio, cancellation, events, message, serve  # noqa: F401

import mcp_asking_server
from harness import wait_until
from mcp_asking_server import NAME, ROOTS, SAMPLE, sample
from mcp_server import LEGACY, META, MODERN

# ruff: noqa: F811
pytestmark = pytest.mark.users("user")
ABLE = {"roots": {}, "sampling": {}, "elicitation": {"form": {}}}
ONE = [{"name": NAME}]


def add(box, era, *flags, options=()):
    script = box.write(box.root / "server/asking.py", mcp_asking_server.SOURCE)
    box.out("mcp", "add", "srv", *flags, "--mount", script.parent, "--", "/usr/bin/python3", script, era, *options)


def seen(box):
    return json.loads(box.out("mcp", "call", "srv", "seen"))


def answers_in(reply):
    return json.loads(reply["result"]["content"][0]["text"])


class Caller:
    """A client that has declared some capabilities, on either transport."""

    def __init__(self, client, capabilities=ABLE):
        self.client, self.capabilities, self.headers, self.stream = client, capabilities, {}, None
        self.web, self.modern = isinstance(client, Http), client.version == MODERN
        hello = HELLO | {"capabilities": capabilities}
        if self.web and not self.modern:
            session = client.post(message(LEGACY, 0, "initialize", **hello)).getheader("Mcp-Session-Id")
            self.headers = {"Mcp-Session-Id": session}
        elif not self.modern:
            client.result("initialize", **hello)

    def begin(self, method="tools/call", number=1, **params):
        if self.modern:
            params["_meta"] = {META + "clientCapabilities": self.capabilities}
        request = message(self.client.version, number, method, **params)
        if self.web:
            self.connection, self.stream = self.client.start(request, self.headers), None
        else:
            self.client.send(request)

    def call(self, tool="ask", number=1, **arguments):
        self.begin(number=number, name=f"srv__{tool}", arguments=arguments)

    def next(self):
        if self.web and not self.stream:
            response = self.connection.getresponse()
            whole = response.getheader("Content-Type") == "application/json"
            self.stream = iter([json.load(response)]) if whole else events(response)
        heard = next(self.stream) if self.web else self.client.next()
        return self.next() if heard.get("method", "").endswith("list_changed") else heard

    def respond(self, question, **outcome):
        response = {"jsonrpc": "2.0", "id": question["id"], **outcome}
        if self.web:
            assert self.client.post(response, self.headers).status == 202
        else:
            self.client.send(response)

    def converse(self, method, **params):
        """Answers each question with the question itself."""
        self.begin(method, **params)
        while True:
            heard = self.next()
            if "method" in heard:
                assert not self.modern
                # Over HTTP, a question that is not the call's may come so late that box withdraws it.
                if "id" in heard:
                    self.respond(heard, result={"method": heard["method"], "params": heard["params"]})
            elif (result := heard["result"]).get("resultType") == "input_required":
                assert self.modern and "ttlMs" not in result
                self.begin(
                    method, **params, inputResponses=result["inputRequests"], requestState=result["requestState"]
                )
            else:
                return result


@pytest.mark.parametrize("era", [LEGACY, MODERN])
def test_questions_cross_eras_and_transports(box, serve, era):
    add(box, era)
    first, second = {"name": NAME, "roots": ROOTS}, {"long": sample("汉" * 200_000)}
    for transport in (Stdio, Http):
        for version in (LEGACY, MODERN):
            caller = Caller(serve(transport, version=version))
            result = caller.converse("tools/call", name="srv__ask", arguments={"rounds": [first, second]})
            assert json.loads(result["content"][0]["text"]) == first | second
            result = caller.converse("prompts/get", name="srv__test_input_required_result_prompt")
            assert json.loads(result["messages"][0]["content"]["text"]) == {"user_context": NAME}
            result = caller.converse("resources/read", uri="box://srv/test://form")
            assert json.loads(result["contents"][0]["text"]) == {"user": NAME}


def test_the_first_calls_question_is_not_taken_for_one_of_the_servers_start(box, serve):
    add(box, LEGACY, options=["--slow-ping"])
    result = Caller(serve(Stdio)).converse("tools/call", name="srv__ask", arguments={"rounds": ONE})
    assert json.loads(result["content"][0]["text"]) == ONE[0]


def test_a_legacy_server_is_refused_what_a_client_cannot_or_will_not_answer(box, serve):
    add(box, LEGACY)
    caller = Caller(serve(Stdio), {"elicitation": {}, "roots": {}})
    link = {"method": "elicitation/create", "params": {"mode": "url", "url": "https://example.com/", "message": "Go"}}
    caller.call(rounds=[{"sample": SAMPLE, "link": link, "other": {"method": "tasks/list"}, "name": NAME}])
    # The roots that the server asked for as it started were not this call's question.
    question = caller.next()
    assert question["params"] == NAME["params"]
    caller.respond(question, error={"code": -1, "message": "The user declined"})
    codes = {key: answer["code"] for key, answer in answers_in(caller.next()).items()}
    assert codes == {"sample": -32601, "link": -32601, "other": -32601, "name": -1}
    assert seen(box)["claimed"] == {
        "roots": {"listChanged": True},
        "sampling": {},
        "elicitation": {"form": {}, "url": {}},
    }


def test_a_modern_server_knows_what_each_client_can_answer(box, serve):
    add(box, MODERN)
    caller = Caller(serve(Stdio), {"elicitation": {"url": {}}, "tasks": {}})
    caller.call("seen")
    assert answers_in(caller.next())["capabilities"] == {"elicitation": {"url": {}}}
    assert seen(box)["capabilities"] == {}
    caller.call(rounds=ONE)
    assert "has not declared" in caller.next()["result"]["content"][0]["text"]
    caller.call(rounds=[{"link": {"method": "elicitation/create", "params": {"mode": "url"}}}])
    question = caller.next()
    assert question["params"]["elicitationId"]
    caller.respond(question, error={"code": -1, "message": "not today"})
    result = caller.next()["result"]
    assert result["isError"] and "not today" in result["content"][0]["text"]
    assert "asks for input" in box.json("mcp", "call", "srv", "test_sampling", status=1)["error"]
    web = serve(Http, version=MODERN)
    assert web.refusal(message(MODERN, 1, "tools/call", name="srv__test_missing_capability")) == (400, -32021)


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_question_that_may_be_another_clients_is_refused(box, serve, cancelled):
    add(box, LEGACY)
    one, other = Caller(serve(Stdio)), Caller(serve(Stdio))
    one.call(rounds=ONE, gated=True)
    wait_until(lambda: seen(box)["gates"] == 1)
    if cancelled:
        one.client.send(cancellation(1))
        one.client.result("ping")
    other.call(rounds=ONE, gated=True)
    wait_until(lambda: seen(box)["gates"] == 2)
    other.call("open", number=2)
    assert other.next()["id"] == 2
    if not cancelled:
        assert answers_in(one.next())["name"]["code"] == -32601
    # Once the server has ended the first call, there is no doubt.
    wait_until(lambda: other.call("seen", number=3) or answers_in(other.next())["ended_asks"] == 1)
    assert seen(box)["responses"] == [-32601, -32601]
    other.call("open", number=4)
    assert "elicitation/create" in {other.next().get("method") for _ in range(2)}
    other.client.send(cancellation(1))


def test_only_the_client_that_was_asked_can_answer(box, serve):
    add(box, LEGACY)
    web = serve(Http)
    one, other = Caller(web), Caller(web)
    one.call(rounds=ONE)
    question = one.next()
    other.call(rounds=ONE)
    assert answers_in(other.next())["name"]["code"] == -32601
    other.respond(question, result={"from": "other"})
    one.respond(question, result={"from": "one"})
    assert answers_in(one.next()) == {"name": {"from": "one"}}


def test_one_clients_roots_are_taken_back_before_anothers_call(box, serve):
    add(box, LEGACY, options=["--slow-roots"])
    one, other = Caller(serve(Stdio)), Caller(serve(Stdio))
    own = {"roots": [{"uri": "file:///one"}]}
    one.call("remember")
    one.respond(one.next(), result=own)
    assert answers_in(one.next()) == own
    one.call("recall")
    assert answers_in(one.next()) == own
    assert json.loads(box.out("mcp", "call", "srv", "recall")) == {"roots": []}
    other.call(gated=True)
    assert other.next()["method"] == "roots/list"
    other.client.send(cancellation(1))


def test_a_held_call_goes_on_only_with_its_own_state(box, serve):
    add(box, LEGACY, "--timeout", "4")
    caller = Caller(serve(Stdio, version=MODERN))
    caller.call(rounds=ONE)
    held = caller.next()["result"]
    state, answers = held["requestState"], dict.fromkeys(held["inputRequests"], {"action": "decline"})
    for name, given in [("srv__ask", state + "0"), ("srv__seen", state)]:
        caller.begin(name=name, requestState=given, inputResponses=answers)
        assert caller.next()["error"]["code"] == -32602
    caller.begin(name="srv__ask", requestState=state, inputResponses={"unknown": {}})
    assert caller.next()["result"] == held
    time.sleep(4.2)  # A person's time is not the server's.
    caller.begin(name="srv__ask", requestState=state, inputResponses=answers)
    assert answers_in(caller.next()) == {"name": {"action": "decline"}}
    caller.begin(name="srv__ask", requestState=state, inputResponses=answers)
    assert caller.next()["error"]["code"] == -32602


def test_a_question_ends_when_either_side_gives_up(box, serve):
    add(box, LEGACY)
    caller = Caller(serve(Stdio))
    caller.call(rounds=ONE, withdraw=True)
    first, withdrawal, second = caller.next(), caller.next(), caller.next()
    assert withdrawal == cancellation(first["id"])
    caller.client.send(cancellation(1))
    assert caller.next() == cancellation(second["id"])
    wait_until(lambda: seen(box)["responses"] == [-32601, -32603])
    caller.call(rounds=ONE)
    question = caller.next()
    box.out("mcp", "stop", "srv")
    assert caller.next() == cancellation(question["id"])
    assert caller.next()["result"]["isError"]
