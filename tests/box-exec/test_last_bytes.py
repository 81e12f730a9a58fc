"""What a command sends just before its sandbox ends still reaches the server."""

import socket

from harness import PATIENCE


def test_a_one_off_that_sends_and_exits_is_heard(box):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        port = listener.getsockname()[1]
        for _ in range(10):
            script = f"echo bye >/dev/tcp/127.0.0.1/{port}"
            box.out("exec", "--allow-host", f"localhost:{port}", "--", "bash", "-c", script)
            with listener.accept()[0] as peer:
                assert peer.recv(9) == b"bye\n"
