"""The README's examples work as they are written, and the docs' links lead somewhere."""

import json
import re
import shutil

import pytest

from harness import PROJECT

PAGES = [PROJECT / "README.md", PROJECT / "CONTRIBUTING.md", *sorted(PROJECT.glob("docs/*.md"))]


def test_the_examples_run(box):
    [script] = re.findall(r"^```sh\n(.*?)^```", (PROJECT / "README.md").read_text(), re.MULTILINE | re.DOTALL)
    checkout = box.mkdir(box.home / "checkout")
    shutil.copytree(PROJECT / "examples", checkout / "examples")
    output = box.out("-ec", script, program="/bin/sh", cwd=checkout)
    result, search = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
    assert (checkout / "job/count").read_text() == "100\n"
    assert (result["stdout"], result["limit_hit"]) == ("kept\n", None)
    assert [(match["file"], match["line"]) for match in search["matches"]] == [("/workspace/numbers", 42)]
    assert "<name>csv-summary</name>" in output
    assert "wc -l < numbers > count" in output
    assert "native: usable" in output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (PROJECT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"| [{page.relative_to(PROJECT)}]" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_files_that_a_page_names_exist(page):
    paths = re.findall(r"`((?:box[a-z-]*|common|tests)/[\w./-]*)`", page.read_text())
    assert [path for path in paths if "NAME" not in path and not (PROJECT / path).exists()] == []
