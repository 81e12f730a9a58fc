"""A stdio MCP server that asks its client questions, in the era that its argument names.

The test_ tools are those that the conformance suite calls.
"""

import itertools
import json
import os
import queue
import sys
import threading
import time
from pathlib import Path

SOURCE = Path(__file__).read_text(encoding="utf-8")
META = "io.modelcontextprotocol/"
MODERN, LEGACY = "2026-07-28", "2025-11-25"


def form(**fields):
    schema = {"type": "object", "properties": fields}
    return {"method": "elicitation/create", "params": {"message": "Fill this in", "requestedSchema": schema}}


def sample(words):
    messages = [{"role": "user", "content": {"type": "text", "text": words}}]
    return {"method": "sampling/createMessage", "params": {"messages": messages, "maxTokens": 9}}


NAME, SAMPLE, ROOTS = form(name={"type": "string"}), sample("Hello"), {"method": "roots/list", "params": {}}
OPTIONS = ["option1", "option2", "option3"]
TITLED = [{"const": f"value{number}", "title": f"Value {number}"} for number in (1, 2, 3)]
DEFAULTS = form(
    name={"type": "string", "default": "John Doe"},
    age={"type": "integer", "default": 30},
    score={"type": "number", "default": 95.5},
    status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
    verified={"type": "boolean", "default": True},
)
ENUMS = form(
    untitledSingle={"type": "string", "enum": OPTIONS},
    titledSingle={"type": "string", "oneOf": TITLED},
    legacyEnum={"type": "string", "enum": OPTIONS, "enumNames": ["One", "Two", "Three"]},
    untitledMulti={"type": "array", "items": {"type": "string", "enum": OPTIONS}},
    titledMulti={"type": "array", "items": {"anyOf": TITLED}},
)
# The rounds of questions that each tool asks. `ask` has them as an argument.
ROUNDS = {
    "ask": [],
    "test_sampling": [{"reply": SAMPLE}],
    "test_missing_capability": [{"reply": SAMPLE}],
    "test_elicitation": [{"user": NAME}],
    "test_streaming_elicitation": [{"user": NAME}],
    "test_elicitation_sep1034_defaults": [{"user": DEFAULTS}],
    "test_elicitation_sep1330_enums": [{"user": ENUMS}],
    **{
        f"test_input_required_result_{name}": rounds
        for name, rounds in {
            "elicitation": [{"user_name": NAME}],
            "sampling": [{"capital_question": SAMPLE}],
            "list_roots": [{"client_roots": ROOTS}],
            "request_state": [{"confirm": NAME}],
            "multiple_inputs": [{"user_name": NAME, "greeting": SAMPLE, "client_roots": ROOTS}],
            "multi_round": [{"step1": NAME}, {"step2": NAME}],
            "tampered_state": [{"confirm": NAME}],
            "capabilities": [{"reply": SAMPLE}],
            "prompt": [{"user_context": NAME}],
        }.items()
    },
}


class RpcError(Exception):
    """Its arguments are a code, a message and perhaps data."""


class Server:
    def __init__(self, era):
        self.modern = era == MODERN
        self.writing, self.numbers = threading.Lock(), itertools.count()
        self.waiting, self.states, self.seen = {}, {}, {"responses": [], "gates": 0, "ended_asks": 0}
        self.gate = threading.Semaphore(0)
        self.roots, self.refresh = None, None

    def send(self, **fields):
        with self.writing:
            print(json.dumps({"jsonrpc": "2.0", **fields}), flush=True)

    def request(self, question):
        number = next(self.numbers)
        self.waiting[number] = queue.Queue()
        self.send(id=number, **question)
        return number

    def ask_by_requests(self, rounds):
        answers = {}
        for questions in rounds:
            for key, number in [(key, self.request(question)) for key, question in questions.items()]:
                response = self.waiting[number].get()
                answers[key] = response.get("result", response.get("error"))
        return answers, None

    def ask_by_results(self, rounds, params):
        state = params.get("requestState")
        if state is not None and state not in self.states:
            raise RpcError(-32602, "Unknown state")
        answers, given = dict(self.states.get(state, {})), params.get("inputResponses") or {}
        answers |= {key: value for key, value in given.items() if isinstance(value, dict)}
        for questions in rounds:
            if questions.keys() - answers.keys():
                state = os.urandom(8).hex()
                self.states[state] = answers
                return None, {"resultType": "input_required", "inputRequests": questions, "requestState": state}
        return answers, None

    def call(self, method, params):
        """With `gated`, it waits for a call of `open` before it asks. With `withdraw`, it takes its question back."""
        name, arguments = params.get("name", "test_elicitation"), params.get("arguments", {})
        rounds = arguments.get("rounds", ROUNDS.get(name))
        if name == "test_missing_capability" and "sampling" not in params["_meta"][META + "clientCapabilities"]:
            raise RpcError(-32021, "It needs sampling", {"requiredCapabilities": {"sampling": {}}})
        if arguments.get("gated"):
            self.seen["gates"] += 1
            self.gate.acquire()
        if arguments.get("withdraw"):
            self.send(method="notifications/cancelled", params={"requestId": self.request(NAME)})
        if name == "open":
            self.gate.release()
        if name == "remember":
            self.roots = self.ask_by_requests([{"roots": ROOTS}])[0]["roots"]
        if name in ("remember", "recall"):
            answers, more = self.roots, None
        elif name in ("open", "seen"):
            answers, more = self.seen, None
        else:
            answers, more = self.ask_by_results(rounds, params) if self.modern else self.ask_by_requests(rounds)
        content = {"type": "text", "text": json.dumps(answers) + (" state-ok" if name.endswith("_state") else "")}
        if method == "resources/read":
            return more or {"contents": [{"uri": params["uri"], "text": content["text"]}]}
        if method == "prompts/get":
            return more or {"messages": [{"role": "user", "content": content}]}
        return more or {"content": [content]}

    def result_of(self, method, params):
        capabilities = {"capabilities": {"tools": {}, "prompts": {}, "resources": {}}}
        self.seen["capabilities"] = params.get("_meta", {}).get(META + "clientCapabilities", self.seen.get("claimed"))
        if method == "server/discover" and self.modern:
            return capabilities | {"supportedVersions": [MODERN]}
        if method == "initialize" and not self.modern:
            self.seen["claimed"] = params["capabilities"]
            return capabilities | {"protocolVersion": LEGACY, "serverInfo": {"name": "asking", "version": "1"}}
        if method in ("tools/call", "prompts/get", "resources/read"):
            return self.call(method, params)
        described = {"description": "Asks questions."}
        results = {
            "ping": {},
            "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} | described for name in ROUNDS]},
            "prompts/list": {"prompts": [{"name": "test_input_required_result_prompt"} | described]},
            "resources/list": {"resources": [{"name": "form", "uri": "test://form"}]},
            "resources/templates/list": {"resourceTemplates": []},
        }
        if method not in results:
            raise RpcError(-32601, "Method not found")
        return results[method]

    def answer(self, request):
        try:
            self.send(id=request["id"], result=self.result_of(request["method"], request.get("params", {})))
        except RpcError as error:
            self.send(id=request["id"], error=dict(zip(("code", "message", "data"), error.args, strict=False)))
        self.seen["ended_asks"] += request.get("params", {}).get("name") == "ask"

    def run(self):
        for message in map(json.loads, sys.stdin):
            method = message.get("method")
            if method is None:
                self.seen["responses"].append(message.get("error", {}).get("code"))
                self.waiting[message["id"]].put(message)
                if message["id"] == self.refresh:
                    self.roots = message.get("result", self.roots)
            elif method == "notifications/roots/list_changed":
                if "--slow-roots" in sys.argv and self.refresh is None:
                    time.sleep(2.5)
                self.refresh = self.request(ROOTS)
            elif method == "notifications/initialized":
                self.request(ROOTS)  # as the official filesystem server does
            elif method == "ping" and "--slow-ping" in sys.argv:
                threading.Timer(0.3, self.answer, [message]).start()
            elif method == "ping":
                self.answer(message)
            elif "id" in message:
                threading.Thread(target=self.answer, args=[message], daemon=True).start()
        with self.writing:
            os._exit(0)


if __name__ == "__main__":
    Server(sys.argv[1]).run()
