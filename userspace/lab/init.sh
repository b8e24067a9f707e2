#!/busybox sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# This is the guest's first process. It mounts the host's root under a tmpfs, and runs guest.sh.
set -e

/busybox mkdir -p /bin /host /changes /root
/busybox --install -s /bin
while read -r module; do
	insmod "/modules/$module"
done < /modules/order

share=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o $share,cache=loose,ro host /host
mount -t tmpfs -o mode=755 changes /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work root /root

cd /root
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t debugfs debugfs sys/kernel/debug
[ ! -d sys/kernel/tracing ] || mount -t tracefs tracefs sys/kernel/tracing
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t devtmpfs devtmpfs dev
mount -t tmpfs -o mode=755 tmpfs run
mkdir -p dev/pts dev/shm run/lab out etc/modprobe.d usr/lib/modules
mount -t devpts devpts dev/pts
mount -t 9p -o $share lab run/lab
mount -t 9p -o $share out out
# These two mounts hide the host's modules and its module blacklists.
mount -t tmpfs tmpfs usr/lib/modules
mount -t tmpfs tmpfs etc/modprobe.d
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
mkfifo run/stdin run/stdout run/stderr
# shellcheck disable=SC2154 # The kernel's command line sets "guest".
hostname "$guest"
exec switch_root /root /bin/bash "$(readlink /next)"
