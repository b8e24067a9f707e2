#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What "rdmafault lab" runs: see its --help, and Documentation/lab.md.
set -euo pipefail

here=$(dirname "$(readlink -f "$0")")
root=$(realpath "$here/../..")
# shellcheck source=userspace/lab/common.sh
. "$here/common.sh"

kernel=6.12 out='' timeout=1h cpus=2 memory=2G append='' accel=tcg,thread=multi
load_rdmafault=yes rdmafault_ko='' modules=()

add_module() {
	local name

	name=$(modinfo -F name "$(realpath -m "$1")" 2> /dev/null) || die "$1 is not a kernel module"
	if [ "$name" = rdmafault ]; then
		rdmafault_ko=$(realpath "$1")
	else
		modules+=("$(realpath "$1")")
	fi
}

# expect OPTION VALUE PATTERN EXAMPLE
expect() {
	[[ $2 =~ ^$3$ ]] || die "$1 takes a value such as $4, not '$2'"
}

parse_arguments() {
	local parsed

	parsed=$(getopt -n 'rdmafault lab' -o +h \
		-l kernel:,module:,no-module,out:,timeout:,cpus:,memory:,append:,kvm,help -- "$@") ||
		die "see 'rdmafault lab --help'"
	eval set -- "$parsed"
	while [ "$1" != -- ]; do
		case $1 in
		--kernel) kernel=$2; shift ;;
		--module) add_module "$2"; shift ;;
		--no-module) load_rdmafault='' ;;
		--out) out=$2; shift ;;
		--timeout) expect "$1" "$2" '[1-9][0-9]*[smh]' 90s; timeout=$2; shift ;;
		--cpus) expect "$1" "$2" '[1-9][0-9]?' 2; cpus=$2; shift ;;
		--memory) expect "$1" "$2" '[1-9][0-9]*[MG]' 2G; memory=$2; shift ;;
		--append) append+=" $2"; shift ;;
		--kvm) accel=kvm ;;
		*) exec "$root/userspace/rdmafault" help lab ;;
		esac
		shift
	done
	shift
	command=("$@")
}

make_output_folder() {
	if [ -z "$out" ]; then
		mkdir -p "$cache/out"
		find "$cache/out" -mindepth 1 -maxdepth 1 -mtime +7 -exec rm -rf {} +
		out=$(mktemp -d "$cache/out/$(date +%Y%m%d-%H%M%S).XXXX")
		default_out=yes
	fi
	mkdir -p "$out" || true
	[[ -d $out && -w $out ]] || die "cannot write to the output folder $out"
	out=$(realpath "$out")
}

# Enough to mount the host's root: busybox, and the modules that the kernel needs for 9p.
make_initramfs() {
	local tree=$share/initramfs file

	mkdir -p "$tree/modules"
	cp /bin/busybox "$tree/"
	cp "$here/init.sh" "$tree/init"
	modprobe -C /dev/null -d "$kernel_folder" -S "$release" --show-depends \
		-a virtio_pci virtio_console 9pnet_virtio 9p overlay |
		sed -n 's/^insmod \(.*\.ko[^ ]*\) *$/\1/p' | awk '!seen[$0]++' |
		while read -r file; do
			cp "$file" "$tree/modules/"
			basename "$file"
		done > "$tree/modules/order"
	ln -s "$here/guest.sh" "$tree/next"
	(cd "$tree" && find . | busybox cpio -o -H newc 2> /dev/null) > "$share/initramfs.cpio"
}

# shellcheck disable=SC2034 # guest.sh reads them
write_settings() {
	local folder=$PWD user_path=$PATH size='' one_stream=''

	[ ${#command[@]} -gt 0 ] || size=$(stty size 2> /dev/null) || true
	[ ! /dev/stdout -ef /dev/stderr ] || one_stream=yes
	env -0 > "$share/environment"
	declare -p command folder user_path size one_stream out root kernel_folder release rdmafault_ko \
		load_rdmafault modules > "$share/settings"
}

# share TAG FOLDER [OPTIONS]
share() {
	qemu+=(-fsdev "local,id=$1,path=${2//,/,,},security_model=none,multidevs=remap${3-}"
		-device "virtio-9p-pci,fsdev=$1,mount_tag=$1")
}

boot() {
	local input=/dev/stdin port=virtserialport,nr=1 signal=on guest stream

	if [ ${#command[@]} -eq 0 ] && [ -t 0 ]; then
		port=virtconsole signal=off
	elif [ -t 0 ]; then
		input=/dev/null
	fi
	qemu=(qemu-system-x86_64 -nodefaults -no-user-config -display none -no-reboot
		-M q35 -accel "$accel" -cpu 'max,la57=off' -smp "$cpus" -m "$memory"
		-kernel "$kernel_folder/vmlinuz" -initrd "$share/initramfs.cpio"
		-append "console=ttyS0 panic=-1 oops=panic loglevel=5 mitigations=off no_timer_check tsc=reliable$append"
		-chardev "file,id=console,append=on,path=${out//,/,,}/console.log" -serial chardev:console
		-chardev "stdio,id=input,signal=$signal" -device virtio-serial-pci
		-device "$port,chardev=input")
	share host / ,readonly=on
	share lab "$share"
	share out "$out"

	if [ "$input" = /dev/null ]; then
		exec 8< /dev/null
	else
		exec 8<&0
	fi
	rm -f "$share/reboot"
	: > "$share/stdout"
	: > "$share/stderr"
	setpriv --pdeathsig TERM timeout --foreground --kill-after=5 "$timeout" \
		setpriv --pdeathsig KILL "${qemu[@]}" <&8 2> "$share/qemu.log" &
	guest=$!
	for stream in 1:stdout 2:stderr; do
		tail --pid="$guest" --sleep-interval=0.1 -c +1 -f "$share/${stream#*:}" >&"${stream%:*}" &
	done
	qemu_status=0
	wait "$guest" || qemu_status=$?
	wait
}

report() {
	local trouble

	trouble=$(grep -a -m 1 -E "$kernel_trouble" "$out/console.log" | tr -cd '[:print:]') || true
	[ -z "$trouble" ] || say "the guest's kernel complained: $trouble (see $out/console.log)"
	if [ -s "$share/status" ]; then
		[ -z "${default_out-}" ] || [ "$(ls -A "$out")" = console.log ] || say "the output is in $out"
		exit "$(< "$share/status")"
	elif [ "$qemu_status" -eq 124 ]; then
		say "the guest reached its time limit of $timeout; see $out/console.log"
		exit 124
	elif [ "$qemu_status" -ne 0 ]; then
		die "QEMU failed: $(< "$share/qemu.log")"
	fi
	die "the guest stopped before the command ended; see $out/console.log"
}

parse_arguments "$@"
"$here/packages.sh" --check lab || exit 125
case $kernel in
6.1 | 6.12 | debug) kernel_folder=$("$here/kernel.sh" "$kernel") || exit 125 ;;
*) kernel_folder=$("$here/tree.sh" "$kernel") || exit 125 ;;
esac
release=$(ls "$kernel_folder/lib/modules")
[ -n "$rdmafault_ko" ] ||
	rdmafault_ko=$("$here/module.sh" "$kernel_folder/build" "$root")/rdmafault.ko || exit 125

make_output_folder
share=$(mktemp -d "$cache/guest.XXXXXX")
trap 'rm -rf "$share"' EXIT
make_initramfs
write_settings
: > "$out/console.log"
boot
# A sweep leaves this file while it can resume from a crash.
while [[ -e $share/reboot && ! -s $share/status && $qemu_status -eq 0 ]]; do
	say "the guest went down; booting it again"
	boot
done
report
