#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# tree.sh BUILD-TREE
#
# Checks a developer's built kernel tree, gives it a directory in the cache with the
# layout that kernel.sh describes, and prints that directory.
set -euo pipefail

. "$(dirname "$(readlink -f "$0")")/common.sh"

built_in=(64BIT MODULES MODULE_UNLOAD BLK_DEV_INITRD BINFMT_ELF BINFMT_SCRIPT PRINTK TTY SERIAL_8250
	SERIAL_8250_CONSOLE MAGIC_SYSRQ ACPI PCI DEVTMPFS TMPFS PROC_FS SYSFS DEBUG_FS CGROUPS NET
	UNIX INET IPV6 NET_NS IP_MULTIPLE_TABLES IPV6_MULTIPLE_TABLES NETFILTER_INGRESS
	NF_TABLES_NETDEV INFINIBAND_ADDR_TRANS)
built_in_or_module=(VIRTIO_PCI VIRTIO_CONSOLE NET_9P NET_9P_VIRTIO 9P_FS OVERLAY_FS VETH BRIDGE
	INFINIBAND INFINIBAND_USER_ACCESS RDMA_RXE)

[ -f "$1/.config" ] ||
	die "--kernel takes 5.10, 6.1, 6.12, backports, debug, or a built kernel tree; '$1' has no .config"
tree=$(realpath "$1")

missing=()
for option in "${built_in[@]/%/=y}" "${built_in_or_module[@]/%/=m}"; do
	grep -qx -e "CONFIG_$option" -e "CONFIG_${option%=*}=y" "$tree/.config" || missing+=("CONFIG_$option")
done
[ ${#missing[@]} -eq 0 ] || die "rebuild the kernel in $tree with these options, which the lab needs: ${missing[*]}"

for product in arch/x86/boot/bzImage modules.order Module.symvers; do
	[ -f "$tree/$product" ] || die "$tree has no $product: run 'make bzImage modules' there"
done

folder=$cache/kernels/tree-$(sha256sum <<< "$tree" | cut -c -12)
lock "$folder" "$folder.lock"
if [ ! -e "$folder/.complete" ] ||
	[ -n "$(find "$tree/" \( -name '*.ko' -o -name bzImage \) -newer "$folder/.complete" -print -quit)" ]; then
	rm -rf "${folder:?}/lib"
	MAKEFLAGS='' make -s -C "$tree" INSTALL_MOD_PATH="$folder" INSTALL_MOD_STRIP=1 modules_install >&2
	ln -sfT "$tree" "$folder/build"
	ln -sfT build/arch/x86/boot/bzImage "$folder/vmlinuz"
	touch "$folder/.complete"
fi
echo "$folder"
