#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# module.sh BUILD-TREE SOURCE-FOLDER [MAKE-ARGUMENT...]
#
# Builds the out-of-tree module in SOURCE-FOLDER for one kernel, and prints the
# folder that then holds it. Kbuild writes beside the sources, so each kernel
# and set of arguments gets a copy of them in the cache.
set -euo pipefail

# shellcheck source=userspace/lab/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"

build=$(realpath "$1") source=$(realpath "$2")
shift 2
folder=$cache/modules/$(printf '%s\n' "$build" "$source" "$@" | sha256sum | cut -c -16)
mkdir -p "$folder"
exec 9> "$folder/.lock"
flock 9

rsync --recursive --checksum --delete --prune-empty-dirs --exclude='.?*' --exclude='*.mod.c' \
	--include='*/' --include='*.[ch]' --include=Kbuild --exclude='*' "$source/" "$folder"

make=(make)
[ ! -d "$build/.usr" ] || make=(bwrap --dev-bind / / --ro-bind "$build/.usr" /usr make)

unset MAKEFLAGS
# BTF would need pahole, and the kernel's vmlinux.
# A vendor's RDMA stack on the host is not the guest's.
"${make[@]}" -s -C "$build" M="$folder" CONFIG_DEBUG_INFO_BTF_MODULES= OFA_DIR= -j"$(nproc)" "$@" \
	modules >&2 ||
	die "$source does not build for the kernel in $build"
echo "$folder"
