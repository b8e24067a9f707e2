#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# "rdmafault lab" runs this script. Its --help and Documentation/lab.md describe the options.
set -Eeuo pipefail
# No failure of the lab may look like a status of the command, or like a verdict to "git bisect run".
trap 'exit 125' ERR

. "$(dirname "$(readlink -f "$0")")/common.sh"
. "$here/qemu.sh"

kernel='' fragments=() strict='' gdb='' out='' timeout=1h cpus='' memory=2G append=''
# With ERMS, the guest copies memory by "rep movsb", which QEMU emulates byte by byte.
accel=(-accel 'tcg,thread=multi' -cpu 'max,la57=off,erms=off')
nodes=1 in_line='' ssh_port='' nic='' fabric='' rails=1
load_rdmafault=yes rdmafault_ko='' modules=()
# The guest boots on one CPU: start_other_cpus() in guest.sh gives the reason.
kernel_options=(console=ttyS0 panic=-1 oops=panic loglevel=5 mitigations=off no_timer_check
	tsc=reliable norandmaps maxcpus=1 noreplace-smp log_buf_len=2M printk.devkmsg=on unknown_nmi_panic)
# These are the words of a command that boots the same machine again, from any directory.
same_lab=(rdmafault lab)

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

absolute() {
	realpath -ms -- "${1:-.}"
}

# remember OPTION NEXT-ARGUMENT
remember() {
	case $1 in
	--out | --timeout | --strict | --gdb) ;;
	--no-module | --inline | --icount | --kvm) same_lab+=("$1") ;;
	--module | --config) same_lab+=("$1" "$(absolute "$2")") ;;
	--kernel) is_named_kernel "$2" && same_lab+=("$1" "$2") || same_lab+=("$1" "$(absolute "$2")") ;;
	--fabric) [ -e "$here/fabrics/${2,,}.fabric" ] && same_lab+=("$1" "$2") || same_lab+=("$1" "$(absolute "$2")") ;;
	*) same_lab+=("$1" "$2") ;;
	esac
}

is_named_kernel() {
	[[ $1 =~ ^(5\.10|6\.1|6\.12|backports|debug|host)$ ]]
}

parse_arguments() {
	local parsed

	parsed=$(getopt -n 'rdmafault lab' -o +h \
		-l kernel:,config:,strict,gdb,module:,no-module,out:,timeout:,cpus:,memory:,append: \
		-l nic:,fabric:,rails:,nodes:,inline,ssh:,icount,kvm,help -- "$@") ||
		die "see 'rdmafault lab --help'"
	eval set -- "$parsed"
	while [ "$1" != -- ]; do
		remember "$1" "$2"
		case $1 in
		--kernel) expect "$1" "$2" '.+' debug; kernel=$2; shift ;;
		--config) expect "$1" "$2" '.+' my.config; fragments+=("$2"); shift ;;
		--strict) strict=yes ;;
		--gdb) gdb=yes kernel_options+=(nokaslr) ;;
		--module) add_module "$2"; shift ;;
		--no-module) load_rdmafault='' ;;
		--out) out=$2; shift ;;
		--timeout) expect "$1" "$2" '[1-9][0-9]*[smh]' 90s; timeout=$2; shift ;;
		--cpus) expect "$1" "$2" '[1-9][0-9]?' 2; cpus=$2; shift ;;
		--memory) expect "$1" "$2" '[1-9][0-9]*[MG]' 2G; memory=$2; shift ;;
		--append) append+=" $2"; shift ;;
		--nic) expect "$1" "$2" '(connectx6|none)' connectx6; nic=$2; shift ;;
		--fabric) expect "$1" "$2" '.+' incast; fabric=$2; shift ;;
		--rails) expect "$1" "$2" '[12]' 2; rails=$2; shift ;;
		--nodes) expect "$1" "$2" '[123]' 2; nodes=$2; shift ;;
		--inline) in_line=yes ;;
		--ssh) expect "$1" "$2" '[1-9][0-9]{3,4}' 2201; ssh_port=$2; shift ;;
		--icount) accel=(-accel tcg -icount 'shift=0,sleep=off' -cpu 'max,la57=off') cpus=1 ;;
		--kvm) accel=(-accel kvm -cpu 'max,la57=off') ;;
		*) exec "$root/userspace/rdmafault" help lab ;;
		esac
		shift
	done
	shift
	command=("$@")
	[[ -z $in_line || $nodes -eq 2 ]] || die "--inline puts a guest between two nodes, so it needs --nodes 2"
	[ ${#fragments[@]} -eq 0 ] || : "${kernel:=debug}"
	: "${kernel:=6.12}" "${cpus:=$((nodes == 1 ? 2 : 1))}"
	# A panic also shows the blocked tasks (0x80, from Linux 6.9) and the other CPUs (0x40).
	# In a frozen guest, those are often the only stacks of interest.
	kernel_options+=("panic_print=$((cpus > 1 ? 0xc0 : 0x80))")
}

# Prints the kernel's directory in the cache.
provide_kernel() {
	local script=(kernel.sh "$kernel")

	if [ "$kernel" = host ]; then
		script=(host.sh)
	elif is_named_kernel "$kernel"; then
		[[ $kernel != debug || ${#fragments[@]} -eq 0 ]] || script=(build.sh debug)
	elif [ -f "$kernel/.config" ]; then
		script=(tree.sh "$(absolute "$kernel")")
	elif [[ -f $kernel/Kconfig && -d $kernel/arch/x86 ]]; then
		script=(build.sh "$(absolute "$kernel")")
	else
		die "--kernel takes 5.10, 6.1, 6.12, backports, debug, host, or a kernel tree;" \
			"'$kernel' has no .config, and is not the top of a kernel's source"
	fi
	[[ ${#fragments[@]} -eq 0 || ${script[0]} == build.sh ]] ||
		die "--config needs a kernel that the lab builds: debug, or a source tree that has no .config"
	"$here/${script[0]}" "${script[@]:1}" "${fragments[@]}"
}

kernel_has() {
	grep -qx "CONFIG_$1=y" "$kernel_folder/build/.config"
}

# need_wire_plane OPTION
need_wire_plane() {
	[ -n "$load_rdmafault" ] || die "$1 needs the module, so it cannot be used with --no-module"
	[ -z "$in_line" ] || die "$1 needs the module in the nodes, and with --inline only the box has it"
	kernel_has NETFILTER_EGRESS ||
		die "$1 needs the netfilter egress hook (CONFIG_NETFILTER_EGRESS), which this kernel lacks"
}

# The guest builds the fabric from the copy that this has checked.
check_network() {
	local options=(--rails "$rails" ${nic:+--nic "$nic"} --save "$share/fabric")

	[[ $nodes -eq 1 || $rails -eq 1 ]] || die "--rails 2 cannot be used with --nodes: each node has one cable"
	[[ $nodes -eq 1 || -z $fabric ]] || die "--fabric cannot be used with --nodes: it builds all its hosts in one guest"
	[ "${nic:-none}" = none ] || need_wire_plane --nic
	[ -n "$fabric" ] || return 0
	need_wire_plane --fabric
	"$here/packages.sh" --check fabric || exit 125
	kernel_has IP_ROUTE_MULTIPATH || options+=(--no-ecmp)
	"$here/bin/fabric" check "${options[@]}" -- "$fabric" || exit 125
}

# The first guest gets the input. The guests in "running" run the command; the others only serve "on".
choose_guests() {
	guests=(lab)
	[ "$nodes" -eq 1 ] || guests=(${in_line:+box} node1 node2)
	[ "$nodes" -lt 3 ] || guests+=(node3)
	running=("${guests[0]}")
	[[ -n $in_line || ${#command[@]} -eq 0 ]] || running=("${guests[@]}")
}

make_output_folder() {
	if [ -z "$out" ]; then
		mkdir -p "$cache/out"
		find "$cache/out" -mindepth 1 -maxdepth 1 -mtime +7 -exec rm -rf {} +
		out=$(mktemp -d "$cache/out/$(date +%Y%m%d-%H%M%S).XXXX")
		default_out=yes
	fi
	mkdir -p "$out" || true
	[[ -d $out && -w $out ]] || die "cannot write to the output directory $out; choose another with --out"
	out=$(realpath "$out")
}

# The initramfs only mounts the host's root, so it holds busybox and the modules for 9p.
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

# shellcheck disable=SC2034 # guest.sh reads these variables.
write_settings() {
	local folder=$PWD user_path=$PATH user_preload=${LD_PRELOAD-} size='' one_stream='' lab_command

	[ ${#command[@]} -gt 0 ] || size=$(stty size 2> /dev/null) || true
	[ ! /dev/stdout -ef /dev/stderr ] || one_stream=yes
	printf -v lab_command '%q ' "${same_lab[@]}"
	env -0 > "$share/environment"
	declare -p command folder user_path user_preload size one_stream out root kernel_folder release \
		rdmafault_ko load_rdmafault modules guests running in_line ssh_port nic fabric rails \
		lab_command append > "$share/settings"
}

# Sets "status" to this guest's exit status, unless an earlier guest has already failed.
# Sets "kernel_failed" if the guest's kernel complained, crashed or froze.
report() {
	local console name=$1 trouble

	console=$(console_of "$1")
	[ "$nodes" -gt 1 ] || name='the guest'
	trouble=$(grep -a -m 1 -E "$kernel_trouble" "$console" | tr -cd '[:print:]') || true
	[ -z "$trouble" ] || say "$name's kernel complained: $trouble (see $console)"
	[[ -z $trouble && -z $froze ]] || kernel_failed=yes
	if [ -s "$share/$1/status" ]; then
		[ "$status" -ne 0 ] || status=$(< "$share/$1/status")
		return
	fi
	case ${qemu_status[$1]-} in
	'') return ;;
	124) say "$name reached its time limit of $timeout; see $console" ;;
	0) say "$name stopped before the command ended; see $console"; kernel_failed=yes ;;
	*) say "QEMU failed: $(< "$share/$1/qemu.log")" ;;
	esac
	status=$((qemu_status[$1] == 124 ? 124 : 125))
}

parse_arguments "$@"
choose_guests
"$here/packages.sh" --check lab || exit 125
kernel_folder=$(provide_kernel) || exit 125
release=$(ls "$kernel_folder/lib/modules")
share=$(mktemp -d "$cache/guest.XXXXXX")
trap 'rm -rf "$share"' EXIT
check_network
[ -n "$rdmafault_ko" ] ||
	rdmafault_ko=$("$here/module.sh" "$kernel_folder/build" "$root")/rdmafault.ko || exit 125

make_output_folder
make_initramfs
write_settings
[ -z "$gdb" ] || print_gdb_commands
run_guests

status=0 kernel_failed=''
for guest in "${guests[@]}"; do
	report "$guest"
done
# A kernel that does not boot says nothing about the bug that is being bisected.
if [[ -n $strict && ${#booted[@]} -lt ${#guests[@]} ]]; then
	status=125
elif [[ -n $strict && -n $kernel_failed ]]; then
	status=1
fi
[[ -z ${default_out-} || -z $(find "$out" -mindepth 1 ! -name 'console*.log') ]] ||
	say "the output is in $out"
exit "$status"
