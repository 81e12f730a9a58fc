"""The official conformance suite against `box mcp serve --http`. docs/mcp.md says why some of it does not apply."""

import json
import re
from fnmatch import fnmatch

import pytest
from mcp_peers import LEGACY, MODERN, host, install_skill, kit_fixture, serve_http  # noqa: F401

import mcp_asking_server

# Patterns for SCENARIO:CHECK. Whatever else the suite has must give neither a failure nor a warning.
DOES_NOT_APPLY = [
    # box offers no tool with x-mcp-header
    "http-custom-header-server-validation:*",
]

# The suite runs an extension's scenarios only by name.
SKILLS = ["sep-2640-skills-enumeration", "sep-2640-skills-manifest"]
BOTH_ERAS = {
    *SKILLS,
    *(f"tools-call-{kind}" for kind in ("simple-text", "image", "audio", "embedded-resource", "mixed-content")),
    "tools-call-error",
    "tools-call-with-progress",
    "tools-list",
    *(f"resources-{kind}" for kind in ("list", "read-text", "read-binary", "templates-read")),
    *(f"prompts-get-{kind}" for kind in ("simple", "with-args", "embedded-resource", "with-image")),
    "prompts-list",
    "completion-complete",
    "json-schema-2020-12",
    "dns-rebinding-protection",
    "server-sse-multiple-streams",
}
INPUT_REQUIRED = [
    *("basic-elicitation", "basic-sampling", "basic-list-roots", "request-state", "multiple-input-requests"),
    *("multi-round", "missing-input-response", "non-tool-request", "result-type", "unsupported-methods"),
    *("tampered-state", "capability-check", "ignore-extra-params", "validate-input"),
]
PASSES = {
    LEGACY: BOTH_ERAS
    | {"server-initialize", "server-session-lifecycle", "ping"}
    | {"logging-set-level", "tools-call-with-logging", "resources-subscribe", "resources-unsubscribe"}
    | {"tools-call-sampling", "tools-call-elicitation", "elicitation-sep1034-defaults", "elicitation-sep1330-enums"},
    MODERN: BOTH_ERAS
    | {"server-stateless", "caching", "http-header-validation", "sep-2164-resource-not-found"}
    | {f"input-required-result-{name}" for name in INPUT_REQUIRED},
}


def applicable_checks(results):
    for path in results.glob("*/checks.json"):
        scenario = re.fullmatch(r"server-(.*)-\d{4}-\d\d-\d\dT.*", path.parent.name)[1]
        for check in json.loads(path.read_text()):
            if not any(fnmatch(f"{scenario}:{check['id']}", pattern) for pattern in DOES_NOT_APPLY):
                yield check | {"scenario": scenario}


@pytest.mark.users("user")
@pytest.mark.parametrize("version", PASSES)
def test_conformance(box, kit, version):
    install_skill(box)
    host(box, "fixture", *kit.python_server("python-2"))
    asking = box.write(box.root / "server/asking.py", mcp_asking_server.SOURCE)
    host(box, "asking", "--mount", asking.parent, "--", "/usr/bin/python3", asking, MODERN)
    target = serve_http(box)
    adapter = kit.spawn_node(box, kit.root / "adapter.mjs", target["url"], target["token"], "fixture")
    url = adapter.stdout.readline().decode().strip()
    results = box.home / "results"
    suite = [kit.program("conformance"), "server", "--url", url, "--spec-version", version, "--output-dir", results]
    for choice in [["--suite", "all"], *(["--force", "--scenario", name] for name in SKILLS)]:
        kit.spawn_node(box, *suite, *choice).communicate(timeout=120)
    checks = list(applicable_checks(results))
    faults = [check for check in checks if check["status"] in ("FAILURE", "WARNING")]
    assert [(check["scenario"], check["id"], check.get("errorMessage")) for check in faults] == []
    passed = {check["scenario"] for check in checks if check["status"] == "SUCCESS" and "wire" not in check["id"]}
    assert passed == PASSES[version]
