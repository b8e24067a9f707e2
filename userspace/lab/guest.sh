#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# shellcheck disable=SC2154 # lab.sh writes the settings.
# This is the guest's init. It sets up the lab, runs the command, and waits for QEMU to be stopped.
# The kernel's command line sets "guest" and "topology". With topology=none there, the guest stands in for a
# machine that has no RDMA devices yet. For a snapshot, init.sh runs this with "set-up" and then with "restored".
set -eu

export PATH=/usr/sbin:/usr/bin:/sbin:/bin
lab=/run/lab
own=$lab/$guest

# The guest stays up, because the other guests may still need it.
finish() {
	: > "$own/finished"
	busybox sleep 2147483647
}

fail() {
	{
		echo "rdmafault lab: the guest could not be set up:"
		cat /run/setup.log
		dmesg | tail -n 3
	} >> "$own/stderr"
	echo 125 > "$own/status"
	echo o > /proc/sysrq-trigger
	finish
}

# Before 8.1, QEMU can keep a stale translation of code that one CPU patches while another
# runs it, and the guest dies of "Oops: int3". Booting and setting up the network patch the
# scheduler and the packet path, so the other CPUs wait until both are done.
start_other_cpus() {
	local online

	for online in /sys/devices/system/cpu/cpu[1-9]*/online; do
		[ ! -e "$online" ] || echo 1 > "$online"
	done
}

load_modules() {
	local module dependencies

	# On either side of the box, the guests stand in for hardware.
	[[ -z $in_line || $guest == box ]] || return 0
	[ -z "$load_rdmafault" ] || busybox insmod "$rdmafault_ko"
	for module in "${modules[@]}"; do
		IFS=, read -r -a dependencies < <(modinfo -F depends "$module")
		# A dependency that modprobe cannot find comes from an earlier --module argument.
		[ ${#dependencies[@]} -eq 0 ] || modprobe -q -a "${dependencies[@]}" || true
		insmod "$module"
	done
}

set_profiles() {
	local device

	[ "${nic:-none}" != none ] || return 0
	for device in /sys/class/infiniband/rxe*; do
		[ ! -e "$device" ] || echo "link ${device##*/} profile $nic" > /sys/kernel/debug/rdmafault/rules
	done
}

# The kernel prints the stack of a hung task or a stalled CPU at the level "info". The boot is spared
# that level, because the emulated serial port is slow.
raise_console_level() {
	[[ $append =~ loglevel|quiet|debug( |$) ]] || echo 7 > /proc/sys/kernel/printk
}

set_up() {
	[ "${topology-}" = none ] || "$root/userspace/lab/topology.sh" "$guest" "$ssh_port" "$rails"
	start_other_cpus
	load_modules
	set_profiles
	[ -z "$fabric" ] || "$root/userspace/lab/bin/fabric" up --saved $lab/fabric
	raise_console_level
}

# Replaces this shell with the arguments, in the user's directory and environment.
exec_as_user() {
	local environment console=/out/console-$guest.log

	[ "$guest" != "${guests[0]}" ] || console=/out/console.log
	mapfile -d '' environment < $lab/environment
	ulimit -l unlimited
	cd "$folder"
	[ "$guest" = lab ] || environment+=(RDMAFAULT_NODE="${guest#node}")
	# A profile's vendor_err values come from the library. Of two settings, env keeps the last.
	[ "${nic:-none}" = none ] ||
		environment+=(LD_PRELOAD="$root/userspace/librdmafault.so${user_preload:+:$user_preload}")
	exec env -i "${environment[@]}" PATH="$root/userspace:$root/userspace/lab/bin:$user_path" \
		RDMAFAULT_KO="$rdmafault_ko" RDMAFAULT_OUT=/out RDMAFAULT_REBOOT=$lab/reboot \
		RDMAFAULT_CONSOLE="$console" RDMAFAULT_LAB="${lab_command% }" \
		setsid "$@"
}

run_shell() {
	local status=0 topology='rxe0 is 192.0.2.1 and rxe1 is 192.0.2.2.'

	case $guest in
	node1) topology="This is 192.0.2.1; 'on N COMMAND' runs a command on node N, 192.0.2.N." ;;
	box) topology="eth0 leads to 192.0.2.1 and eth1 to .2; 'on 1|2 COMMAND' runs a command there." ;;
	esac
	[ -z "$fabric" ] || topology+=" 'fabric show' lists the fabric's hosts."
	stty -F /dev/hvc0 rows "${size% *}" cols "${size#* }" || true
	cat > /dev/hvc0 <<- END
		rdmafault lab, Linux $release. $topology
		Only files that you write to /out are kept. They appear in $out.
		Try 'rdmafault link show'. Leave with 'exit'.
	END
	(exec_as_user --ctty env PS1='\h:\w# ' bash --norc -i <> /dev/hvc0 >&0 2>&0) || status=$?
	echo $status > "$own/status"
}

# Output goes through pipes, so that the command can reopen /dev/stdout without truncating a file.
run_command() {
	local status=0 errors=/run/stderr

	[ ${#command[@]} -gt 0 ] || command=(bash)
	busybox cat /dev/vport*p1 > /run/stdin &
	disown
	busybox cat /run/stdout >> "$own/stdout" &
	if [ -n "$one_stream" ]; then
		errors=/run/stdout
	else
		busybox cat /run/stderr >> "$own/stderr" &
	fi
	(exec_as_user -- "${command[@]}" < /run/stdin > /run/stdout 2> $errors) || status=$?
	echo $status > "$own/status"

	# Processes that the command left behind keep the pipes open, and some cannot be killed.
	pkill -KILL --inverse --session 0 || true
	{ busybox sleep 10 && finish; } &
	disown
	wait
}

# Serves one call of "on". Its TCP connection is this process's input and output.
serve() {
	local job status=0

	read -r job
	# shellcheck disable=SC1090
	. "$lab/$job/call"
	(exec_as_user -- "${command[@]}" 2> "$lab/$job/stderr") || status=$?
	echo $status > "$lab/$job/status"
}

wait_for_the_others() {
	local other

	[ "$guest" = lab ] || { busybox nc -ll -p 1 -e "$0" serve & disown; }
	: > "$own/ready"
	for other in "${guests[@]}"; do
		until [ -e "$lab/$other/ready" ]; do
			busybox sleep 0.2
		done
	done
}

# shellcheck disable=SC1091
. $lab/settings
if [ "${1-}" = serve ]; then
	serve
	exit
fi

trap fail EXIT
{
	busybox mount --bind /out "$out"
	busybox ln -s "$kernel_folder/lib/modules/$release" /lib/modules/
	[ "${1-}" = restored ] || set_up
	[ "${1-}" = set-up ] || wait_for_the_others
} > /run/setup.log 2>&1
trap - EXIT
[ "${1-}" != set-up ] || exit 0

if [[ " ${running[*]} " == *" $guest "* ]]; then
	if [ -n "$size" ]; then run_shell; else run_command; fi
fi
finish
