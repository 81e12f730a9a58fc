"""box shell and --tty, driven from a terminal as a person would."""

import fcntl
import os
import struct
import termios

import pytest

from harness import PATIENCE, read_until, wait_until

pytestmark = pytest.mark.every_backend


class Terminal:
    """A pty that is the controlling terminal of one box command."""

    def __init__(self, box):
        self.box = box
        master, self.slave = os.openpty()
        self.master = os.fdopen(master, "r+b", buffering=0)
        self.resize(31, 97)

    def start(self, *args):
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.slave)
        options = {"wrapper": ["setsid", "--ctty"], "start_new_session": False, "env": {"TERM": "vt100"}}
        return self.box.spawn(*args, **streams, **options)

    def start_shell(self, *flags):
        process = self.start("shell", *flags)
        wait_until(self.is_raw, "box to take the terminal")
        assert self.ask("echo up") == "up"
        return process

    def is_raw(self):
        return not termios.tcgetattr(self.slave)[3] & termios.ICANON

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        self.master.write(keys.encode())

    def expect(self, text):
        return read_until(self.master, text.encode()).decode(errors="replace")

    def ask(self, command):
        """What a command prints. The quotes keep the echo of the typed line from matching the marks."""
        self.type(f"echo BEG''IN\"$({command})\"E''ND\r")
        self.expect("BEGIN")
        return self.expect("END").removesuffix("END")

    def close(self):
        self.master.close()
        os.close(self.slave)


@pytest.fixture
def terminal(box):
    terminal = Terminal(box)
    yield terminal
    terminal.close()


def test_the_shell_has_a_terminal_like_the_callers(terminal):
    process = terminal.start_shell()
    assert terminal.ask("test -t 0 && test -t 2 && stty size </dev/tty") == "31 97"
    assert terminal.ask("echo $TERM") == "vt100"
    terminal.type("exit 5\r")
    assert process.wait(PATIENCE) == 5


@pytest.mark.parametrize("flags", [(), ("-s", "work")], ids=["one-off", "session"])
def test_the_size_follows_the_window(terminal, flags):
    terminal.start("exec", *flags, "-t", "-c", "trap 'stty size' WINCH; echo ready; while :; do sleep 0.05; done")
    terminal.expect("ready")
    terminal.resize(50, 132)
    terminal.expect("50 132")


@pytest.mark.not_on("kubernetes", reason="the test cannot read the state of a process of the node's")
def test_the_shell_has_job_control(box, terminal):
    def state():
        with open(f"/proc/{pid}/stat") as file:
            return file.read().split()[2]

    process = terminal.start_shell()
    terminal.type("sleep 99\r")
    [pid] = wait_until(lambda: box.running("sleep 99"), "the job to start")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    assert state() == "T"
    terminal.type("fg\r")
    wait_until(lambda: state() == "S", "the job to go on")
    terminal.type("\x03")
    wait_until(lambda: not box.running("sleep 99"), "the job to be interrupted")
    assert terminal.ask("echo still here") == "still here"
    assert process.poll() is None


def test_the_end_of_file_key_ends_input(terminal):
    process = terminal.start("exec", "-t", "-c", "echo ready; wc -l")
    terminal.expect("ready")
    wait_until(terminal.is_raw, "box to take the terminal")
    terminal.type("a\rb\r\x04")
    terminal.expect("2\r\n")
    assert process.wait(PATIENCE) == 0


@pytest.mark.parametrize("ending", ["exit", "timeout", "signal", "stop"])
def test_the_terminal_is_left_as_it_was_found(box, terminal, ending):
    before = termios.tcgetattr(terminal.slave)
    flags = {"timeout": ["--timeout", 2], "stop": ["-s", "work"]}.get(ending, [])
    process = terminal.start("exec", "-t", *flags, "-c", "stty -echo; echo ready; read line")
    terminal.expect("ready")
    wait_until(terminal.is_raw, "box to take the terminal")
    if ending == "exit":
        terminal.type("\r")
    elif ending == "signal":
        process.terminate()
    elif ending == "stop":
        box.out("session", "stop", "work")
    process.wait(PATIENCE)
    assert termios.tcgetattr(terminal.slave) == before


def test_closing_the_terminal_ends_the_shell(box, terminal):
    process = terminal.start_shell("-s", "work")
    terminal.type("sleep 99\r")
    wait_until(lambda: box.running("sleep 99"), "the job to start")
    terminal.master.close()
    process.wait(PATIENCE)
    wait_until(lambda: not box.running("sleep 99"), "the job to end")


def test_exec_has_no_terminal_unless_asked(box, terminal):
    process = terminal.start("exec", "-c", "test -t 0 || test -t 1 || test -t 2 || echo pipes; sleep 99")
    terminal.expect("pipes")
    assert not terminal.is_raw()
    # A shell can miss an interrupt that comes while it is forking.
    wait_until(lambda: box.running("sleep 99"), "the command to settle")
    terminal.type("\x03")
    assert process.wait(PATIENCE) in (130, -2)


def test_a_terminal_can_be_asked_for_from_a_pipe(box):
    assert box.sh("test -t 0 && test -t 1 && echo out && echo err >&2", "--tty", text=False) == b"out\r\nerr\r\n"


def test_the_end_of_piped_input_reaches_a_terminal(box):
    assert box.sh("wc -l", "--tty", stdin="a\nb\n").endswith("2\r\n")


def test_a_terminal_loses_no_output_at_exit(box):
    assert box.sh("seq 20000", "--tty").split() == [str(number) for number in range(1, 20001)]


def test_the_shell_reads_a_script_from_a_pipe(box):
    result = box.run("shell", stdin="test -t 0 || echo piped\nexit 4\n")
    assert (result.returncode, result.stdout) == (4, "piped\n")
