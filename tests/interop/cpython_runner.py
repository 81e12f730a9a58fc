"""Runs modules of CPython's test package, and writes {test: [outcome, detail]} to results.json."""

import json
import sys
import unittest


class Outcomes(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.passed = []

    def addSuccess(self, test):
        self.passed.append((test, ""))


def cases(suite):
    for test in suite:
        yield from cases(test) if isinstance(test, unittest.TestSuite) else [test]


def main():
    loaded = unittest.defaultTestLoader.loadTestsFromNames([f"test.{name}" for name in sys.argv[1:]])
    result = Outcomes()
    # A vsock leads out of any network namespace.
    unittest.TestSuite(test for test in cases(loaded) if "VSOCK" not in test.id()).run(result)
    kinds = {"passed": result.passed, "skipped": result.skipped, "failed": result.failures + result.errors}
    outcomes = {
        getattr(test, "test_case", test).id().removeprefix("test."): [kind, detail[-400:]]
        for kind, tests in kinds.items()
        for test, detail in tests
    }
    with open("results.json", "w") as file:
        json.dump(outcomes, file)


if __name__ == "__main__":
    main()
