#!/bin/sh
# A skill's Python environment, as seen from inside a sandbox.
# usage: python-env.sh VERB NAME SKILL_DIRECTORY SHARED_ENVIRONMENT [ARG...]
#   use STATE_DIRECTORY on|off   Prints the path of the environment for a command: the shared one, or else one of the
#                                workspace's own, which it builds if it can. Prints nothing if there is none.
#   setup [PACKAGE...]           Builds the shared one, with $BOX_PYTHON_HOOK as its sitecustomize.py.
#   current                      Succeeds if the shared one fits the skill and the sandbox's Python.
#   wanted                       Succeeds if the skill has requirements or has been set up.
set -u
verb=$1 name=$2 skill=$3 shared=$4
shift 4

has_requirements() {
	grep -qsv '^[[:space:]]*\(#\|$\)' requirements.txt
}

# A pyproject.toml often holds only the settings of tools.
is_package() {
	[ -f setup.py ] || grep -qs '^\[build-system\]' pyproject.toml || grep -qs '^\[options\]' setup.cfg
}

has_dependencies() {
	grep -qs '^[[:space:]]*dependencies[[:space:]]*=' pyproject.toml
}

needs_packages() {
	has_requirements || is_package || has_dependencies
}

describe_inputs() {
	readlink -f "$1" && sha256sum requirements*.txt pyproject.toml setup.py setup.cfg 2>/dev/null
}

pip_install() {
	[ "$network" = on ] || set -- --no-index --retries 0 "$@"
	"$venv/bin/python" -m pip install --disable-pip-version-check --no-input --no-cache-dir "$@"
}

list_dependencies() {
	"$python" -I -c 'import tomllib
print(*tomllib.load(open("pyproject.toml", "rb")).get("project", {}).get("dependencies", []), sep="\n")'
}

install_all() {
	if has_requirements; then
		pip_install -r requirements.txt "$@"
	elif ! needs_packages; then
		[ $# = 0 ] || pip_install "$@"
	elif ! is_package && list_dependencies >requirements.txt; then
		pip_install -r requirements.txt "$@"
	else
		pip_install . "$@"
	fi
}

# Makes $venv. pip writes in the directory of a package that it builds, so it gets a copy of the skill, at $copy.
build() {
	cp -R "$skill/." "$copy" && chmod -R u+w "$copy" && "$python" -I -m venv "$venv" && (cd "$copy" && install_all "$@")
}

shared_is_current() {
	[ -x "$shared/bin/python" ] && [ "$(cat "$shared/stamp" 2>/dev/null)" = "$(describe_inputs "$shared/bin/python")" ]
}

set_up() {
	[ -n "$python" ] || { echo "the sandbox has no python3" >&2 && return 1; }
	umask 022
	venv=$shared copy=$(mktemp -d) network=on
	build "$@" && mkdir -p "$venv/hook" && printf %s "$BOX_PYTHON_HOOK" >"$venv/hook/sitecustomize.py" || return
	describe_inputs "$venv/bin/python" >"$venv/stamp"
	shared_is_current
}

own_is_current() {
	[ -x "$state/venv/bin/python" ] && [ "$(cat "$state/stamp" 2>/dev/null)" = "$state $inputs" ]
}

may_build_offline() {
	is_package || [ -n "$(find . \( -name '*.whl' -o -name '*.tar.gz' -o -name setup.py \) -print -quit)" ]
}

# Offline, the same inputs would fail in the same way before every command.
build_own() {
	[ "$network" = on ] || [ "$(cat "$state/stamp" 2>/dev/null)" != "failed $inputs" ] || return
	venv=$state/venv copy=$state/source
	rm -rf "$state/stamp" "$venv" "$copy"
	outcome=failed
	build >"$state/log" 2>&1 && outcome=$state
	rm -rf "$copy"
	printf '%s\n' "$outcome $inputs" >"$state/stamp"
	own_is_current
}

provide_own() {
	[ -n "$python" ] || return
	inputs=$(describe_inputs "$python")
	own_is_current && return
	[ "$network" = on ] || may_build_offline || return
	# With a read-only workspace, it lasts only as long as the sandbox.
	{ mkdir -p "$state" && [ -w "$state" ]; } 2>/dev/null || state=$HOME/.skill-envs/$name
	mkdir -p "$state" && (flock 9 && { own_is_current || build_own; }) 9>>"$state/lock"
}

use() {
	state=$1 network=$2
	if shared_is_current; then
		printf '%s\n' "$shared"
	elif needs_packages && provide_own; then
		printf '%s\n' "$state/venv"
	elif needs_packages; then
		printf 'box: the Python packages of the skill %s may be missing: the operator installs them with "%s"\n' \
			"$name" "box skill setup $name" >&2
		[ ! -f "$state/log" ] || printf 'box: the output of the last try is in %s\n' "$state/log" >&2
	fi
}

cd "$skill" || exit
python=$(command -v python3 || command -v python)
case $verb in
use) use "$@" ;;
setup) set_up "$@" ;;
current) shared_is_current ;;
wanted) needs_packages || [ -d "$shared" ] ;;
esac
