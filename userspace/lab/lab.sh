#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# "rdmafault lab" runs this script. Its --help and Documentation/lab.md describe the options.
set -euo pipefail

. "$(dirname "$(readlink -f "$0")")/common.sh"

kernel=6.12 out='' timeout=1h cpus='' memory=2G append=''
# With ERMS, the guest copies memory by "rep movsb", which QEMU emulates byte by byte.
accel=(-accel 'tcg,thread=multi' -cpu 'max,la57=off,erms=off')
nodes=1 in_line='' ssh_port='' nic='' fabric='' rails=1
# Each link is a Unix socket, on which the hub or the guest that starts first listens.
cable=stream,addr.type=unix,addr.path=cable
load_rdmafault=yes rdmafault_ko='' modules=()
# The guest boots on one CPU: start_other_cpus() in guest.sh gives the reason.
kernel_options=(console=ttyS0 panic=-1 oops=panic loglevel=5 mitigations=off no_timer_check
	tsc=reliable norandmaps maxcpus=1 noreplace-smp)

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
		-l kernel:,module:,no-module,out:,timeout:,cpus:,memory:,append: \
		-l nic:,fabric:,rails:,nodes:,inline,ssh:,icount,kvm,help -- "$@") ||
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
	: "${cpus:=$((nodes == 1 ? 2 : 1))}"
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
	local folder=$PWD user_path=$PATH user_preload=${LD_PRELOAD-} size='' one_stream=''

	[ ${#command[@]} -gt 0 ] || size=$(stty size 2> /dev/null) || true
	[ ! /dev/stdout -ef /dev/stderr ] || one_stream=yes
	env -0 > "$share/environment"
	declare -p command folder user_path user_preload size one_stream out root kernel_folder release \
		rdmafault_ko load_rdmafault modules guests running in_line ssh_port nic fabric rails > "$share/settings"
}

# share TAG DIRECTORY [OPTIONS]
share() {
	qemu+=(-fsdev "local,id=$1,path=${2//,/,,},security_model=none,multidevs=remap${3-}"
		-device "virtio-9p-pci,fsdev=$1,mount_tag=$1")
}

# nic GUEST INDEX BACKEND
nic() {
	local -A number=([lab]=0 [node1]=1 [node2]=2 [node3]=3 [box]=4)

	qemu+=(-netdev "$3,id=net$2"
		-device "virtio-net-pci,netdev=net$2,romfile=,mac=02:00:00:00:0$2:0${number[$1]}")
}

plug_in() {
	local forwarded=$ssh_port

	case $1:$nodes:$in_line in
	box:*) nic "$1" 0 "${cable}1,server=on"; nic "$1" 1 "${cable}2,server=on" ;;
	node1:2:) nic "$1" 0 "${cable}2,server=on" ;;
	node*) nic "$1" 0 "$cable${1#node},server=off" ;;
	esac
	[[ $1 != node* ]] || forwarded=$((ssh_port + ${1#node} - 1))
	[[ -z $ssh_port || $1 == box ]] ||
		nic "$1" 2 "user,restrict=on,hostfwd=tcp:127.0.0.1:$forwarded-:22"
}

console_of() {
	[ "$1" = "${guests[0]}" ] && echo "$out/console.log" || echo "$out/console-$1.log"
}

# An earlier console log is recognised by its first line, which has a timestamp or ends in CR LF.
empty_console() {
	local console

	console=$(console_of "$1")
	[[ ! -s $console ]] || grep -qaE $'^\\[ *[0-9]+\\.[0-9]+\\] |\r$' <(head -n 1 "$console") ||
		die "$console is not a guest's console log, so it is not overwritten; use another --out"
	: > "$console"
}

# start GUEST
start() {
	local port=virtserialport,nr=1 signal=on console stream

	console=$(console_of "$1")
	if [ "$1" != "${guests[0]}" ] || [[ -t 0 && ${#command[@]} -gt 0 ]]; then
		exec 8< /dev/null
	else
		exec 8<&0
		[ ! -t 0 ] || port=virtconsole signal=off
	fi
	qemu=(qemu-system-x86_64 -nodefaults -no-user-config -display none -no-reboot
		-M q35 "${accel[@]}" -smp "$cpus" -m "$memory"
		-kernel "$kernel_folder/vmlinuz" -initrd "$share/initramfs.cpio"
		-append "${kernel_options[*]} guest=$1$append"
		-chardev "file,id=console,append=on,path=${console//,/,,}" -serial chardev:console
		-chardev "stdio,id=input,signal=$signal" -device virtio-serial-pci
		-device "$port,chardev=input")
	share host / ,readonly=on
	share lab "$share"
	share out "$out"
	plug_in "$1"

	mkdir -p "$share/$1"
	: > "$share/$1/stdout"
	: > "$share/$1/stderr"
	env -C "$share" setpriv --pdeathsig TERM timeout --foreground --kill-after=5 "$timeout" \
		setpriv --pdeathsig KILL "${qemu[@]}" <&8 2> "$share/$1/qemu.log" &
	pid[$1]=$!
	for stream in 1:stdout 2:stderr; do
		tail --pid="${pid[$1]}" --sleep-interval=0.1 -c +1 -f "$share/$1/${stream#*:}" >&"${stream%:*}" &
	done
}

is_up() {
	kill -0 "${pid[$1]}" 2> /dev/null
}

# The hub is a QEMU with no machine. It is not part of a node, so that any node may crash.
start_hub() {
	local n

	qemu=(qemu-system-x86_64 -nodefaults -no-user-config -display none -M none)
	for n in 1 2 3; do
		qemu+=(-netdev "$cable$n,server=on,id=cable$n" -netdev "hubport,hubid=0,id=port$n,netdev=cable$n")
	done
	env -C "$share" setpriv --pdeathsig KILL "${qemu[@]}" < /dev/null 2> "$share/hub.log" &
	pid[hub]=$!
	until [ -S "$share/cable3" ]; do
		is_up hub || die "QEMU failed: $(< "$share/hub.log")"
		sleep 0.05
	done
}

# A guest that stops before it is ready ends the lab. If it stops later, the others continue.
is_busy() {
	local guest

	for guest in "${guests[@]}"; do
		[[ -e $share/$guest/ready ]] || is_up "$guest" || return 1
	done
	for guest in "${running[@]}"; do
		[[ -e $share/$guest/finished ]] || ! is_up "$guest" || return 0
	done
	return 1
}

boot() {
	local guest

	rm -f "$share/reboot" "$share"/*/ready
	[ "$nodes" -lt 3 ] || start_hub
	for guest in "${guests[@]}"; do
		start "$guest"
		while [[ $nodes -gt 1 && ! -S $share/cable2 ]] && is_up "$guest"; do
			sleep 0.05
		done
	done
	while is_busy; do
		sleep 0.1
	done
	for guest in "${guests[@]}"; do
		# A guest that is killed here has no exit status worth reporting.
		if kill "${pid[$guest]}" 2> /dev/null; then
			wait "${pid[$guest]}" || true
		else
			wait "${pid[$guest]}" && qemu_status[$guest]=0 || qemu_status[$guest]=$?
		fi
	done
	[ "$nodes" -lt 3 ] || kill "${pid[hub]}" || true
	wait
}

# Sets "status" to this guest's exit status, unless an earlier guest has already failed.
report() {
	local console name=$1 trouble

	console=$(console_of "$1")
	[ "$nodes" -gt 1 ] || name='the guest'
	trouble=$(grep -a -m 1 -E "$kernel_trouble" "$console" | tr -cd '[:print:]') || true
	[ -z "$trouble" ] || say "$name's kernel complained: $trouble (see $console)"
	if [ -s "$share/$1/status" ]; then
		[ "$status" -ne 0 ] || status=$(< "$share/$1/status")
		return
	fi
	case ${qemu_status[$1]-} in
	'') return ;;
	124) say "$name reached its time limit of $timeout; see $console" ;;
	0) say "$name stopped before the command ended; see $console" ;;
	*) say "QEMU failed: $(< "$share/$1/qemu.log")" ;;
	esac
	status=$((qemu_status[$1] == 124 ? 124 : 125))
}

parse_arguments "$@"
choose_guests
"$here/packages.sh" --check lab || exit 125
case $kernel in
5.10 | 6.1 | 6.12 | backports | debug) kernel_folder=$("$here/kernel.sh" "$kernel") || exit 125 ;;
*) kernel_folder=$("$here/tree.sh" "$kernel") || exit 125 ;;
esac
release=$(ls "$kernel_folder/lib/modules")
share=$(mktemp -d "$cache/guest.XXXXXX")
trap 'rm -rf "$share"' EXIT
check_network
[ -n "$rdmafault_ko" ] ||
	rdmafault_ko=$("$here/module.sh" "$kernel_folder/build" "$root")/rdmafault.ko || exit 125

make_output_folder
make_initramfs
write_settings
declare -A pid qemu_status
for guest in "${guests[@]}"; do
	empty_console "$guest"
done
boot
# A sweep keeps the file "reboot" for as long as it can resume after a crash.
while [[ -e $share/reboot && ! -s $share/lab/status && ${qemu_status[lab]-} == 0 ]]; do
	say "the guest went down; booting it again"
	unset 'qemu_status[lab]'
	boot
done

status=0
for guest in "${guests[@]}"; do
	report "$guest"
done
[[ -z ${default_out-} || -z $(find "$out" -mindepth 1 ! -name 'console*.log') ]] ||
	say "the output is in $out"
exit "$status"
