#!/bin/sh
# Cross-builds every program for arm64 in the directory given, on Debian with gcc-aarch64-linux-gnu.
# The libraries are unpacked under ~/.cache/box-test, so dpkg needs no second architecture.
set -eu
cd "$(dirname "$0")/.."
. packaging/retry.sh

sysroot=${XDG_CACHE_HOME:-$HOME/.cache}/box-test/arm64-$(cksum <packaging/debian/control | cut -d' ' -f1)

apt_arm64() {
	apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
		-o Dir::State="$scratch" -o Dir::State::status=/dev/null -o Dir::Cache="$scratch" -o Debug::NoLocking=1 "$@"
}

download() {
	apt_arm64 update || echo "going on with the package lists that could be had" >&2
	# Where llhttp is not a library, this machine's copy of its C files serves.
	# shellcheck disable=SC2046 # a list of words
	apt_arm64 install --download-only --no-install-recommends $(apt-cache pkgnames libllhttp-dev) \
		$(sed -n 's/^ \(z*lib[^ ]*-dev\),$/\1/p' packaging/debian/control)
}

make_sysroot() {
	scratch=$sysroot.$$
	trap 'rm -rf "$scratch"' EXIT
	mkdir -p "$scratch/lists/partial" "$scratch/archives/partial" "$scratch/root/usr/lib"
	ln -s usr/lib "$scratch/root/lib"
	retry download
	for package in "$scratch"/archives/*.deb; do
		case ${package##*/} in
		libperl* | libpython*) ;;
		*-dev_* | lib* | zlib*) dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$scratch/root" ;;
		esac
	done
	find "$scratch/root" -lname '/*' -printf "$sysroot%l\\0%p\\0" | xargs -0 -r -n 2 ln -sfn
	mv "$scratch/root" "$sysroot"
}

[ -d "$sysroot" ] || make_sysroot
libraries=$sysroot/usr/lib/aarch64-linux-gnu
PKG_CONFIG_SYSROOT_DIR=$sysroot PKG_CONFIG_LIBDIR=$libraries/pkgconfig:$sysroot/usr/share/pkgconfig \
	make BUILD="$1" CC="aarch64-linux-gnu-gcc --sysroot=$sysroot" AR=aarch64-linux-gnu-ar \
	LDFLAGS="-L$libraries -Wl,-rpath-link,$libraries" all

readelf --file-header "$1/bin/box-init" | grep -q AArch64
# The filter's first test is of the architecture, and this is AUDIT_ARCH_AARCH64.
grep -q 0xc00000b7 "$1/obj/filter.inc"
