#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# tree.sh BUILD-TREE
#
# Checks a developer's built kernel tree, gives it a directory in the cache with the
# layout that kernel.sh describes, and prints that directory.
set -euo pipefail

. "$(dirname "$(readlink -f "$0")")/common.sh"
. "$here/kbuild.sh"

tree=$(realpath "$1")
missing=$(missing_options "$tree/.config")
[ -z "$missing" ] || die "rebuild the kernel in $tree with these options, which the lab needs: $missing"

for product in arch/x86/boot/bzImage modules.order Module.symvers; do
	[ -f "$tree/$product" ] || die "$tree has no $product: run 'make bzImage modules' there"
done

folder=$cache/kernels/tree-$(sha256sum <<< "$tree" | cut -c -12)
lock "$folder" "$folder.lock"
ln -sfT "$tree" "$folder/build"
install_kernel "$folder"
echo "$folder"
