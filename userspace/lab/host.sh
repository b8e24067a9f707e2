#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Copies the running kernel's image and modules to a directory in the cache with the
# layout that kernel.sh describes, and prints that directory.
set -euo pipefail

. "$(dirname "$(readlink -f "$0")")/common.sh"
. "$here/kbuild.sh"

release=$(uname -r)
image=/boot/vmlinuz-$release installed=/lib/modules/$release
[[ -e $image || ! -e $installed/vmlinuz ]] || image=$installed/vmlinuz

# need FILE WHAT PACKAGE
need() {
	[ -e "$1" ] ||
		die "--kernel host needs the running kernel's $2, but this machine has no $1; on Debian, install $3-$release"
	[ -r "$1" ] || die "--kernel host needs the running kernel's $2, but you may not read $1"
}

need "$image" image linux-image
need "$installed/kernel" modules linux-image
need "$installed/modules.dep" modules linux-image
need "$installed/build/.config" headers linux-headers
missing=$(missing_options "$installed/build/.config")
[ -z "$missing" ] || die "the running kernel, $release, lacks these options, which the lab needs: $missing"

# An upgrade can replace a kernel's files and keep its release.
stamp=$(stat -L -c '%n %s %y' "$image" "$installed/modules.dep"; realpath "$installed/build")
folder=$cache/kernels/host-$release
lock "$folder" "$folder.lock"
if [[ ! -e $folder/.complete || $(< "$folder/.complete") != "$stamp" ]]; then
	say "copying the running kernel to $folder"
	find "$folder" -mindepth 1 -delete
	mkdir -p "$folder$installed"
	cp "$image" "$folder/vmlinuz"
	# Modules that were added to the kernel are left out, because a vendor's RDMA stack does not work with rxe.
	cp -rL "$installed/kernel" "$installed"/modules.* "$folder$installed"
	ln -s "$(realpath "$installed/build")" "$folder/build"
	ln -s "$folder/build" "$folder$installed/build"
	index_modules "$folder" "$release" >&2
	echo "$stamp" > "$folder/.complete"
fi
echo "$folder"
