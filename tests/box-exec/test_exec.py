"""box exec: arguments, streams, exit statuses, results, timeouts and signals."""

import fcntl
import hashlib
import os
import random
import signal
import subprocess

import pytest

from harness import ENCLOSURES, PATIENCE, proc_file, read_until, send, wait_until

pytestmark = pytest.mark.every_backend

MIB = 1 << 20


@pytest.fixture(params=[(), ("-s", "work")], ids=["one-off", "session"])
def where(request):
    """A one-off client is its own keeper and a session's is not, so the two relay along different paths."""
    return request.param


# Arguments and surroundings


def test_arguments_arrive_as_they_were_given(box):
    words = [b"", b"two words", b"$HOME", b"*", b"--json", b"'\"\\", b"line\nbreak", "张三".encode(), b"\xff\xfe"]
    assert box.out("exec", "--", "printf", "%s\\0", *words, text=False).split(b"\0")[:-1] == words


def test_the_program_ends_the_options(box):
    assert box.out("exec", "echo", "--json", "-c", "--timeout") == "--json -c --timeout\n"


def test_box_exec_is_the_same_as_the_verb(box):
    assert box.out("-c", "echo same", program="box-exec") == "same\n"


def test_the_workspace_is_shared_with_the_host(box):
    box.write("in.txt", "hello\n")
    box.sh("mkdir out && tr a-z A-Z <in.txt >out/a")
    assert (box.workspace / "out/a").read_text() == "HELLO\n"
    assert [(box.workspace / name).stat().st_uid for name in ("out", "out/a")] == [box.uid] * 2


def test_the_workspace_flag_beats_the_variable(box):
    for name in ("flag", "variable"):
        box.write(box.home / name / "name", name)
    assert box.sh("cat name", env={"BOX_WORKSPACE": box.home / "variable"}) == "variable"
    assert box.sh("cat name", "-w", "flag", env={"BOX_WORKSPACE": box.home / "variable"}) == "flag"


def test_the_default_workspace_is_made_on_first_use(box):
    box.workspace.rmdir()
    box.data.rmdir()
    box.sh("echo first >note")
    assert (box.workspace / "note").read_text() == "first\n"


def test_a_missing_workdir_is_made(box):
    printed = box.sh("touch here; sleep 0 & pwd", "--workdir", "/workspace/new/deep")
    assert printed in ("/workspace/new/deep\n", f"{box.workspace}/new/deep\n")
    assert (box.workspace / "new/deep/here").exists()


def test_a_relative_workdir_is_in_the_workspace(box):
    box.write("sub/name", "sub")
    assert box.sh("cat name", "--workdir", "sub") == "sub"


def test_a_workdir_that_is_a_file_runs_nothing(box):
    box.write("plain", "")
    result = box.run("exec", "--workdir", "/workspace/plain", "-c", "echo ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "plain" in result.stderr


def test_only_the_variables_asked_for_are_passed(box):
    flags = ["-e", "SET=a=b c", "--env", "COPIED", "-e", "EMPTY=", "-e", "TWICE=1", "-e", "TWICE=2"]
    script = 'echo "$SET|$COPIED|${EMPTY-unset}|$TWICE|${PRIVATE-unset}"'
    assert box.sh(script, *flags, env={"COPIED": "copied", "PRIVATE": "private"}) == "a=b c|copied||2|unset\n"


def test_the_program_is_found_on_the_given_path(box):
    box.write("tools/greet", "#!/bin/sh\necho greetings\n", 0o755)
    assert box.out("exec", "-e", "PATH=tools:/usr/bin:/bin", "--", "greet") == "greetings\n"


@pytest.mark.parametrize("source", ["-c", "--script"])
def test_a_long_here_document_leaves_stdin_alone(box, where, source):
    # The kernel refuses a single argument of 128 KiB.
    body = ("x" * 99 + "\n") * (1200 if source == "-c" else 1400)
    script = f"cat >long.txt <<'END'\n{body}END\ncat"
    argument = script if source == "-c" else box.write(box.home / "long.sh", script)
    assert box.out("exec", *where, source, argument, stdin="from stdin") == "from stdin"
    assert (box.workspace / "long.txt").read_text() == body


@pytest.mark.backends(*ENCLOSURES)
def test_everyday_facilities_work(box):
    box.write("pool.py", "import multiprocessing\nprint(sum(multiprocessing.Pool(2).map(abs, [-1, -2])))\n")
    script = """
        set -e
        test -n "$(whoami)"
        getent hosts localhost >/dev/null
        cat /dev/stdin
        bash -c 'cat <(echo substituted)'
        python3 pool.py
        python3 -c 'import os, pty; print(os.isatty(pty.openpty()[1]))'
        echo by name >/dev/stdout
        echo by name >/dev/stderr
    """
    result = box.run("exec", "-c", script, stdin="piped\n", check=True)
    assert (result.stdout, result.stderr) == ("piped\nsubstituted\n3\nTrue\nby name\n", "by name\n")


# Exit statuses


def test_the_exit_status_is_the_commands(box, where):
    for script, status in {"true": 0, "exit 1": 1, "exit 255": 255, "kill -9 $$": 137, "kill $$": 143}.items():
        assert box.run("exec", *where, "-c", script).returncode == status, script


def test_a_program_that_cannot_run_is_reported_as_by_a_shell(box):
    box.write("not-executable", "#!/bin/sh\n")
    for program, status in {"no-such-program": 127, "./not-executable": 126}.items():
        result = box.run("exec", "--", program)
        assert (result.returncode, result.stdout) == (status, "")
        assert program in result.stderr


def test_a_program_without_an_interpreter_line_is_run_by_the_shell(box):
    box.write("bare", 'printf "%s|" "$@"\n', mode=0o755)
    assert box.out("exec", "--", "./bare", "a b", "$c") == "a b|$c|"


@pytest.mark.backends("native")
@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--no-such-flag"], "--no-such-flag"),
        (["--timeout", "soon"], "--timeout"),
        (["--timeout", "-1"], "--timeout"),
        (["--timeout", "nan"], "--timeout"),
        (["--memory", "lots"], "--memory"),
        (["--cpus", "0"], "--cpus"),
        (["--pids", "-3"], "--pids"),
        (["--network", "maybe"], "--network"),
        (["--backend", "imaginary"], "imaginary"),
        (["--workspace", "nowhere"], "nowhere"),
        (["--env", "=value"], "--env"),
    ],
    ids=lambda value: "=".join(value) if isinstance(value, list) else "",
)
def test_a_bad_flag_is_refused_before_anything_starts(box, flags, named):
    result = box.run("exec", "-s", "work", *flags, "-c", "echo ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert named in result.stderr
    assert box.session_names() == []


@pytest.mark.backends("native")
def test_exactly_one_command_must_be_given(box):
    script = box.write("script.sh", "echo ran")
    for arguments in ([], ["-c", "echo ran", "--", "echo", "ran"], ["-c", "echo ran", "--script", script]):
        failure = box.json("exec", *arguments, status=125)
        assert (failure["ok"], failure["code"]) == (False, "usage"), arguments


@pytest.mark.backends("native")
def test_a_failure_in_json_has_a_message_a_code_and_a_hint(box):
    failure = box.json("exec", "--script", "missing.sh", status=125)
    assert failure.keys() == {"ok", "error", "code", "hint"}
    assert (failure["ok"], failure["code"]) == (False, "not_found")
    assert "missing.sh" in failure["error"]


# Streams


def test_streams_are_separate_and_untrimmed(box, where):
    result = box.run("exec", *where, "-c", r"printf '  out\r\n\n\377\0 '; printf ' err\376' >&2", text=False)
    assert (result.stdout, result.stderr) == (b"  out\r\n\n\xff\0 ", b" err\xfe")


def test_megabytes_pass_through_all_three_streams_at_once(box, where):
    data = random.Random(1).randbytes(8 * MIB)
    result = box.run("exec", *where, "-c", "tee /dev/stderr", stdin=data, text=False, check=True)
    assert [hashlib.sha256(stream).digest() for stream in (result.stdout, result.stderr)] == [
        hashlib.sha256(data).digest()
    ] * 2


def test_streams_may_be_files(box, where):
    data = random.Random(2).randbytes(MIB)
    source, target = box.write(box.home / "source", data), box.write(box.home / "target", b"kept")
    with source.open("rb") as stdin, target.open("ab") as stdout:
        assert box.spawn("exec", *where, "cat", stdin=stdin, stdout=stdout).wait(PATIENCE) == 0
    assert target.read_bytes() == b"kept" + data


def test_stdin_may_be_null_or_closed(box, where):
    assert box.spawn("exec", *where, "cat", stdin=subprocess.DEVNULL).wait(PATIENCE) == 0
    assert box.sh("cat; echo done", *where, wrapper=["sh", "-c", 'exec "$@" <&-', "sh"]) == "done\n"


def test_a_stdout_that_does_not_block_loses_nothing(box, where):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    process = box.spawn("exec", *where, "head", "-c", 4 * MIB, "/dev/zero", stdout=writing)
    os.close(writing)
    with open(reading, "rb") as pipe:
        assert len(pipe.read()) == 4 * MIB
    assert process.wait(PATIENCE) == 0


def test_the_callers_descriptors_stay_blocking(box, where):
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe, open(writing, "wb"):
        process = box.spawn("exec", *where, "-c", "echo ready; sleep 99", stdout=writing)
        read_until(pipe, b"ready\n")
        process.kill()
        process.wait()
        assert os.get_blocking(writing)


def test_a_pipe_keeps_the_size_that_the_caller_chose(box):
    reading, writing = os.pipe()
    chosen = fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 128 << 10)
    process = box.spawn("exec", "dd", "if=/dev/zero", "bs=1M", "count=16", stdout=writing)
    os.close(writing)
    with open(reading, "rb") as pipe:
        assert len(pipe.read()) == 16 * MIB
        assert fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ) == chosen
    assert process.wait(PATIENCE) == 0


def test_output_that_cannot_be_written_is_a_failure(box, where):
    with open("/dev/full", "wb") as full:
        result = box.run("exec", *where, "echo", "lost", stdout=full)
    assert result.returncode != 0
    assert "No space left" in result.stderr


def test_a_dialogue_is_not_buffered(box, where):
    process = box.spawn("exec", *where, "cat")
    for word in (b"one", b"two"):
        send(process, word)
        assert read_until(process.stdout, word) == word
    process.stdin.close()
    assert process.wait(PATIENCE) == 0


def test_no_stdin_leaves_the_callers_input_unread(box, where):
    assert box.sh("wc -c", *where, "--no-stdin", wrapper=["sh", "-c", '"$@"; cat', "sh"], stdin="kept") == "0\nkept"


def test_a_command_need_not_read_its_stdin(box, where):
    assert box.spawn("exec", *where, "true").wait(PATIENCE) == 0
    assert box.sh("head -c 3", *where, stdin=b"x" * (8 * MIB)) == "xxx"


FILL_STDOUT = """
import os, select
os.set_blocking(1, False)
written = 0
while written < 64 << 20 and select.select([], [1], [], 0.3)[1]:
    written += os.write(1, bytes(65536))
with open("count", "w") as file:
    file.write(str(written))
os.rename("count", "written")
"""


def test_a_slow_reader_holds_the_command_back_and_loses_nothing(box, where):
    process = box.spawn("exec", *where, "python3", "-c", FILL_STDOUT)
    wait_until((box.workspace / "written").exists, "the command to stall")
    written = int((box.workspace / "written").read_text())
    assert written < 16 * MIB
    assert len(process.communicate(timeout=PATIENCE)[0]) == written


def test_a_command_that_does_not_read_holds_the_writer_back(box, where):
    process = box.start("echo ready; sleep 99", *where)
    subprocess.run(["/usr/bin/python3", "-c", FILL_STDOUT], stdout=process.stdin, cwd=box.home, check=True)
    assert int((box.home / "written").read_text()) < 16 * MIB


def test_a_closed_stdout_ends_the_command(box, where):
    process = box.start("echo ready; sleep 99 & yes", *where)
    process.stdout.close()
    assert process.wait(PATIENCE) == 141
    wait_until(lambda: not box.running("yes"), "the command to end")


def test_a_one_off_returns_with_its_shell_and_leaves_nothing(box):
    assert box.sh("touch /tmp/litter ~/litter; setsid sleep 99 & echo ok") == "ok\n"
    assert not box.running("sleep 99")
    assert not [names for _, _, names in os.walk(box.data / ".box/sandboxes") if "litter" in names]
    wait_until(lambda: not box.processes(), "the keeper to end")
    wait_until(lambda: not box.on_disk(), "the scratch directory to go")


# Results in JSON


def test_the_result_has_every_field(box, where):
    result = box.json("exec", *where, "-c", "cat; echo '  err' >&2", stdin="  张三\0\n", status=0)
    measured = {key: result.pop(key) for key in ("duration_ms", "peak_memory_bytes", "cpu_ms")}
    assert all(value is None or value >= 0 for value in measured.values()), measured
    assert all(isinstance(result.pop(key), list) for key in ("unenforced", "stand_ins"))
    assert result == {
        "ok": True,
        "session_id": "work" if where else None,
        "backend": box.backend,
        "isolated": box.backend != "host",
        "status": "completed",
        "exit_code": 0,
        "stdout": "  张三\0\n",
        "stderr": "  err\n",
        "stdout_truncated": False,
        "stderr_truncated": False,
        "stdout_lossy": False,
        "stderr_lossy": False,
        "limit_hit": None,
    }


def test_a_failed_command_is_a_result_and_not_an_error(box):
    for script, status in {"exit 3": 3, "exit 124": 124, "kill -9 $$": 137, "no-such-program": 127}.items():
        result = box.json("exec", "-c", script, status=status)
        assert [result[key] for key in ("ok", "status", "exit_code", "limit_hit")] == [False, "completed", status, None]


def test_the_result_measures_the_command(box):
    job = "import time\nhog = b'x' * (48 << 20)\nwhile time.process_time() < 0.2: pass"
    result = box.json("exec", "--", "python3", "-c", job, status=0)
    assert result["duration_ms"] >= 190
    assert result["cpu_ms"] >= 150
    assert 48 * MIB <= result["peak_memory_bytes"] < 256 * MIB


def test_invalid_utf8_is_replaced_and_flagged(box):
    result = box.json("exec", "-c", r"printf 'a\377b'; printf '\357\277\275' >&2")
    assert (result["stdout"], result["stdout_lossy"]) == ("a\ufffdb", True)
    assert (result["stderr"], result["stderr_lossy"]) == ("\ufffd", False)


@pytest.mark.parametrize(("stream", "other"), [("stdout", "stderr"), ("stderr", "stdout")])
def test_a_capped_stream_keeps_its_head_and_tail(box, stream, other):
    result = box.json("exec", "-c", "{ seq 1 600000; echo FINAL; }" + (" >&2" if stream == "stderr" else ""))
    assert result[stream].startswith("1\n2\n3\n")
    assert result[stream].endswith("\n600000\nFINAL\n")
    assert abs(len(result[stream]) - MIB) < 1024
    assert (result[f"{stream}_truncated"], result[f"{other}_truncated"]) == (True, False)


def test_the_cap_is_one_mebibyte_exactly(box):
    whole = box.json("exec", "--", "cat", stdin="x" * MIB)
    assert (len(whole["stdout"]), whole["stdout_truncated"]) == (MIB, False)
    assert box.json("exec", "--", "cat", stdin="x" * (MIB + 1))["stdout_truncated"]


def test_the_cap_splits_no_character(box):
    for padding in ("", "x", "xx"):
        result = box.json("exec", "--", "cat", stdin=padding + "汉" * (MIB // 2) + padding)
        assert (result["stdout_truncated"], result["stdout_lossy"]) == (True, False)
        assert result["stdout"].count("\ufffd") == 0


@pytest.mark.not_on("kubernetes", reason="the emulated node cannot send 256 MiB within the timeout")
def test_capturing_takes_constant_memory(box):
    no_quarantine = {"ASAN_OPTIONS": box.env["ASAN_OPTIONS"] + ":quarantine_size_mb=1"}
    process = box.spawn("exec", "--json", "-c", "head -c 256M /dev/zero; touch written; cat", env=no_quarantine)
    wait_until((box.workspace / "written").exists, "the output", 4 * PATIENCE)
    peak_kib = int(proc_file(process.pid, "status").split(b"VmHWM:")[1].split()[0])
    assert peak_kib < 128 * 1024


# Timeouts and signals


@pytest.mark.parametrize(
    "script",
    ["sleep 99 | cat", "setsid sleep 99 & wait", "trap '' TERM HUP INT; (setsid sleep 99 &); sleep 99"],
    ids=["pipeline", "setsid", "stubborn"],
)
def test_a_timeout_ends_the_whole_tree(box, where, script):
    result = box.run("exec", *where, "--timeout", 1, "-c", f"echo so far; {script}")
    assert (result.returncode, result.stdout) == (124, "so far\n")
    wait_until(lambda: not box.running("sleep 99"), "the tree to end")


@pytest.mark.parametrize("wait", ["sleep 99", "kill -STOP $$"])
def test_a_timeout_lets_a_script_drop_its_lock(box, wait):
    script = f"mkdir lock; trap 'sleep 0.1 && rmdir lock && echo dropped; exit 0' TERM; {wait}"
    result = box.json("exec", "--timeout", 1, "-c", script, status=124)
    assert (result["status"], result["stdout"]) == ("timed_out", "dropped\n")


def test_a_timeout_in_json(box):
    result = box.json("exec", "--timeout", 1, "-c", "echo so far; sleep 99", status=124)
    assert [result[key] for key in ("ok", "status", "exit_code", "stdout")] == [False, "timed_out", None, "so far\n"]
    assert result["duration_ms"] >= 990


def test_a_timeout_holds_while_nobody_reads(box, where):
    process = box.spawn("exec", *where, "--timeout", 1.5, "yes")
    read_until(process.stdout, b"y\n")
    wait_until(lambda: not box.running("yes"), "the command to be killed")
    process.communicate(timeout=PATIENCE)
    assert process.returncode == 124


def test_a_command_within_its_timeout_returns_at_once(box):
    assert box.sh("echo quick", "--timeout", 3600) == "quick\n"


def test_signals_are_forwarded(box, where):
    names = ["INT", "QUIT", "USR1", "USR2"]
    traps = "".join(f"trap 'echo {name}' {name}; " for name in names)
    process = box.start(traps + "echo ready; while :; do sleep 0.05; done", *where)
    for name in names:
        process.send_signal(signal.Signals[f"SIG{name}"])
        assert read_until(process.stdout, b"\n") == f"{name}\n".encode()


@pytest.mark.parametrize("name", ["TERM", "HUP"])
def test_a_command_may_tidy_up_when_told_to_end(box, where, name):
    process = box.start(f"trap 'echo tidied; exit 7' {name}; echo ready; while :; do sleep 0.05; done", *where)
    process.send_signal(signal.Signals[f"SIG{name}"])
    assert process.communicate(timeout=PATIENCE)[0] == b"tidied\n"
    assert process.returncode == 7


def test_an_interrupt_reaches_the_whole_pipeline(box, where):
    process = box.spawn("exec", *where, "-c", "sleep 99 | cat")
    wait_until(lambda: box.running("sleep 99") and box.running("cat"), "the pipeline to start")
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) in (130, -signal.SIGINT)
    wait_until(lambda: not box.running("sleep 99"), "the pipeline to end")


@pytest.mark.users("user")  # it waits out a grace period
def test_a_tree_that_ignores_being_told_to_end_is_killed(box):
    script = "trap '' TERM HUP; setsid sleep 99 & echo ready; wait"
    clients = {signal.SIGTERM: box.start(script), signal.SIGHUP: box.start(script, "-s", "work")}
    for number, process in clients.items():
        process.send_signal(number)
    assert [process.wait(PATIENCE) for process in clients.values()] == [137, 137]
    wait_until(lambda: not box.running("sleep 99"), "the trees to end")


def test_a_terminated_command_leaves_no_job_in_its_session(box):
    process = box.spawn("exec", "-s", "work", "-c", "setsid sleep 99 & wait")
    wait_until(lambda: box.running("sleep 99"), "the job to start")
    process.terminate()
    assert process.wait(PATIENCE) == 143
    wait_until(lambda: not box.running("sleep 99"), "the job to end")


def test_killing_the_client_ends_the_tree(box, where):
    process = box.spawn("exec", *where, "-c", "setsid sleep 99 & sleep 99")
    wait_until(lambda: len(box.running("sleep 99")) == 2, "the tree to start")
    process.kill()
    wait_until(lambda: not box.running("sleep 99"), "the tree to end")


def test_the_next_start_clears_up_after_a_killed_one_off(box):
    box.start("touch ~/file; echo ready; sleep 99").kill()
    wait_until(lambda: not box.processes(), "every process to end")
    box.sh("true")
    wait_until(lambda: not box.on_disk(), "the scratch directory to go")
