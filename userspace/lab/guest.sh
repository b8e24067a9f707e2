#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# shellcheck disable=SC2154 # lab.sh writes the settings
# The guest's init, on the host's files: sets the lab up, runs the command, powers off.
set -eu

export PATH=/usr/sbin:/usr/bin:/sbin:/bin
lab=/run/lab

power_off() {
	echo o > /proc/sysrq-trigger
	sleep infinity
}

fail() {
	{
		echo "rdmafault lab: the guest could not be set up:"
		cat /run/setup.log
		dmesg | tail -n 3
	} >> $lab/stderr
	echo 125 > $lab/status
	power_off
}

load_modules() {
	local module dependencies

	busybox ln -s "$kernel_folder/lib/modules/$release" /lib/modules/
	"$root/userspace/lab/topology.sh"
	[ -z "$load_rdmafault" ] || busybox insmod "$rdmafault_ko"
	for module in "${modules[@]}"; do
		IFS=, read -r -a dependencies < <(modinfo -F depends "$module")
		# Those that it does not know are earlier --module arguments.
		[ ${#dependencies[@]} -eq 0 ] || modprobe -q -a "${dependencies[@]}" || true
		insmod "$module"
	done
}

# Replaces this shell with the arguments, in the user's folder and environment.
exec_as_user() {
	local environment

	mapfile -d '' environment < $lab/environment
	ulimit -l unlimited
	cd "$folder"
	exec env -i "${environment[@]}" PATH="$root/userspace:$user_path" \
		RDMAFAULT_KO="$rdmafault_ko" RDMAFAULT_OUT=/out RDMAFAULT_REBOOT=$lab/reboot \
		setsid "$@"
}

run_shell() {
	local rows columns

	read -r rows columns <<< "$size"
	stty -F /dev/hvc0 rows "$rows" cols "$columns"
	cat > /dev/hvc0 <<- END
		rdmafault lab, Linux $release. rxe0 is 192.0.2.1 and rxe1 is 192.0.2.2.
		Only what you write to /out is kept, in $out.
		Try 'rdmafault link show'. Leave with 'exit'.
	END
	(exec_as_user --ctty env PS1='lab:\w# ' bash --norc -i <> /dev/hvc0 >&0 2>&0)
}

# Through pipes, so that the command can open /dev/stdout again without emptying the file.
run_command() {
	local status=0 errors=/run/stderr

	[ ${#command[@]} -gt 0 ] || command=(bash)
	busybox cat /dev/vport*p1 > /run/stdin &
	disown
	busybox cat /run/stdout >> $lab/stdout &
	if [ -n "$one_stream" ]; then
		errors=/run/stdout
	else
		busybox cat /run/stderr >> $lab/stderr &
	fi
	(exec_as_user -- "${command[@]}" < /run/stdin > /run/stdout 2> $errors) || status=$?
	echo $status > $lab/status

	# What the command left running keeps the pipes open, and may not die.
	pkill -KILL --inverse --session 0 || true
	{ busybox sleep 10 && power_off; } &
	disown
	wait
}

# shellcheck disable=SC1091
. $lab/settings
trap fail EXIT
{
	busybox mount --bind /out "$out"
	load_modules
} > /run/setup.log 2>&1
trap - EXIT

if [ -n "$size" ]; then
	status=0
	run_shell || status=$?
	echo $status > $lab/status
else
	run_command
fi
power_off
