# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# This is what the workloads srp and iser share: a RAM disk of the kernel's SCSI target (LIO), and
# the initiator's view of it.

TARGET=/sys/kernel/config/target

# add_lun TPG NAME
add_lun() {
	local disk=$TARGET/core/rd_mcp_0/$2

	mkdir -p "$disk" "$1/lun/lun_0"
	put "$disk/control" rd_pages=256
	put "$disk/enable" 1
	ln -s "$disk" "$1/lun/lun_0/disk"
	put /sys/module/scsi_mod/parameters/inq_timeout 5
}

# find_disk DIRECTORY sets DISK to the disk of the SCSI target that is in this directory of sysfs.
find_disk() {
	local disks=("$1"/target*/*/block/*)

	DISK=${disks[0]-} DISK=${DISK##*/}
	[[ -n $DISK && -b /dev/$DISK && -e /sys/block/$DISK/queue/max_sectors_kb ]]
}

# SCSI takes a disk offline if its error handling fails, and does not repeat a scan that has failed.
disk_is_usable() {
	find_disk "$1" && ! holds "/sys/block/$DISK/size" 0 &&
		! holds "/sys/block/$DISK/device/state" offline
}

# The large I/O becomes three commands, so a fault meets several at once.
verify_disk() {
	wait_until 10 find_disk "$1"
	put "/sys/block/$DISK/device/timeout" 5
	put "/sys/block/$DISK/device/eh_timeout" 5
	put "/sys/block/$DISK/queue/max_sectors_kb" 16
	verify_file "/dev/$DISK"
}
