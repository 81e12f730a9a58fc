"""`box tools`: what a model is told of the sandbox and the skills, in each provider's form."""

import json
import re

import pytest

pytestmark = pytest.mark.users("user")


def tools(box, *flags):
    return {tool["name"]: tool for tool in json.loads(box.out("tools", *flags))}


def told(box, *flags, tool="exec"):
    return tools(box, *flags)[tool]["description"]


def add_skills(box, descriptions):
    for name, description in descriptions.items():
        box.write(box.data / "skills" / name / "SKILL.md", f"---\nname: {name}\ndescription: {description}\n---\nDo.\n")


def activate(box, *flags, **arguments):
    return json.loads(box.run("call", "activate", *flags, stdin=json.dumps(arguments)).stdout)


def test_it_takes_the_flags_of_call(box):
    def flags(*command):
        return set(re.findall(r"--[a-z-]+", box.out(*command, "--help")))

    assert flags("call", "exec") <= flags("tools")
    for flag in "--memory", "--timeout":
        assert flag in box.json("tools", flag, "lots", status=2)["error"]


@pytest.mark.parametrize(
    ("flags", "default", "most"),
    [
        ([], 30, 120),
        (["--profile", "offline_readonly"], 30, 60),
        (["--timeout", 900], 30, 900),
        (["--timeout", 5], 5, 5),
    ],
)
def test_the_timeout_is_the_real_one(box, flags, default, most):
    tool = tools(box, *flags)["exec"]
    timeout = tool["inputSchema"]["properties"]["timeout_sec"]
    assert timeout["maximum"] == most and f" {most} s" in tool["description"]
    assert "default" not in timeout and f"By default {default}." in timeout["description"]
    assert timeout["description"].endswith(f"by default {most if '--timeout' in flags else 'no limit'}.")
    result = box.json("call", "exec", *flags, stdin='{"command": "true", "timeout_sec": 9999}', status=0)
    assert f"lowered to {most}," in result["hint"]


def test_the_limits_and_the_network_are_the_real_ones(box):
    assert "no network" in told(box) and not tools(box)["exec"]["annotations"]["openWorldHint"]
    assert "network is on" in told(box, "--network", "on")
    assert tools(box, "--network", "on")["exec"]["annotations"]["openWorldHint"]
    assert "only these hosts: a.test" in told(box, "--allow-host", "a.test")
    assert "no network" not in told(box, "--backend", "host")
    assert "4000 characters" in told(box) and "30000 characters" in told(box, "--max-output", 30000)
    data = box.write(box.root / "input/a", "").parent
    text = told(box, "--memory", 777, "--cpus", 1.5, "--pids", 99, "--disk", 55, "--mount", f"{data}:/input")
    assert all(fact in text for fact in ["777 MiB", "1.5 CPU", "99 processes", "55 MiB", "/input (read-only)"]), text


def test_a_named_session_is_described_and_none_is_started(box):
    tools(box, "-s", "new")
    box.sh("true", "-s", "old", "--profile", "offline_readonly", "--memory", 300)
    assert "300 MiB" in told(box, "-s", "old") and "write" not in tools(box, "-s", "old")
    assert box.session_names() == ["old"]


def test_no_tool_is_offered_or_named_that_cannot_be_used(box):
    everything = set(tools(box))
    assert everything - set(tools(box, "--profile", "offline_readonly")) == {"write", "edit", "register_skill"}
    assert everything - set(tools(box, "--only", "")) == {"activate", "register_skill"}
    assert "`grep`" in told(box, tool="read")
    assert "background" not in box.out("tools", "--tools", "exec")
    for name in everything:
        assert not set(re.findall(r"`(\w+)`", box.out("tools", "--tools", name))) & everything - {name}


def test_descriptions_fit_the_strictest_provider(box):
    add_skills(box, {f"skill-{number}": "Does a thing. " * 70 for number in range(80)})
    flags = ["--disk", 100000, "--timeout", 0, "--memory", 100000, "--max-output", 200000]
    for number in range(30):
        flags += ["--allow-host", f"host{number}.test", "--mount", f"{box.workspace}:/mnt/place{number}"]
    for tool in json.loads(box.out("tools", "--format", "openai", *flags)):
        assert len(tool["function"]["description"]) <= 1024, tool


def test_the_responses_and_gemini_forms(box):
    mcp = list(tools(box).values())
    assert json.loads(box.out("tools", "--format", "openai-responses")) == [
        {"type": "function", "strict": False, "parameters": tool["inputSchema"]}
        | {key: tool[key] for key in ("name", "description")}
        for tool in mcp
    ]
    [gemini] = json.loads(box.out("tools", "--format", "gemini"))
    for tool, function in zip(mcp, gemini["functionDeclarations"], strict=True):
        schema = function["parameters"]
        assert (function["name"], schema["type"]) == (tool["name"], "OBJECT")
        assert set(schema) == {"type", "properties", "required"}
        assert set(schema["properties"]) == set(tool["inputSchema"]["properties"]) - {"env"}
        assert {each["type"] for each in schema["properties"].values()} <= {"STRING", "INTEGER", "BOOLEAN"}


@pytest.mark.parametrize(("count", "shown"), [(1, "é" * 400), (18, "é" * 20), (100, "query")], ids=[1, 18, 100])
def test_every_name_comes_before_a_client_cuts(box, count, shown):
    names = [f"some-skill-{number:03}" for number in range(count)]
    add_skills(box, dict.fromkeys(names, "é" * 400))
    text = told(box, tool="activate")
    assert len(text.encode()) <= 2048 and shown in text and re.findall(r"some-skill-\d+", text) == names


def test_a_thousand_skills_are_searched(box):
    add_skills(box, {f"filler-{number}": "Does the work of a filler." for number in range(998)})
    add_skills(box, {"zip": "Packs PDF files.", "zz-pdf": "Fills in the forms of a PDF. 表格"})
    text = told(box, tool="activate")
    assert len(text) <= 2048 and "1000 skills" in text and "query" in text
    found = activate(box, query="fill in a Pdf form")
    assert [skill["name"] for skill in found["skills"][:2]] == ["zz-pdf", "zip"]
    assert (len(found["skills"]), found["total"], found["truncated"]) == (20, 1000, True)
    assert activate(box, query="表格")["skills"] == [
        {"name": "zz-pdf", "description": "Fills in the forms of a PDF. 表格"}
    ]
    assert activate(box, query="absent") == {"ok": True, "skills": [], "total": 0, "truncated": False}
    assert [skill["name"] for skill in activate(box, "--only", "zip", query="pdf")["skills"]] == ["zip"]
    assert "zz-pdf" not in told(box, "--only", "zip", tool="activate")
    assert activate(box)["code"] == "missing_argument"
    assert activate(box, skill_name="zip", query="pdf")["code"] == "bad_argument"
