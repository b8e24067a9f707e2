#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# kselftest_guest.sh SOURCE-TREE INSTALLED-COPY KERNEL-SOURCE MODULE
#
# This is the guest's half of host/long_kselftest.py. The output of each step goes to /out/STEP.
set -u

[ -d /run/lab ] || { echo "$0 loads modules, so it runs only in the lab" >&2; exit 1; }

tree=$1 installed=$2 ksrc=$3 module=$4

# step NAME COMMAND...
step() {
	local name=$1

	shift
	# The kselftest runner opens /dev/stdout again, which would overwrite a plain file.
	{ "$@" 2>&1; echo "status $?"; } | cat > "/out/$name"
}

describe_machine() {
	cut -d ' ' -f 1 /proc/modules | sort
	ip -brief link
	ip -d -4 rule
	ip -d -6 rule
	ip route show table all
	cat /proc/self/mounts
	find /run /dev/shm -xdev
	grep . /proc/sys/net/ipv{4,6}/conf/{all,default}/{accept_local,arp_ignore,accept_dad} 2>&1
}

ip link set lo up
step before describe_machine
step no-module "$tree/selftests/wire.sh"
step not-root setpriv --reuid=65534 "$installed/rdmafault/wire.sh"
KSELFTEST_WIRE_SH_ARGS='lost_request.*ipv6-wrap-tx vlan_is' RDMAFAULT_KO=$module \
	step run_tests make -s -C "$tree/selftests" -o all KSRC="$ksrc" TEST_PROGS=wire.sh run_tests

# The installed copy runs with the source tree gone, and beside a module that is already loaded.
mount --no-mtab -t tmpfs none "$tree"
modprobe ib_core
insmod "$module" max_rules=77
echo add all drop > /sys/kernel/debug/rdmafault/rules
step has-rules "$installed/rdmafault/wire.sh"
step rules cat /sys/kernel/debug/rdmafault/rules
echo flush > /sys/kernel/debug/rdmafault/rules
rm "$installed/rdmafault/selftests/modules/bindable.ko"
KSELFTEST_VERBS_SH_ARGS='qp_error_at_a_request.rxe' KSELFTEST_COUNTERS_SH_ARGS=sets_bound \
	step installed "$installed/run_kselftest.sh" -t rdmafault:verbs.sh -t rdmafault:counters.sh
step parameter cat /sys/module/rdmafault/parameters/max_rules
rmmod rdmafault ib_core
umount --no-mtab "$tree"
step after describe_machine

modprobe rdma_rxe
rdma link add theirs type rxe netdev lo
step other-device "$installed/rdmafault/wire.sh"
