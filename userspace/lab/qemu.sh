# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# shellcheck disable=SC2154,SC2034 # lab.sh sets the options, and reads the results.
# This part of lab.sh starts the guests, watches them, and boots a guest again when it asks for that.

declare -A pid qemu_status booted=()
froze=''
# This is "saving" while the snapshot is made, and "saved" once guests start from it.
snapshot=''
# Each link is a Unix socket, on which the hub or the guest that starts first listens.
cable=stream,addr.type=unix,addr.path=cable

# share TAG DIRECTORY [OPTIONS]
share() {
	qemu+=(-fsdev "local,id=$1,path=${2//,/,,},security_model=none,multidevs=remap${3-}"
		-device "virtio-9p-pci,fsdev=$1,mount_tag=$1")
}

# pipe GUEST NAME QEMU-OPTION... adds a character device that reads the FIFO NAME.in, and writes the file NAME.out.
pipe() {
	[ -p "$share/$1/$2.in" ] || mkfifo "$share/$1/$2.in"
	: > "$share/$1/$2.out"
	qemu+=(-chardev "pipe,id=$2,path=$1/$2" "${@:3}")
}

# send GUEST NAME LINE. The FIFO is also opened for reading, so that this cannot wait for a QEMU that has gone.
send() {
	echo "$3" 1<> "$share/$1/$2.in"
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
	local port=virtserialport,nr=1 signal=on left=$((deadline - SECONDS)) console stream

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
		-append "${kernel_options[*]} guest=$1${snapshot:+ snapshot=yes}$append"
		-chardev "file,id=console,append=on,path=${console//,/,,}" -serial chardev:console
		-chardev "stdio,id=input,signal=$signal" -device virtio-serial-pci
		-device "$port,chardev=input")
	mkdir -p "$share/$1"
	pipe "$1" monitor -mon monitor
	[ -z "$snapshot" ] || pipe "$1" init -device virtserialport,nr=2,chardev=init
	[ "$snapshot" != saved ] || qemu+=(-incoming 'exec:cat snapshot')
	share host / ,readonly=on
	share lab "$share"
	share out "$out"
	plug_in "$1"
	[ -z "$gdb" ] || qemu+=(-chardev "socket,id=gdb,path=$1/gdb,server=on,wait=off" -gdb chardev:gdb)

	: > "$share/$1/stdout"
	: > "$share/$1/stderr"
	env -C "$share" setpriv --pdeathsig TERM timeout --foreground --kill-after=5 $((left > 0 ? left : 1)) \
		setpriv --pdeathsig KILL "${qemu[@]}" <&8 2> "$share/$1/qemu.log" &
	pid[$1]=$!
	for stream in 1:stdout 2:stderr; do
		tail --pid="${pid[$1]}" --sleep-interval=0.1 -c +1 -f "$share/$1/${stream#*:}" >&"${stream%:*}" &
	done
}

print_gdb_commands() {
	local guest attach vmlinux=$kernel_folder/build/vmlinux symbols=''

	if [ -f "$vmlinux" ]; then
		printf -v symbols ' %q' "$vmlinux"
	else
		say "this kernel has no vmlinux, so gdb will have no symbols; the debug kernel has them"
	fi
	for guest in "${guests[@]}"; do
		attach="target remote $share/$guest/gdb"
		say "to debug the guest \"$guest\", run: gdb$symbols -ex ${attach@Q}"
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

# await_monitor COMMAND PATTERN repeats the command until the pattern is in its output, or QEMU has gone.
await_monitor() {
	until grep -qaE "$2" "$share/lab/monitor.out"; do
		is_up lab || return 1
		send lab monitor "$1"
		sleep 0.2
	done
}

# Booting and setting up take the debug kernel about a minute, and a sweep reboots dozens of times. So the
# first reboot saves the guest before it runs the command. If that fails, every reboot is a full one.
save_snapshot() {
	snapshot=saving
	start lab
	while [ ! -s "$share/lab/init.out" ] && is_up lab; do
		sleep 0.1
	done
	send lab monitor 'migrate_set_parameter max-bandwidth 100G'
	send lab monitor 'migrate "exec:cat > snapshot"'
	await_monitor 'info migrate' 'Migration status: (completed|failed)|Error' || true
	grep -qa 'Migration status: completed' "$share/lab/monitor.out" && snapshot=saved || snapshot=''
	kill "${pid[lab]}" 2> /dev/null || true
	wait
	rm -f "$share"/lab/{status,finished}
}

resume_snapshot() {
	await_monitor 'info status' 'VM status: running' || return 0
	send lab init "$EPOCHSECONDS $(< /proc/sys/kernel/random/uuid)"
}

# The NMI makes the kernel panic with a stack, and a panic ends QEMU.
stop_frozen_guest() {
	local patience=$((SECONDS + 20))

	printf 'rdmafault lab: watchdog: the guest gave no sign of life for %s s\r\n' "$1" >> "$(console_of lab)"
	froze=yes
	send lab monitor nmi
	while is_up lab; do
		[ "$SECONDS" -lt "$patience" ] || send lab monitor quit
		sleep 0.1
	done
}

# The file "reboot" may hold the number of seconds within which the guest will write it again.
# The time is counted from when the change is seen here, because the guest's clock may differ.
# A guest that gdb has stopped is not frozen.
watchdog() {
	local stamp limit=''

	[[ $nodes -eq 1 && -z $gdb && $SECONDS -ne $watched_at && -e $share/reboot && ! -s $share/lab/status ]] || return 0
	watched_at=$SECONDS
	stamp=$(stat -c %z "$share/reboot" 2> /dev/null) || return 0
	[ "$stamp" = "$fed_stamp" ] || fed_stamp=$stamp fed_at=$SECONDS
	read -r limit _ 2> /dev/null < "$share/reboot" || true
	[[ $limit =~ ^0*([1-9][0-9]{0,8})$'\r'?$ ]] || return 0
	limit=${BASH_REMATCH[1]}
	[ $((SECONDS - fed_at)) -le "$limit" ] || stop_frozen_guest "$limit"
}

boot() {
	local guest watched_at=0 fed_at=0 fed_stamp=''

	rm -f "$share/reboot" "$share"/*/ready
	[ "$nodes" -lt 3 ] || start_hub
	for guest in "${guests[@]}"; do
		start "$guest"
		while [[ $nodes -gt 1 && ! -S $share/cable2 ]] && is_up "$guest"; do
			sleep 0.05
		done
	done
	[ -z "$snapshot" ] || resume_snapshot
	while is_busy; do
		watchdog
		sleep 0.1
	done
	for guest in "${guests[@]}"; do
		[ ! -e "$share/$guest/ready" ] || booted[$guest]=yes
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

# A sweep keeps the file "reboot" for as long as it can resume after a crash. All boots share the time limit.
run_guests() {
	local -A unit=([s]=1 [m]=60 [h]=3600)
	local deadline=$((SECONDS + ${timeout%?} * ${unit[${timeout: -1}]})) reboots=0 guest

	for guest in "${guests[@]}"; do
		empty_console "$guest"
	done
	boot
	while [[ -e $share/reboot && ! -s $share/lab/status && ${qemu_status[lab]-} == 0 ]]; do
		[ $((++reboots)) -gt 1 ] || save_snapshot
		if [ "$SECONDS" -ge "$deadline" ]; then
			qemu_status[lab]=124
			return
		fi
		unset 'qemu_status[lab]'
		boot
	done
}
