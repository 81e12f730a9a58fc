"""A one-off start from an image of ten layers, beside one without an image, and beside `docker run` of that image."""

import contextlib
import json
import sys

import peers
from bench_docker import SLOW_ROUNDS, compare
from bench_exec import ROUNDS, TRUE, box_exec
from engine import Engine
from images import Image, archive, file, layer, programs
from measure import Report, command, plain_box

NAME = "localhost:1/layered:1"


def ten_layers():
    upper = (layer(*(file(f"usr/share/{n}/{m}", "x") for m in range(100)), file(f"etc/{n}")) for n in range(9))
    return Image([layer(*programs("sh")), *upper])


def as_docker_saves(image):
    layers = {f"{number}.tar": tar for number, tar in enumerate(image.layers)}
    manifest = [{"Config": "config.json", "RepoTags": [NAME], "Layers": list(layers)}]
    return archive(layers | {"config.json": image.config, "manifest.json": json.dumps(manifest)})


def beside_docker(box, image, report):
    try:
        engine = Engine(["sh"])
    except peers.Unavailable as cause:
        print(f"  docker run not measured: {cause}")
        return
    with contextlib.closing(engine):
        engine.docker("load", stdin=as_docker_saves(image))
        like_box = ["--rm", "--network=none", "--read-only", "--cap-drop=ALL", f"--volume={box.workspace}:/workspace"]
        run = command([engine.client, "run", *like_box, NAME, *TRUE], engine.env)
        compare(report, "10 layers / docker run --rm", box_exec(box, "--image", NAME), run, SLOW_ROUNDS, 1 / 20)


def main():
    report = Report("image start")
    image = ten_layers()
    with contextlib.closing(plain_box()) as box:
        image.add_to(box, NAME)
        compare(report, "10 layers / no image", box_exec(box, "--image", NAME), box_exec(box), ROUNDS, 1.3)
        beside_docker(box, image, report)
    return report.status


if __name__ == "__main__":
    sys.exit(main())
