"""A small project in each language. Each has a dependency from its registry, and a test that uses it."""

from dataclasses import dataclass


@dataclass
class Project:
    programs: list[str]
    files: dict[str, str]
    fetch: str  # runs outside, with a network
    version: str
    test: str
    passed: str  # in the test's output


PYTHON = Project(
    ["python3"],
    {
        "requirements.txt": "idna==3.10\n",
        "test_names.py": """import sys, unittest, idna

class Names(unittest.TestCase):
    def test_encode(self):
        self.assertEqual(idna.encode("bücher.example"), b"xn--bcher-kva.example")
        self.assertTrue(sys.prefix.endswith("/.venv"))
""",
    },
    "python3 -m venv .venv; .venv/bin/pip install -q -r requirements.txt",
    "python3 -VV; .venv/bin/python -VV; .venv/bin/python -m pip freeze",
    ".venv/bin/python -m unittest",
    "Ran 1 test",
)

NODE = Project(
    ["node", "npm"],
    {
        "package.json": '{"scripts": {"test": "node test.js"}, "dependencies": {"ms": "2.1.3"}}',
        "test.js": 'require("assert").strictEqual(require("ms")("2s"), 2000); console.log("2s is", 2000);\n',
    },
    "npm install --ignore-scripts --no-audit",
    "node --version",
    "npm test",
    "2s is",
)

RUST = Project(
    ["cargo"],
    {
        "Cargo.toml": '[package]\nname = "sample"\nversion = "0.1.0"\nedition = "2021"\n'
        '[dependencies]\nitoa = "=1.0.11"\n',
        "src/lib.rs": '#[test]\nfn formats() { assert_eq!(itoa::Buffer::new().format(42), "42"); }\n',
    },
    "cargo fetch",
    "cargo --version; rustc --version",
    "cargo clean; cargo test --lib",
    "1 passed",
)

GO = Project(
    ["go"],
    {
        "go.mod": "module sample\n\ngo 1.19\n\nrequire github.com/google/go-cmp v0.6.0\n",
        "sample_test.go": """package sample

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEqual(t *testing.T) {
	if !cmp.Equal([]int{1}, []int{1}) {
		t.Fail()
	}
}
""",
    },
    "go mod tidy -modcacherw",
    "go version",
    "go test -vet=off -v",
    "--- PASS: TestEqual",
)

JAVA = Project(
    ["mvn", "javac"],
    {
        "pom.xml": """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>sample</groupId><artifactId>sample</artifactId><version>1</version>
  <properties>
    <maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target>
  </properties>
  <dependencies>
    <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version></dependency>
  </dependencies>
</project>
""",
        "src/test/java/SumTest.java": """public class SumTest {
    @org.junit.Test public void adds() { org.junit.Assert.assertEquals(3, Integer.sum(1, 2)); }
}
""",
    },
    # Maven learns which of its plugins it needs only by running them.
    'mvn -q -B -Dmaven.repo.local="$PWD/../.m2/repository" test',
    "javac -version",
    "rm -rf target; mvn -B test",
    "Tests run: 1, Failures: 0",
)

# C has no registry of its own: Jansson is the distribution's package, which box itself needs.
C = Project(
    ["cc", "make", "pkg-config"],
    {
        "Makefile": "check:\n\t$(CC) -o sample sample.c `pkg-config --cflags --libs jansson`\n\t./sample\n",
        "sample.c": """#include <jansson.h>
int main(void) { return printf("%zu items\\n", json_array_size(json_loads("[1, 2]", 0, NULL))) < 0; }
""",
    },
    "pkg-config --print-errors --exists jansson",
    "cc -dumpversion",
    "make check",
    "2 items",
)

PROJECTS = {"python": PYTHON, "node": NODE, "rust": RUST, "go": GO, "java": JAVA, "c": C}
