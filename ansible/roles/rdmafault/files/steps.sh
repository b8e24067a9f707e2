# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154 # The control node writes the settings.
# These are the steps that the control node asks the guard to take. Each runs under "set -e".

step_install() {
	local work=${TMPDIR:-/tmp}/${run##*/}

	undo_to 0 || fail "an earlier run left changes that cannot be undone; see $state/journal"
	on_undo rm -rf --one-file-system "$work"
	mkdir -m 700 "$work"
	ln -s "$work" "$run/work"
	[ -z "$method" ] || "install_$method"
	"$controller" --version || fail "$controller cannot start on this host"
	[ -n "$peer_only" ] || "$controller" scenario check "${scenario[@]}" "${command[@]}" > /dev/null
	read_journal
	echo ${#entries[@]} > "$run/depth"
}

# Prints why the host is not healthy, and then fails. The output goes through a file, because a
# pipe would stay open for as long as any process that the check leaves behind.
check_health() {
	local status=0

	timeout --kill-after=5 "$health_timeout" sh -c "$health_command" > "$run/health" 2>&1 || status=$?
	case $status in
	0) return 0 ;;
	124) echo "the health check did not end within $health_timeout s" ;;
	*) echo "the health check exited with status $status" ;;
	esac
	tail -c 1000 "$run/health"
	return 1
}

step_check() {
	local said

	said=$(check_health) || stop "$said"
}

# This stops the host's own faults at once, without waiting for the control node.
watch_health() {
	local said

	while said=$(check_health); do
		sleep "$health_interval"
	done
	[ ! -e "$run/watching" ] || stop "$said"
}

# unload MODULE BOOT-ID. After a reboot, a module of that name is somebody else's.
unload() {
	[[ ! -d /sys/module/$1 || $2 != "$(< /proc/sys/kernel/random/boot_id)" ]] || rmmod "$1"
}

# The command may have loaded a driver, which then needs ib_core.
unload_if_unused() {
	unload "$@" || true
}

load_module() {
	local boot

	boot=$(< /proc/sys/kernel/random/boot_id)
	if [ ! -d /sys/module/ib_core ]; then
		on_undo unload_if_unused ib_core "$boot"
		modprobe ib_core
	fi
	on_undo within 30 unload rdmafault "$boot"
	case $method in
	files) insmod "$prefix/rdmafault.ko" ;;
	packages) modprobe rdmafault ;;
	esac
}

step_prepare() {
	local plan status=0

	! needs_module || load_module
	plan=$("$controller" scenario run --dry-run --json "${options[@]}" "${scenario[@]}" "${command[@]}") ||
		status=$?
	[[ $status -eq 0 || ($status -eq 3 && -z $require_qps) ]]
	[[ $plan =~ \"seed\":([0-9]+),\"duration_ns\":([0-9]+) ]]
	echo "${BASH_REMATCH[1]}" > "$run/seed"
	echo "${BASH_REMATCH[2]}" > "$run/duration"
}

# detach FUNCTION ARGUMENT... The variable marks the function's descendants, even those that start
# a session. The shell starts the guard with SIGINT ignored, which a command does not expect.
detach() {
	RDMAFAULT_ROLE_RUN=$run setsid --fork env --default-signal "$BASH" "$run/guard.sh" "$@"
}

# This process stays, so that its session is found even if no other member carries the mark.
run_job() {
	cd -P "$run/work" || exit
	# shellcheck disable=SC2016
	sh -c 'echo $$ > "$0"; exec "$@"' "$run/pid" "$@"
	echo $? > "$run/ended"
	exec sleep infinity
}

# Prints the processes that carry the mark $1.
marked() {
	grep -lszxF "RDMAFAULT_ROLE_RUN=$1" /proc/[0-9]*/environ | cut -d / -f 3
}

# are_gone SIGNAL SESSIONS
are_gone() {
	! pkill --signal "$1" --session "$2"
}

# end_job MARK. On SIGTERM, the controller removes its rules at once, and then reports.
# On SIGKILL, the kernel and the library remove them.
end_job() {
	local pid sessions

	rm -f "$1/watching"
	if [[ -s $1/pid && ! -e $1/ended ]] && pid=$(marked "$1" | grep -xFf "$1/pid"); then
		kill "$pid"
		within 15 test -e "$1/ended"
	fi
	sessions=$(marked "$1" | xargs -r ps -o sid= -p | sort -u | tr -d ' ' | paste -sd ,)
	[ -z "$sessions" ] || are_gone TERM "$sessions" || within 5 are_gone 0 "$sessions" ||
		within 30 are_gone KILL "$sessions" || fail "these do not end: $(pgrep -a -s "$sessions")"
	[ ! -e "$1/work/.log" ] || tail -c 16M "$1/work/.log" > "$1/log"
}

# step_start faulted|peer|idle TIME SEED
step_start() {
	local job=()

	rm -f "$run"/{pid,ended,log,report.json,work/.log}
	on_undo end_job "$run"
	if [ -n "$health_command" ]; then
		: > "$run/watching"
		detach watch_health > /dev/null 2>&1
	fi
	case $1 in
	faulted)
		job=("$controller" scenario run --report "$run/report.json" --start-at "@$2" --seed "$3"
			"${options[@]}" "${scenario[@]}" "${command[@]}") ;;
	peer)
		# shellcheck disable=SC2016
		job=(sh -c 'until [ "$(date +%s)" -ge "$0" ]; do sleep 0.2; done; exec "$@"' "$2"
			"${command[@]:1}") ;;
	idle) return ;;
	esac
	detach run_job "${job[@]}" > "$run/work/.log" 2>&1
}

step_end() {
	undo_to "$(< "$run/depth")"
}
