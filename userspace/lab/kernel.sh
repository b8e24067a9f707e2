#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# kernel.sh 5.10|6.1|6.12|backports|debug|source
#
# Puts one of the lab's kernels in the cache if it is not there yet, and prints its
# directory. Nothing is installed on the host. A kernel's directory holds:
#
#	vmlinuz
#	lib/modules/RELEASE/
#	build/			the build tree, for KDIR
#	build/.usr/		the /usr to build with, for a kernel of another Debian release
#
# "source" is the tree that the debug kernel is built from.
set -euo pipefail

. "$(dirname "$(readlink -f "$0")")/common.sh"
. "$here/kbuild.sh"

# Prints the first dependency of package $1 whose name starts with $2.
dependency() {
	apt-cache depends "$1" |
		awk -v prefix="$2" '$1 ~ /Depends:/ && index($2, prefix) == 1 && !n++ { print $2 }' |
		grep . || die "apt cannot find the package $1; check that it uses Debian 12's sources, and run 'apt-get update'"
}

# unpack DIRECTORY PACKAGE...
unpack() {
	local folder=$1 deb

	shift
	say "downloading $* into $folder"
	(cd "$folder" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$@")
	for deb in "$folder"/*.deb; do
		dpkg-deb -x "$deb" "$folder"
		rm "$deb"
	done
}

# relocate DIRECTORY RELEASE makes Debian's packages work where they were unpacked.
relocate() {
	ln -s "usr/src/linux-headers-$2" "$1/build"
	# This Makefile refers to the headers by the path where they would be installed.
	sed -i "s|/usr/src/|$1/usr/src/|" "$1/build/Makefile"
	index_modules "$1" "$2"
}

# make_stock DIRECTORY FLAVOUR
make_stock() {
	local folder=$1 image headers common release

	image=$(dependency "linux-image-$2" linux-image-)
	release=${image#linux-image-}
	headers=linux-headers-$release
	common=$(dependency "$headers" linux-headers-)
	unpack "$folder" "$image" "$headers" "$common" "$(dependency "$headers" linux-kbuild-)"

	[ -d "$folder/lib" ] || ln -s usr/lib "$folder/lib"
	ln -s "boot/vmlinuz-$release" "$folder/vmlinuz"
	relocate "$folder" "$release"
}

# make_foreign DIRECTORY SUITE [NEWER-SUITE]
# The headers of another Debian release need its compiler and C library. No package script is run.
make_foreign() {
	local folder=$1 merged mirror release

	"$here/packages.sh" --check backports
	# shellcheck disable=SC2016 # apt's own variable
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p | grep .) ||
		die "apt has no package list from a Debian mirror; run 'apt-get update'"
	say "unpacking the kernel of ${3-$2} and its compiler into $folder"
	mmdebstrap --variant=extract --mode=chrootless --aptopt="APT::Default-Release \"${3-$2}\"" \
		--include=linux-image-amd64,linux-headers-amd64,binutils,make \
		--include=bash,coreutils,dash,diffutils,findutils,grep,mawk,sed \
		"$2" "$folder" "deb $mirror $2 main" ${3:+"deb $mirror $3 main"}

	# Debian 11 keeps these outside /usr, which is all that module.sh mounts.
	for merged in bin lib lib64; do
		[[ -L $folder/$merged || ! -d $folder/$merged ]] && continue
		cp -al "$folder/$merged" "$folder/usr"
		rm -r "${folder:?}/$merged"
		ln -s "usr/$merged" "$folder/$merged"
	done
	release=$(ls "$folder/lib/modules")
	ln -s "boot/vmlinuz-$release" "$folder/vmlinuz"
	[ -e "$folder/vmlinuz" ] || ln -sf "lib/modules/$release/vmlinuz" "$folder/vmlinuz"
	relocate "$folder" "$release"
	ln -s ../.. "$folder/build/.usr"
	ln -s mawk "$folder/usr/bin/awk"
}

make_source() {
	unpack "$1" linux-source-6.12
	tar -C "$1" --strip-components=1 -xf "$1"/usr/src/linux-source-6.12.tar.xz
	rm -r "${1:?}"/usr/{src,share}
}

make_debug() {
	local source

	"$here/packages.sh" --check debug
	source=$("$0" source)
	say "building the debug kernel in $1; this happens once and takes about 20 minutes on two cores"
	debug_make "$source" "$1/build" KCONFIG_ALLCONFIG="$here/debug.config" allnoconfig
	debug_make "$source" "$1/build" bzImage modules
	install_kernel "$1"
}

case ${1-} in
5.10) name=5.10 recipe=(make_foreign bullseye) ;;
6.1) name=6.1 recipe=(make_stock amd64) ;;
6.12) name=6.12 recipe=(make_stock 6.12-amd64) ;;
backports) name=backports recipe=(make_foreign trixie trixie-backports) ;;
source) name=source recipe=(make_source) ;;
debug) name=debug-$(grep ^CONFIG "$here/debug.config" | sha256sum | cut -c -12) recipe=(make_debug) ;;
*) die "usage: $0 5.10|6.1|6.12|backports|debug|source" ;;
esac

folder=$cache/kernels/$name
lock "$folder" "$folder.lock"
if [ ! -e "$folder/.complete" ]; then
	find "$folder" -mindepth 1 -delete
	"${recipe[0]}" "$folder" "${recipe[@]:1}" >&2
	touch "$folder/.complete"
fi
echo "$folder"
