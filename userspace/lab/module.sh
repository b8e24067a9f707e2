#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# module.sh BUILD-TREE SOURCE-DIRECTORY [MAKE-ARGUMENT...]
#
# Builds an out-of-tree module for one kernel, and prints the directory that holds it.
# Kbuild writes beside the sources, so each build works on its own copy in the cache.
set -euo pipefail

. "$(dirname "$(readlink -f "$0")")/common.sh"

build=$(realpath "$1") source=$(realpath "$2")
shift 2
folder=$cache/modules/$(printf '%s\n' "$build" "$source" "$@" | sha256sum | cut -c -16)
lock "$folder" "$folder/.lock"

# A new checkout starts from the objects of the last one, and recompiles only what differs.
last=$cache/modules/last-$(printf '%s\n' "$build" "${source#"$root"}" "$@" | sha256sum | cut -c -16)
if [[ ! -e $folder/Kbuild && -e $last/Kbuild ]]; then
	earlier=$(readlink "$last")
	flock "$cache/modules/$earlier/.lock" cp -a "$cache/modules/$earlier/." "$folder"
	find "$folder" -name '.*.o.cmd' -exec sed -i "s/$earlier/${folder##*/}/g" {} +
fi

rsync --recursive --checksum --delete --prune-empty-dirs --exclude='.?*' --exclude='*.mod.c' \
	--include='*/' --include='*.[ch]' --include=Kbuild --include='*.mk' --exclude='*' "$source/" "$folder"

make=(make)
[ ! -d "$build/.usr" ] || make=(bwrap --dev-bind / / --ro-bind "$build/.usr" /usr --setenv LANG C make)

unset MAKEFLAGS
# Debug information makes the build and each insmod slower, and BTF needs pahole and vmlinux.
# OFA_DIR is cleared because the guest does not run the host's vendor RDMA stack.
"${make[@]}" -s -C "$build" M="$folder" CONFIG_DEBUG_INFO= CONFIG_DEBUG_INFO_BTF_MODULES= OFA_DIR= \
	-j"$(nproc)" "$@" modules >&2 || die "$source does not build for the kernel in $build"
ln -sfT "${folder##*/}" "$last"
echo "$folder"
