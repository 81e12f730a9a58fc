#!/bin/sh
# Runs in a sandbox, in a skill's directory. Prints "KIND NAME" for each need that is not met, and then "done".
# usage: probe.sh NAME SHARED_ENVIRONMENT [KIND NAME]...

has_program() (
	IFS='|'
	set -f
	for program in $1; do
		command -v -- "$program" >/dev/null && return
	done
	return 1
)

has_node_module() {
	! has_program node || node -e 'require.resolve(process.argv[1])' -- "$1" 2>/dev/null
}

if [ -z "${VIRTUAL_ENV:-}" ] && /bin/sh -c "$BOX_PROBE_ENV_SCRIPT" box wanted "$1" . "$2"; then
	printf 'environment %s\n' "$1"
fi
shift 2
while [ $# -gt 0 ] && [ "$1" != python ]; do
	case $1 in
	program) has_program "$2" ;;
	variable) [ -n "$(printenv -- "$2")" ] ;;
	node_module) has_node_module "$2" ;;
	esac || printf '%s %s\n' "$1" "$2"
	shift 2
done
# The word "python" is followed by all the Python scripts.
if [ $# -gt 0 ] && has_program python3; then
	shift
	python3 -W ignore -c "$BOX_PYTHON_IMPORTS" "$@" || exit
fi
echo "done"
