#!/busybox sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# shellcheck disable=SC2154 # The kernel's command line sets "guest" and "snapshot".
# This is the guest's first process. It mounts the host's root under a tmpfs, and runs guest.sh.
set -e

mount_root() {
	share=trans=virtio,version=9p2000.L,msize=512000
	mount -t 9p -o $share,cache=loose,ro host /host
	mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work root /root

	cd /root
	mount -t proc proc proc
	mount -t sysfs sysfs sys
	mount -t debugfs debugfs sys/kernel/debug
	[ ! -d sys/kernel/tracing ] || mount -t tracefs tracefs sys/kernel/tracing
	mount -t cgroup2 cgroup2 sys/fs/cgroup
	mount -t devtmpfs devtmpfs dev
	mount -o move /run run
	mkdir -p dev/pts dev/shm out etc/modprobe.d usr/lib/modules
	mount -t devpts devpts dev/pts
	mount -t 9p -o $share lab run/lab
	mount -t 9p -o $share out out
	# These two mounts hide the host's modules and its module blacklists.
	mount -t tmpfs tmpfs usr/lib/modules
	mount -t tmpfs tmpfs etc/modprobe.d
}

# QEMU saves a guest only while nothing is mounted over 9p. So the guest is set up in a chroot, which
# is then unmounted. Each guest that is restored from the snapshot continues at the "read".
set_up_for_snapshot() {
	printf '#!/bin/sh\nexec chroot /root /sbin/modprobe "$@"\n' > /sbin/modprobe
	chmod +x /sbin/modprobe
	chroot /root /bin/bash "$next" set-up
	exec 3<> "$(echo dev/vport*p2)"
	cd /
	umount /root/run/lab
	mount -o move /root/run /run
	umount -l /root
	umount /host

	echo ready >&3
	read -r now boot_id <&3
	exec 3>&-
	date -s "@$now" > /run/date
	mount_root
	# Programs tell by this file that the machine has booted again.
	echo "$boot_id" > run/boot_id
	mount -o bind run/boot_id proc/sys/kernel/random/boot_id
}

/busybox mkdir -p /bin /sbin /host /changes /root /run
/busybox --install -s /bin
while read -r module; do
	insmod "/modules/$module"
done < /modules/order

mount -t tmpfs -o mode=755 changes /changes
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /changes/upper /changes/work /run/lab
mkfifo /run/stdin /run/stdout /run/stderr
mount_root
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
hostname "$guest"
next=$(readlink /next)
[ -z "$snapshot" ] || set_up_for_snapshot
exec switch_root /root /bin/bash "$next" ${snapshot:+restored}
