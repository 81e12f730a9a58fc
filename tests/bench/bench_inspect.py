"""Inspect's samples on box, beside Docker Compose on a private engine.

Inspect's own Docker provider needs Docker Engine 24, which Debian 12 lacks, so inspect_samples.py has a baseline.
"""

import contextlib
import json
import sys
from pathlib import Path

import peers
from engine import IMAGE, Engine
from harness import PROJECT
from measure import Report, plain_box

SAMPLES = 100
COMPOSE = "docker-compose==5.5.1"
SERVICE = {"image": IMAGE, "command": "tail -f /dev/null", "network_mode": "none", "stop_signal": "SIGKILL"}


def seconds(box, python, provider, env):
    script = Path(__file__).with_name("inspect_samples.py")
    env = env | {"PYTHONPATH": PROJECT / "python"}
    return float(box.out(script, provider, SAMPLES, program=python, env=env, timeout=1200))


def main():
    report = Report("inspect")
    try:
        python, compose = peers.agent_frameworks(), peers.conda_program("docker-compose", COMPOSE)
        engine = Engine(["sh"])
    except peers.Unavailable as cause:
        print(f"  not measured: {cause}")
        return 0
    with contextlib.closing(engine), contextlib.closing(plain_box()) as box:
        box.write(box.home / "compose.yaml", json.dumps({"services": {"default": SERVICE}}))
        ours = seconds(box, python, "box", {})
        theirs = seconds(box, python, "compose", {"PATH": compose.parent, "DOCKER_HOST": engine.host})
    report.at_most(f"{SAMPLES} samples / Docker Compose", ours / theirs, 0.1, detail=f"{ours:.1f} / {theirs:.1f} s")
    return report.status


if __name__ == "__main__":
    sys.exit(main())
