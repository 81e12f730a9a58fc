"""A project's sandbox has the toolchains on the caller's PATH. These are made-up installations, laid out as each
manager's own are; tests/interop/test_projects.py has real ones."""

import os
import subprocess

import pytest

from harness import ENCLOSURES

pytestmark = pytest.mark.backends(*ENCLOSURES)

SECRET = "token-3f9a"


@pytest.fixture
def project(box):
    return box.mkdir(box.root / "work/project")


def program(box, path, script="echo ran"):
    return box.write(box.home / path, f"#!/bin/sh\n{script}\n", 0o755)


def link(box, path, target):
    box.mkdir(path.parent)
    path.symlink_to(target)
    box.own(path)


def on_path(box, *directories, **variables):
    path = ":".join([*(str(box.home / directory) for directory in directories), box.env["PATH"]])
    return {"PATH": path, "XDG_DATA_HOME": None, "BOX__LOCAL__HOST_ROOT": box.data, **variables}


def secrets_seen(box, project, env):
    return box.sh(f"grep -rs {SECRET} {box.home} ~ /*.toml; env | grep {SECRET}; true", "-w", project, env=env)


# The directory on PATH, a file that its programs need, and the credentials beside them.
LAYOUTS = {
    "cargo": (".cargo/bin", ".cargo/bin/needed", [".cargo/credentials.toml", ".cargo/config.toml"]),
    "go": ("sdk/go1.22/bin", "sdk/go1.22/pkg/tool/needed", ["sdk/notes"]),
    "gopath": ("go/bin", "go/bin/needed", ["go/src/private/.env"]),
    "pyenv": (".pyenv/shims", ".pyenv/versions/3.12.1/lib/needed", [".pyenv/versions/3.12.1/pip.conf"]),
    "nvm": (".nvm/versions/node/v20.1.0/bin", ".nvm/versions/node/v20.1.0/lib/needed",
            [".nvm/versions/node/v20.1.0/etc/npmrc", ".nvm/.npmrc"]),
    "conda": ("miniconda3/envs/a/bin", "miniconda3/envs/a/lib/needed",
              ["miniconda3/.condarc", "miniconda3/envs/a/.condarc", "miniconda3/envs/a/conda-meta/state"]),
    "sdkman": (".sdkman/candidates/maven/3.9.6/bin", ".sdkman/candidates/maven/3.9.6/boot/needed",
               [".sdkman/candidates/maven/3.9.6/conf/settings.xml"]),
    "mise": (".local/share/mise/shims", ".local/share/mise/installs/node/20.1.0/bin/needed",
             [".local/share/mise/installs/node/20.1.0/etc/npmrc"]),
    "asdf": (".asdf/shims", ".asdf/installs/nodejs/20.1.0/lib/needed", [".asdf/installs/nodejs/20.1.0/etc/npmrc"]),
    "volta": (".volta/bin", ".volta/tools/user/platform.json", [".volta/hooks.json"]),
    "homebrew": (".linuxbrew/bin", ".linuxbrew/Cellar/jq/1.7/needed", [".linuxbrew/etc/npmrc", ".linuxbrew/var/db"]),
}  # fmt: skip


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_toolchain_runs_read_only_and_without_its_credentials(box, project, name):
    directory, needed, credentials = LAYOUTS[name]
    tool = program(box, f"{directory}/tool", f"cat {box.write(box.home / needed, name)}")
    for path in [*credentials, ".npmrc", ".condarc", "bin/deploy"]:
        box.write(box.home / path, SECRET, 0o755)
    env = on_path(box, directory, "bin")
    assert box.sh(f"tool; ! touch {tool} 2>/dev/null", "-w", project, env=env) == name
    assert secrets_seen(box, project, env) == ""
    assert not any(project.iterdir())


@pytest.mark.users("root")
def test_a_bin_under_opt_is_shown_without_the_rest(box, project):
    program(box, "opt/app/bin/tool")
    box.write(box.home / "opt/app/etc/password", SECRET)
    wrapper = ["unshare", "-m", "sh", "-c", f'mount --bind {box.home}/opt /opt && exec "$@"', "sh"]
    if not os.path.isdir("/opt"):
        pytest.skip("there is no /opt to cover")
    env = on_path(box, "/opt/app/bin")
    assert box.sh("tool; ls /opt/app", "-w", project, env=env, wrapper=wrapper) == "ran\nbin\n"


def test_the_order_of_path_and_the_current_version_hold(box, project):
    for version in ("17", "21"):
        program(box, f".sdkman/candidates/java/{version}/bin/sort", f"echo {version}")
    link(box, box.home / ".sdkman/candidates/java/current", "21")
    home = box.home / ".sdkman/candidates/java/current"
    env = on_path(box, home / "bin", JAVA_HOME=home)
    assert box.sh("sort; $JAVA_HOME/bin/sort", "-w", project, env=env) == "21\n21\n"
    assert box.sh("echo a | sort", "-w", project, env=env | {"PATH": f"/usr/bin:{env['PATH']}"}) == "a\n"
    assert box.sh("echo $PATH", "-w", project, "-e", "PATH=/bin", env=env) == "/bin\n"


def test_of_local_bin_only_managers_and_installed_tools_are_shown(box, project):
    python = program(box, ".local/share/uv/python/cpython-3.12/bin/python3", "echo python")
    program(box, ".local/bin/uv", "ls $UV_PYTHON_INSTALL_DIR")
    program(box, ".local/bin/deploy", f"echo {SECRET}")
    link(box, box.home / ".local/bin/linked", program(box, "dotfiles/bin/linked", f"echo {SECRET}"))
    box.write(box.home / ".local/share/uv/credentials/credentials.toml", SECRET)
    for name, root in [("black", ".local/share/pipx/venvs"), ("ruff", ".local/share/uv/tools")]:
        venv = box.home / root / name
        box.write(venv / "pyvenv.cfg", f"home = {python.parent}\n")
        box.write(venv / "pipx_metadata.json", SECRET)
        link(box, venv / "bin/python", python)
        link(box, box.home / ".local/bin" / name, program(box, venv / "bin" / name, f"{venv}/bin/python"))
    env = on_path(box, ".local/bin")
    assert box.sh("uv; black; ruff", "-w", project, env=env) == "cpython-3.12\npython\npython\n"
    assert secrets_seen(box, project, env) == ""


def test_versions_that_are_chosen_outside_the_project_hold(box, project):
    for path in (".cargo/bin/rustup", ".pyenv/shims/python", ".local/share/mise/shims/node"):
        program(box, path)
    overrides = {project.parent: "above", project / "sub": "below", box.root: "far", "/elsewhere": "other"}
    settings = "".join(f'"{path}" = "{name}"\n' for path, name in overrides.items())
    box.write(box.home / ".rustup/settings.toml", f'default_toolchain = "stable"\n[overrides]\n{settings}')
    box.write(project.parent / ".python-version", "3.11\n")
    box.write(box.home / ".tool-versions", "perl 5.30\nruby 3.3\n")
    box.write(project.parent / ".tool-versions", "# pinned\r\nperl 5.40\r\n")
    box.write(box.root / "config/mise/config.toml", f'[env]\nKEY = "{SECRET}"\n[tools]\nnode = "20"\n')
    env = on_path(box, ".cargo/bin", ".pyenv/shims", ".local/share/mise/shims", MISE_GO_VERSION="1.22")
    env["MISE_GITHUB_TOKEN"] = SECRET
    script = "cat $RUSTUP_HOME/settings.toml ../.python-version ~/.tool-versions ~/.config/mise/config.toml"
    lines = box.sh(f"{script}; echo $MISE_GO_VERSION", "-w", project, env=env).splitlines()
    assert [line for line in lines if line] == [
        *['default_toolchain = "stable"', "[overrides]", '"/" = "above"', '"/workspace/sub" = "below"'],
        *["3.11", "perl 5.40", "ruby 3.3", "[tools]", 'node = "20"', "1.22"],
    ]
    assert secrets_seen(box, project, env) == ""


@pytest.mark.parametrize("base", [".pyenv/versions/3.12.1", ".local/share/uv/python/cpython-3.12", "miniforge3"])
def test_a_venv_has_its_interpreter_though_that_is_not_on_path(box, project, base):
    python = program(box, f"{base}/bin/python3")
    box.write(project / ".venv/pyvenv.cfg", f"home = {python.parent}\n")
    link(box, project / ".venv/bin/python", python)
    assert box.out("exec", "-w", project, ".venv/bin/python", env=on_path(box)) == "ran\n"


@pytest.mark.parametrize("named", ["private/bin", "bin", ".pyenv/../private/bin", ".pyenv/cache"])
def test_the_workspace_cannot_ask_for_anything_else(box, project, named):
    box.mkdir(box.home / ".pyenv/versions")
    program(box, os.path.normpath(f"{named}/python3"), f"echo {SECRET}")
    for marker in ("pyvenv.cfg", "conda-meta/history", "lib/os.py"):
        box.write(box.home / "private" / marker, SECRET)
    box.write(project / ".venv/pyvenv.cfg", f"home = {box.home / named}\n")
    link(box, project / ".venv/bin/python", box.home / named / "python3")
    link(box, project / "tools", box.home / "private")
    os.mkfifo(box.mkdir(project / "venv") / "pyvenv.cfg")
    assert secrets_seen(box, project, on_path(box, project / ".venv/bin", project / "tools/bin")) == ""


def test_nor_can_an_earlier_workspace_that_is_on_path(box, project):
    private = program(box, "private/bin/python3", f"echo {SECRET}").parent
    box.write(private.parent / "pyvenv.cfg", "")
    earlier = box.mkdir(box.root / "earlier")
    plant = f"mkdir bin tools; echo 'home = {private}' >pyvenv.cfg; ln -s {private} lib"
    box.sh(f"{plant}; ln -s {private}/python3 bin/python; cp -P bin/python tools", "-w", earlier)
    assert secrets_seen(box, project, on_path(box, earlier / "bin", earlier / "tools")) == ""


def test_the_home_is_never_taken_for_an_installation(box, project):
    program(box, "bin/javac", f"echo {SECRET}")
    box.write(box.home / "lib/notes", SECRET)
    link(box, box.home / ".pyenv/versions", box.home)
    program(box, ".pyenv/shims/python")
    env = on_path(box, "bin", ".pyenv/shims", ".", CARGO_HOME=box.home, JAVA_HOME=box.home)
    assert secrets_seen(box, project, env) == ""


def test_fetched_dependencies_are_there_unless_the_sandbox_can_fetch_its_own(box, project):
    caches = [".cargo/registry", "go/pkg/mod", ".m2/repository"]
    for cache in caches:
        box.write(box.home / cache / "fetched", "x", 0o600)
    box.write(box.home / ".m2/settings.xml", SECRET)
    read = "cd; cat " + " ".join(f"{cache}/fetched" for cache in caches)
    assert box.sh(f"{read}; ! touch .m2/repository/new 2>/dev/null", "-w", project) == "xxx"
    assert secrets_seen(box, project, {}) == ""
    assert box.sh("find ~ -mindepth 1 -type d", "-w", project, "--network", "on") == ""


def test_with_an_allow_list_a_build_adds_to_its_own_view_of_what_was_fetched(box, project, tmp_path):
    probe = "mkdir l u w && unshare -Urm mount -t overlay -o lowerdir=l,upperdir=u,workdir=w,userxattr none l"
    if subprocess.run(probe, shell=True, cwd=tmp_path, capture_output=True, check=False).returncode:
        pytest.skip("this kernel or filesystem gives a user no overlay")
    jar = box.write(box.home / ".m2/repository/org/jar", "old\n", 0o600)
    script = "cd ~/.m2/repository; echo new >>org/jar; mkdir org/more; cat org/jar; ls . org; echo $CARGO_NET_OFFLINE"
    box.mkdir(box.home / ".cargo/registry")
    seen = box.sh(script, "-w", project, "--allow-host", "api.invalid")
    assert seen.split() == ["old", "new", ".:", "org", "org:", "jar", "more"]
    assert jar.read_text() == "old\n" and list(jar.parent.iterdir()) == [jar]


def test_a_changed_path_keeps_the_session(box, project):
    old, new = (f".nvm/versions/node/{version}/bin" for version in ("v18", "v20"))
    program(box, f"{old}/node", "echo 18")
    link(box, box.home / ".local/bin/node", program(box, f"{new}/node", "echo 20"))
    session = ["-s", "work", "-w", project]
    assert box.sh("node; echo kept >/tmp/mark", *session, env=on_path(box, old)) == "18\n"
    assert box.sh("node; cat /tmp/mark", *session, env=on_path(box, ".local/bin")) == "20\nkept\n"
    assert box.sh("node", "-s", "work") == "20\n"
    assert box.session("work")["mounts"] == []
    assert box.json("exec", *session, "--no-toolchains", "--", "true")["code"] == "session_conflict"


def test_a_changed_path_keeps_the_session_that_box_named(box, project):
    for version in ("v18", "v20"):
        program(box, f".nvm/versions/node/{version}/bin/node", f"echo {version}")
        env = on_path(box, f".nvm/versions/node/{version}/bin")
        result = box.json("call", "exec", "-w", project, stdin='{"command": "node >>/tmp/all; cat /tmp/all"}', env=env)
    assert result["stdout"].split() == ["v18", "v20"]


def test_not_found_says_why_and_names_the_flag(box, project):
    program(box, ".cargo/bin/compiler")
    script = program(box, "bin/deploy")
    env = on_path(box, ".cargo/bin", "bin")

    def complaint(*args):
        result = box.run("exec", *args, env=env)
        assert result.returncode == 127
        return result.stderr

    assert "-w DIR" in complaint("compiler")
    assert "leave out --no-toolchains" in complaint("-w", project, "--no-toolchains", "compiler")
    assert f"--mount '{script}' shows it" in complaint("-w", project, "-c", "cd . && A=1 deploy now")
    assert box.out("exec", "-w", project, "--mount", script, "deploy", env=env) == "ran\n"
    assert "hidden" not in complaint("-s", "work", "-w", project, "-c", "compiler; no-such-program")
    assert "hidden" not in complaint("-s", "work", "-c", "compiler; no-such-program")
    assert str(script) in box.json("call", "exec", "-w", project, stdin='{"command": "deploy"}', env=env)["hint"]
