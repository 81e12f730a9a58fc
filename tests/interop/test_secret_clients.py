"""Clients that the other tests do not need to have trust the gateway of a sandbox with a secret, and the system too."""

import shutil
import subprocess

import pytest

import peers
from keyed_site import FLAGS, VALUE, add_to_system, api_fixture, other_fixture  # noqa: F401

# Only root can add an authority to the made-up machine.
pytestmark = pytest.mark.users("root")
SLOW_BUILD = 300

# This is installed on import, because the first test takes the network away.
(PACKAGES,) = peers.python_with("requests==2.32.5", "httpx==0.28.1").parents[1].glob("lib/*/site-packages")

PYTHON = """
import os, sys, MODULE
print(MODULE.get(sys.argv[1], headers={"Authorization": "Bearer " + os.environ["KEY"]}).text)
"""

GO = """
package main

import ("io"; "net/http"; "os")

func main() {
    request, _ := http.NewRequest("GET", os.Args[1], nil)
    request.SetBasicAuth("bob", os.Getenv("KEY"))
    response, err := http.DefaultClient.Do(request)
    if err != nil { panic(err) }
    io.Copy(os.Stdout, response.Body)
}
"""

JAVA = """
import java.net.URI;
import java.net.http.*;

class Main {
    public static void main(String[] words) throws Exception {
        var token = "Bearer " + System.getenv("KEY");
        var request = HttpRequest.newBuilder(URI.create(words[0])).header("Authorization", token).build();
        System.out.println(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""

CLIENTS = {
    "requests": ("python3", "main.py", PYTHON.replace("MODULE", "requests")),
    "httpx": ("python3", "main.py", PYTHON.replace("MODULE", "httpx")),
    "go": ("go", "main.go", GO),
    "java": ("java", "Main.java", JAVA),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_needs_no_set_up(box, api, other, client):
    runner, name, source = CLIENTS[client]
    program = shutil.which(runner, path="/usr/local/go/bin:/usr/local/bin:/usr/bin")
    if not program:
        pytest.skip(f"{client} is not installed")
    box.write(name, source)
    command = f"{runner} {name}"
    # In a new sandbox, Go would first compile its whole library.
    if client == "go":
        subprocess.run([program, "build", "-o", "main", name], cwd=box.workspace, check=True, timeout=SLOW_BUILD)
        command = "./main"
    add_to_system(box, other)
    flags = [
        *FLAGS,
        "--allow-host=other.test",
        "--profile=build",
        f"--mount={PACKAGES}:/site",
        "-e",
        "PYTHONPATH=/site",
    ]
    script = f"for site in api other; do {command} https://$site.test/; done"
    assert box.sh(script, *flags, timeout=SLOW_BUILD).replace("\n", "") == "hellohello"
    assert api.seen == [VALUE] and other.seen[0].startswith("stand_in_")
