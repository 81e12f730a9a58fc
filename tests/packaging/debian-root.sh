#!/bin/sh
# A minimal root of this machine's own Debian or Ubuntu release, from the mirror that its apt uses. Needs root.
#   debian-root.sh archive                 prints the path of its tarball, which is made once
#   debian-root.sh enter DIR COMMAND...    runs COMMAND in an unpacked one; no mount or process outlasts it
#   debian-root.sh install DIR PACKAGE     installs a package there, by its name or its path inside, with what it needs
set -eu
# shellcheck source=packaging/retry.sh
. "$(dirname "$0")/../../packaging/retry.sh"

mirror() {
	# shellcheck disable=SC2016 # the fields are apt's
	apt-get indextargets --format '$(REPO_URI)' "Release: $1" 'Component: main' 'Identifier: Packages' | head -n 1
}

# The packages that one attempt has fetched are kept for the next.
bootstrap() {
	rm -rf --one-file-system "$scratch/root" &&
		mkdir -p "$scratch/cache" "$scratch/root/etc/dpkg/dpkg.cfg.d" &&
		echo force-unsafe-io >"$scratch/root/etc/dpkg/dpkg.cfg.d/unsafe-io" &&
		unshare --mount debootstrap --variant=minbase --cache-dir="$scratch/cache" "$1" "$scratch/root" "$(mirror "$1")"
}

make_archive() {
	scratch=$(mktemp -d)
	trap 'rm -rf --one-file-system "$scratch"' EXIT
	retry bootstrap "$1" >&2
	rm -f "$scratch"/root/var/cache/apt/archives/*.deb
	tar -cf "$2.$$" -C "$scratch/root" .
	mv "$2.$$" "$2"
}

# Where the kernel sees a chroot it refuses user namespaces, hence pivot_root.
pivot() {
	root=$1
	shift
	mount --bind "$root" "$root"
	cp /etc/resolv.conf /etc/hosts "$root/etc"
	apt-config dump Acquire >"$root/etc/apt/apt.conf.d/50host"
	mount -t proc proc "$root/proc"
	mount --rbind /sys "$root/sys"
	mount --rbind /dev "$root/dev"
	cd "$root"
	pivot_root . .
	umount --lazy .
	cd /
	exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive \
		http_proxy="${http_proxy-}" https_proxy="${https_proxy-}" "$@"
}

umask 022
case ${1-} in
archive)
	# shellcheck source=/dev/null
	suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
	archive=${XDG_CACHE_HOME:-$HOME/.cache}/box-test/$suite-minbase.tar
	mkdir -p "${archive%/*}"
	[ -e "$archive" ] || make_archive "$suite" "$archive"
	echo "$archive"
	;;
enter)
	shift
	exec unshare --mount --pid --kill-child "$0" pivot "$@"
	;;
install)
	retry "$0" enter "$2" sh -c "apt-get -qq update && apt-get -qq install --no-install-recommends $3"
	;;
pivot)
	shift
	pivot "$@"
	;;
*)
	echo "usage: $0 archive | enter DIR COMMAND... | install DIR PACKAGE" >&2
	exit 2
	;;
esac
