"""box image import, list and show."""

import json

import pytest

from images import (
    ARCHITECTURE,
    Image,
    archive,
    compress,
    descriptor,
    digest,
    file,
    index,
    layer,
    layout,
    symlink,
    tree_of,
    write_files,
)

BASE, TOP = layer(file("base", "one")), layer(file("top", "three"))


def names(box):
    return [image["name"] for image in box.json("image", "list", status=0)["images"]]


def refusal(box, files, name="app"):
    answer = box.json("image", "import", write_files(box, files), name, status=1)
    assert names(box) == []
    return answer["code"], answer["error"]


@pytest.mark.parametrize("compression", ["gzip", "zstd", None])
def test_a_layout_is_imported_listed_and_shown(box, compression):
    image = Image([BASE, TOP], compression, Env=["A=\x1b[31m"], Cmd=["run"])
    added = image.add_to(box, "app:1")
    assert (added["name"], added["digest"], added["size_bytes"]) == ("docker.io/library/app:1", image.digest, 8)
    assert [{"ok": True} | listed for listed in box.json("image", "list")["images"]] == [added]
    for reference in ("app:1", "index.docker.io/library/app:1", f"app@{image.digest}", digest(image.config)):
        shown = box.json("image", "show", reference, status=0)
        assert (shown["env"], shown["cmd"], shown["entrypoint"]) == (["A=\x1b[31m"], ["run"], [])
        assert [part["diff_id"] for part in shown["layers"]] == image.diff_ids
    assert (tree_of(box, TOP) / "top").read_text() == "three"
    assert "docker.io/library/app:1" in box.out("image", "list")
    assert image.diff_ids[0] in (text := box.out("image", "show", "app:1")) and "\x1b" not in text
    for other in ("app", f"ap@{image.digest}"):
        assert box.json("image", "show", other, status=1)["code"] == "not_found"


def test_an_archive_may_be_compressed_and_piped(box):
    tar = archive(Image([BASE]).layout())
    box.out("image", "import", box.write("plain.tar", tar), "plain")
    box.out("image", "import", "-", "localhost:5000/a/piped", stdin=compress(tar, "gzip"))
    assert names(box) == ["docker.io/library/plain:latest", "localhost:5000/a/piped:latest"]


def test_the_older_format_of_docker_save(box):
    image = Image([BASE, TOP, BASE])
    config = digest(image.config).removeprefix("sha256:") + ".json"
    manifest = [{"Config": config, "RepoTags": ["old:1"], "Layers": [f"{part}/layer.tar" for part in "abc"]}]
    files = {"a/layer.tar": BASE, "b/layer.tar": TOP, config: image.config, "manifest.json": json.dumps(manifest)}
    tar = layer(symlink("c/layer.tar", "../a/layer.tar"), *(file(*pair) for pair in files.items()))
    assert box.json("image", "import", "-", "new", stdin=tar, status=0)["id"] == digest(image.config)


def test_one_of_several_images_is_chosen_by_its_name(box):
    one, two = Image([BASE]), Image([TOP])
    files = layout(one.blobs + two.blobs, one.descriptor("1"), two.descriptor("example.org/app:2"))
    assert "none is called docker.io/library/app:3: 1 example.org/app:2" in refusal(box, files, "app:3")[1]
    for name, image in (("app:1", one), ("example.org/app:2", two)):
        assert box.json("image", "import", write_files(box, files), name)["digest"] == image.digest


def test_an_index_gives_this_machines_image(box):
    own, other = Image([BASE]), Image([TOP], architecture="mips")
    both = index(
        other.descriptor(platform={"os": "linux", "architecture": "mips"}),
        own.descriptor(platform={"os": "linux", "architecture": ARCHITECTURE}),
    )
    source = write_files(box, layout([both, *own.blobs, *other.blobs], descriptor("index.v1+json", both)))
    added = box.json("image", "import", source, "app", status=0)
    assert (added["digest"], added["manifest_digest"]) == (digest(both), own.digest)
    assert box.json("image", "import", source, "app", "--platform", "linux/mips")["platform"] == "linux/mips"
    assert "it has linux/mips, linux/" in box.json("image", "import", source, "app", "--platform", "linux/z")["error"]


@pytest.mark.parametrize("blob", range(3), ids=["manifest", "config", "layer"])
def test_a_changed_blob_is_refused(box, blob):
    image = Image([BASE])
    original = image.blobs[blob]
    changed = original[:30] + bytes([original[30] ^ 1]) + original[31:]
    files = {path: changed if content == original else content for path, content in image.layout().items()}
    assert refusal(box, files)[0] == "checksum_mismatch"
    assert not tree_of(box, BASE).exists()


def test_a_layer_cannot_take_the_diff_id_of_another(box):
    honest, forged = Image([BASE]), Image([TOP])
    manifest = json.loads(forged.manifest) | {"config": descriptor("config.v1+json", honest.config)}
    text = json.dumps(manifest).encode()
    files = layout([text, honest.config, *forged.compressed], descriptor("manifest.v1+json", text))
    assert refusal(box, files)[0] == "checksum_mismatch"
    assert not tree_of(box, BASE).exists()


def test_what_is_no_image_is_named_as_such(box):
    image = Image([BASE])
    assert "neither index.json nor manifest.json" in refusal(box, {"etc/passwd": ""})[1]
    assert "not JSON" in refusal(box, {"index.json": "{"})[1]
    assert "lacks the file blobs/" in refusal(box, layout(image.blobs[:2], image.descriptor()))[1]
    assert "over 250 layers" in refusal(box, Image([BASE] * 251).layout())[1]
    assert "cannot be docker.io" in refusal(box, image.layout(), f"app@{digest(b'')}")[1]
    outside = [{"Config": str(box.write("config", image.config)), "Layers": []}]
    assert "leads out" in refusal(box, {"manifest.json": json.dumps(outside)})[1]
    assert box.json("image", "import", "-", "app", stdin="text" * 300, status=1)["code"] == "bad_archive"
    assert box.json("image", "import", "missing", "app", status=1)["code"] == "not_found"


def test_a_bad_name_is_refused(box):
    for name in ("", "App", "a:", "a//b", "../a", "a@sha256:0", "host:port/a", "a:" + "t" * 129, "a" * 256):
        assert "is not an image's name" in box.json("image", "show", name, status=1)["error"]
