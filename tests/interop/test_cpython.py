"""CPython's regression tests give the same results in a sandbox as outside, but for the differences listed here.

BOX_CPYTHON=all adds the modules that take minutes.
"""

import fcntl
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import peers

PYTHON = "/usr/bin/python3.11"
LIBRARY = "usr/lib/python3.11/test"
QUICK = ["test_os", "test_posix", "test_shutil", "test_pty"]
SLOW = ["test_socket", "test_subprocess", "test_multiprocessing_fork"]
PATIENCE = 1800

# Why a test gives another result inside.
ONE_ID = "a sandbox has one user id and one group id, so naming another gives EINVAL and not EPERM"
NO_ROOT = "root has no id in a sandbox, and so no entry in /etc/passwd or /etc/group"
NO_ACCOUNT = "it passes inside, but outside the tests' made-up user has no entry in /etc/passwd"
DIFFERENCES = {
    "test_os.ChownFileTests.test_chown_without_permission": ONE_ID,
    "test_subprocess.POSIXProcessTestCase.test_group": ONE_ID,
    "test_subprocess.POSIXProcessTestCase.test_user": ONE_ID,
    "test_shutil.TestArchives.test_make_archive_owner_group": NO_ROOT,
    "test_shutil.TestArchives.test_tarfile_root_owner": NO_ROOT,
    "test_posix.PosixTester.test_getgrouplist": NO_ACCOUNT,
    "test_posix.PosixTester.test_initgroups": NO_ACCOUNT,
}


def unpack_suite():
    """Installing the package could upgrade the machine's Python."""
    suite = peers.CACHE / "libpython3.11-testsuite"
    peers.CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{suite}.lock", "w") as lock, tempfile.TemporaryDirectory(dir=peers.CACHE) as work:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not suite.exists():
            subprocess.run(["apt-get", "-qq", "download", suite.name], cwd=work, check=True)
            subprocess.run(["dpkg-deb", "-x", *Path(work).glob("*.deb"), "tree"], cwd=work, check=True)
            Path(work, "tree", LIBRARY).rename(suite)
    return suite


if not (shutil.which("apt-get") and Path("/", LIBRARY, "support").is_dir()):
    pytest.skip("this needs Debian's Python 3.11", allow_module_level=True)
# As the tests are collected, since they run without a network.
SUITE = unpack_suite()


@pytest.mark.users("user")
@pytest.mark.parametrize("module", QUICK + SLOW)
def test_the_results_are_the_same_inside_as_outside(box, module):
    if module in SLOW and os.environ.get("BOX_CPYTHON") != "all":
        pytest.skip("it takes minutes; set BOX_CPYTHON=all")
    library = box.mkdir(box.data / "library")
    for part in (SUITE, Path("/", LIBRARY)):
        shutil.copytree(part, library / "test", dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(Path(__file__).with_name("cpython_runner.py"), library)
    subprocess.run(["chmod", "-R", "a+rX", library], check=True)
    arguments = [library / "cpython_runner.py", module]
    outside = box.mkdir(box.root / "outside")
    flags = ["--mount", library, "--env", f"PYTHONPATH={library}", "--timeout", PATIENCE, "--cpus", 2, "--pids", 512]
    streams = {"stdin": subprocess.DEVNULL, "stdout": 2, "stderr": 2}
    runs = [
        box.spawn(*arguments, program=PYTHON, cwd=outside, env={"PYTHONPATH": library}, **streams),
        box.spawn("exec", *flags, "--", PYTHON, *arguments, **streams),
    ]
    assert [run.wait(PATIENCE) for run in runs] == [0, 0]
    there, here = (json.loads((place / "results.json").read_text()) for place in (outside, box.workspace))
    assert any(outcome == "passed" for outcome, _ in here.values())
    unexplained = [
        f"{name}: outside {there.get(name)}, inside {here.get(name)}"
        for name in sorted(there.keys() | here.keys())
        if there.get(name, [None])[0] != here.get(name, [None])[0] and name not in DIFFERENCES
    ]
    assert not unexplained, "\n".join(unexplained)
