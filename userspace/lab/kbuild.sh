# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# shellcheck disable=SC2154 # common.sh sets "here".
# These functions configure, build and install a kernel, in the layout that kernel.sh describes.

# missing_options CONFIG-FILE prints the options that a guest needs and that this kernel lacks.
missing_options() {
	local option absent=()
	local built_in=(64BIT MODULES MODULE_UNLOAD BLK_DEV_INITRD BINFMT_ELF BINFMT_SCRIPT PRINTK TTY SERIAL_8250
		SERIAL_8250_CONSOLE MAGIC_SYSRQ ACPI PCI DEVTMPFS TMPFS PROC_FS SYSFS DEBUG_FS CGROUPS NET
		UNIX INET IPV6 NET_NS IP_MULTIPLE_TABLES IPV6_MULTIPLE_TABLES NETFILTER_INGRESS
		NF_TABLES_NETDEV INFINIBAND_ADDR_TRANS)
	local built_in_or_module=(VIRTIO_PCI VIRTIO_CONSOLE NET_9P NET_9P_VIRTIO 9P_FS OVERLAY_FS VETH BRIDGE
		INFINIBAND INFINIBAND_USER_ACCESS RDMA_RXE)

	for option in "${built_in[@]/%/=y}" "${built_in_or_module[@]/%/=m}"; do
		grep -qx -e "CONFIG_$option" -e "CONFIG_${option%=*}=y" "$1" || absent+=("CONFIG_$option")
	done
	echo "${absent[*]}"
}

# debug_make SOURCE BUILD-TREE ARGUMENT...
# Counters everywhere would slow the whole kernel, so only the ULPs' directories are built for gcov.
debug_make() {
	# shellcheck disable=SC2016 # Kbuild expands this for each directory.
	local gcov='$(if $(filter drivers/nvme/% drivers/infiniband/ulp/% drivers/block/rnbd/% net/sunrpc/xprtrdma/% net/rds/% net/smc/%,$(obj)/),y)'

	env -u MAKEFLAGS -u KCONFIG_CONFIG make -s -C "$1" O="$2" -j"$(nproc)" GCOV_PROFILE="$gcov" "${@:3}" >&2 < /dev/null
}

# install_kernel DIRECTORY installs the kernel that was built in DIRECTORY/build, if it is newer than the last.
# The guest reads its modules over 9p, so they are stripped. The build tree keeps the debug information.
install_kernel() {
	if [ ! -e "$1/.complete" ] ||
		[ -n "$(find "$1/build/" \( -name '*.ko' -o -name bzImage \) -newer "$1/.complete" -print -quit)" ]; then
		rm -rf "$1/.complete" "${1:?}/lib"
		MAKEFLAGS='' make -s -C "$1/build" INSTALL_MOD_PATH="$1" INSTALL_MOD_STRIP=1 modules_install >&2 ||
			die "the kernel's modules could not be installed in $1"
		ln -sfT build/arch/x86/boot/bzImage "$1/vmlinuz"
		touch "$1/.complete"
	fi
}

# index_modules DIRECTORY RELEASE prepares a distribution's modules for the guest.
# They are decompressed, because the emulated CPU would spend seconds of every boot on that.
index_modules() {
	local tool

	for tool in xz:unxz gz:gunzip 'zst:unzstd -q --rm'; do
		# shellcheck disable=SC2086 # The tool has arguments.
		find "$1/lib/modules/" -name "*.ko.${tool%%:*}" -print0 | xargs -0 -r -n 64 -P "$(nproc)" ${tool#*:}
	done
	depmod -b "$1" "$2"
}
